"""The tables on TDD in docs/results.md: a report, the SRS and both. It needs Sionna.

python -m benchmarks.tdd
"""

from typing import Any

import numpy as np

from benchmarks.timing import markdown
from csilink import Decoder, Encoder, Panel, sgcs, uplink_precoders
from csilink.channel.noise import estimate
from csilink_data import sets
from csilink_data.motion import moving_channels
from csilink_data.paths import centres

PANEL, LINKS, BITS = Panel.of("8x2-dualpol"), 500, 64
DROPS = sets.make("uma", ues=LINKS, moving=True)


def moving(ues: int, seconds: np.ndarray, kmh: float) -> np.ndarray:
    parts = moving_channels("uma", DROPS[:ues], PANEL, centres(13), seconds, kmh)
    return np.concatenate(list(parts)).astype(np.complex64)


def scores(true: np.ndarray, heard: np.ndarray, snr_db: float, **options: Any) -> list[float]:
    """Of the report, the SRS alone, and both. A layer that the SRS lacks scores 0."""
    uplink, decoder = estimate(heard, snr_db, np.random.default_rng(0)), Decoder.load()
    reports, told = Encoder.load(panel=PANEL).encode(true, **options), {"uplink_snr_db": snr_db}
    alone = uplink_precoders(uplink, PANEL, reports.layers, **told)
    each = decoder.decode(reports), alone, decoder.decode(reports, uplink, **told)
    return [np.nan_to_num(sgcs(true, precoders)).mean() for precoders in each]


def by_snr(now: np.ndarray) -> None:
    rows = []
    for rank, antennas in (1, 4), (1, 2), (1, 1), (2, 4), (2, 2), (4, 4):
        row = {"Rank": str(rank), "Antennas sounded": f"{antennas} of 4"}
        for snr_db in -15, -10, -5, 0, 10, 30:
            report, *both = scores(now, now[:, :, :antennas], snr_db, bits=BITS * rank, rank=rank)
            row |= {"Report": f"{report:.3f}", f"{snr_db} dB": "{:.3f}, {:.3f}".format(*both)}
        rows.append(row)
    markdown(rows)


def faulty(now: np.ndarray) -> None:
    phases, rows = np.random.default_rng(1).normal(size=(LINKS, 1, 1, PANEL.ports)), []
    faults = {
        f"{ms} ms old, at {kmh} km/h": moving(LINKS, np.array([-ms / 1e3]), kmh)[:, 0]
        for ms, kmh in ((20, 3), (40, 3), (5, 30), (20, 30))
    }
    for degrees in 10, 20, 40, 90:
        faults[f"{degrees}° RMS on each port"] = now * np.exp(1j * np.radians(degrees) * phases)
    for name, heard in faults.items():
        found = scores(now, heard, 10, bits=BITS)
        found.append(scores(now, heard, 10, bits=BITS + 4, monitor=True)[2])
        columns = "Report", "SRS", "Fused", "Fused, with `monitor`"
        rows.append(
            {"The SRS": name} | {n: f"{s:.3f}" for n, s in zip(columns, found, strict=True)}
        )
    markdown(rows)


if __name__ == "__main__":
    present = moving(LINKS, np.zeros(1), 0)[:, 0]
    by_snr(present)
    faulty(present)
