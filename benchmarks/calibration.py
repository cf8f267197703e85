"""The table on calibration in docs/results.md. It needs Sionna.

python -m benchmarks.calibration
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.timing import markdown
from csilink import Decoder, Encoder, Panel, calibrate, sgcs
from csilink.channel.noise import estimate
from csilink_data.drops import Scenario, drop
from csilink_data.paths import centres

PANELS = "2x2-dualpol", "8x2-dualpol", "8x4", "16x4-dualpol"
FITTED, SCORED, DRAWS, BITS = 100, 500, 4, 64
FREQUENCIES = centres(13)


class Errors(NamedTuple):
    """Their standard deviations."""

    degrees: float = 0
    ns: float = 0
    db: float = 1

    def draw(self, ports: int, rng: np.random.Generator) -> np.ndarray:
        degrees, ns, db = rng.normal(size=(3, ports)) * np.array(self)[:, None]
        phases = np.radians(degrees) - 2e-9 * np.pi * FREQUENCIES[:, None, None] * ns
        return 10 ** (db / 20) * np.exp(1j * phases)


class Fit(NamedTuple):
    """From so many links: their channels, estimates at `snr_db`, or reports of `bits`."""

    links: int = FITTED
    snr_db: float | None = None
    bits: int | None = None

    def __str__(self) -> str:
        if self.bits:
            return f"{self.links} reports of {self.bits:,} bits"
        return f"{self.links} " + (f"estimates at {self.snr_db} dB" if self.snr_db else "links")


CASES = {
    "ideal": (Errors(db=0), [Fit()]),
    "30°": (Errors(30), [Fit()]),
    "180°": (Errors(180), [Fit(), Fit(10), Fit(bits=256)]),
    "180° and 30 ns": (Errors(180, 30), [Fit(), Fit(snr_db=10), Fit(bits=256), Fit(bits=1024)]),
}


@cache
def channels(panel: str) -> np.ndarray:
    return drop(Scenario("uma", 200), FITTED + SCORED, 1).channels(Panel.of(panel), FREQUENCIES)


def score(panel: str, errors: Errors, fit: Fit | None, seed: int) -> float:
    rng, calibration = np.random.default_rng(seed), None
    real = channels(panel) * errors.draw(Panel.of(panel).ports, rng)
    if fit:
        seen = estimate(real[: fit.links], fit.snr_db, rng) if fit.snr_db else real[: fit.links]
        if fit.bits:
            calibration = calibrate(Encoder.load(panel=panel).encode(seen, bits=fit.bits))
        else:
            calibration = calibrate(seen, panel)
    reports = Encoder.load(panel=panel, calibration=calibration).encode(real[FITTED:], bits=BITS)
    return sgcs(real[FITTED:], Decoder.load(calibration=calibration).decode(reports)).mean()


def cell(panel: str, errors: Errors, fits: list[Fit | None]) -> str:
    means = (np.mean([score(panel, errors, fit, seed) for seed in range(DRAWS)]) for fit in fits)
    return ", ".join(f"{mean:.3f}" for mean in means)


if __name__ == "__main__":
    markdown(
        [
            {"Ports": "" if later else name, "Fitted on": str(fit)}
            | {f"`{one}`": cell(one, errors, [fit] if later else [None, fit]) for one in PANELS}
            for name, (errors, fits) in CASES.items()
            for later, fit in enumerate(fits)
        ]
    )
