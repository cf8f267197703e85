"""Fit the weights by which the BS joins a report with its SRS, and write `fusion_weights.py`.

    python -m benchmarks.fusion

It needs Sionna. The links are TR 38.901 drops and those of the training cities. A case is some
links with one panel, codec, rank and kind of SRS. The fit raises the mean SGCS of all cases, and
pays dearly for one that ends under the better of its two sources.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

from csilink import Decoder, Encoder, OptionError, Panel
from csilink.channel.noise import estimate, unit_power
from csilink.channel.observation import Geometry, observe
from csilink.codecs.codebooks.names import codebook_names
from csilink.link import fusion_weights
from csilink.link.fusion import Evidence, Layer, fuse
from csilink.link.sounding import Origin, Sounding
from csilink.metrics import layer_sgcs
from csilink_data import sets
from csilink_data.paths import UE_PANEL
from csilink_data.rays import Antennas, Rays

SCENES, CASES, LINKS, CAUSES = 600, 7, 24, 5
PANELS = ["8x4", "8x4", *(f"{s}-dualpol" for s in ["8x2"] * 4 + ["2x1", "4x1", "4x2", "8x4"])]
# Subbands, and the frequencies in each.
GRIDS = [(13, 1)] * 4 + [(7, 1), (18, 1), (13, 4)]
# Each link is scored at these values of ln κ, which lie 1 apart.
TRIED = np.arange(-5.0, 6)
# What a case pays for its shortfall. Where a source is wrong unawares, some cannot be helped.
PENALTY = {"fresh": 80.0, "stale": 8.0, "miscalibrated": 25.0, "held": 2.0}
RNG = np.random.default_rng(0)
encoder = cache(Encoder.load)


class Case(NamedTuple):
    """A row for each layer of each link. `better` is the mean SGCS of the better source."""

    kind: str
    evidence: np.ndarray
    scores: np.ndarray
    better: float


def pick(*choices: Any) -> Any:
    return choices[RNG.integers(len(choices))]


def between(least: float, most: float) -> float:
    """Evenly in the logarithm."""
    return float(least * (most / least) ** RNG.random())


def scenes() -> Iterator[tuple[np.ndarray, Geometry]]:
    """Channels (link, time, frequency, rx, tx): now, and at two earlier times."""
    from csilink_data.drops import Scenario, drop

    kinds = [Scenario("uma", 200)] * 2 + [Scenario("umi", 200), Scenario("rma", 1732)]
    kinds.append(Scenario("uma", 500, 3.5e9, "19.2"))
    drops = [drop(kind, 256, seed) for seed, kind in enumerate(kinds, 7700)]
    cities = sets.stored("cities")
    for _ in tqdm(range(SCENES), disable=None):
        panel, (subbands, width) = Panel.of(pick(*PANELS)), pick(*GRIDS)
        if RNG.random() < 0.3:
            links = Rays.from_paths(cities[RNG.choice(len(cities), LINKS)], RNG)
            antennas = sets.antennas("cities", panel)
            antennas = antennas if panel.polarisations == 2 else antennas._replace(ue=UE_PANEL)
        else:
            links = pick(*drops)[RNG.choice(256, LINKS)].augmented(RNG)
            antennas = Antennas.usual(panel)
        hertz = np.arange(subbands * width) * pick(720e3, 720e3, 720e3, 1440e3, 5760e3) / width
        wavelengths = np.array([0, between(0.03, 0.8), between(0.03, 0.8)])
        edges = tuple(range(0, len(hertz) + 1, width))
        yield links.sum(antennas, hertz, wavelengths), Geometry(panel, edges)


def with_port_errors(channels: np.ndarray, degrees: float) -> np.ndarray:
    """Each link has its own array, with 1 dB of gain errors for every 45 degrees of phase."""
    phases, gains = RNG.normal(size=(2, len(channels), 1, 1, channels.shape[-1]))
    errors = np.exp(1j * np.radians(degrees) * phases + min(degrees, 45) / 400 * gains)
    return (channels * errors).astype(np.complex64)


def case(channels: np.ndarray, geometry: Geometry) -> Case:
    rx, panel = pick(4, 4, 4, 4, 4, 2, 2, 1), geometry.panel
    rank = min(rx, pick(1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 4))
    if RNG.random() < 0.07:
        # An array that is reciprocal, but has no calibration.
        channels = channels * with_port_errors(np.ones((LINKS, 1, 1, panel.ports)), 180)[:, None]
    now, before, earlier = (unit_power(channels[:, time, :, :rx]) for time in range(3))

    held, seen, options = RNG.random() < 0.12, now, {"monitor": RNG.random() < 0.35}
    seen = pick(now, before, before) if held else now
    if RNG.random() < 0.1:
        options["denoise_snr_db"] = RNG.uniform(5, 20)
        seen = estimate(seen, options["denoise_snr_db"], RNG)
    books = [name for name in codebook_names(panel, geometry.subbands) if "type" in name]
    model = pick(*["universal"] * 6, books[0], pick(*books), pick(*books))
    options["bits"] = int(rank**0.7 * between(24, 300)) if model == "universal" else None
    reports = encoder(model, panel).encode(seen, rank=rank, subbands=geometry.subbands, **options)
    decoder = Decoder.load()
    csi, origin = decoder.read(reports), Origin.of(*decoder.reader(reports)[:2])
    if model == "universal" and RNG.random() < 0.25:
        # A stream's report is as good as a single one of several times its bits.
        origin = origin._replace(bits=np.divide(origin.bits, between(1, 4)), memory=True)

    kind = pick(*["fresh"] * 4, "stale", "miscalibrated")
    uplink = earlier if kind == "stale" else now
    uplink = with_port_errors(uplink, RNG.uniform(5, 50)) if kind == "miscalibrated" else uplink
    snr_db = RNG.uniform(-20, 40) if RNG.random() < 0.5 else RNG.uniform(-12, 12)
    uplink = estimate(uplink[:, :, : pick(4, 4, 4, 2, 2, 1)], snr_db, RNG)
    sounding = Sounding.of(uplink, geometry, np.full(LINKS, pick(snr_db, snr_db, np.nan)))

    true, evidence, scores = observe(now, geometry, rank).vectors, [], []

    def weigh(layer: Layer) -> np.ndarray:
        """Later layers build on the weight that is best for the case."""
        tried = (layer.fused(np.full(LINKS, np.exp(one))) for one in TRIED)
        scores.append(np.stack([layer_sgcs(true[:, layer.number], one) for one in tried], axis=1))
        evidence.append(np.transpose(layer.evidence))
        return np.full(LINKS, np.exp(TRIED[np.nansum(scores[-1], axis=0).argmax()]))

    sources = sounding.sources(csi, origin._replace(held=held))
    fuse(sources, weigh)
    alone = [np.nanmean(layer_sgcs(true, one)) for one in (sources.own[:, :rank], sources.reported)]
    there = ~np.isnan(np.concatenate(scores)[:, 0])
    found = (np.concatenate(one)[there] for one in (evidence, scores))
    return Case("held" if held else kind, *found, max(alone))


def cases() -> Iterator[Case]:
    for channels, geometry in scenes():
        for _ in range(CASES):
            try:
                yield case(channels, geometry)
            except OptionError:
                continue  # The codec has no such rank or budget.


class Table:
    """Cases, side by side."""

    def __init__(self, some: list[Case]) -> None:
        kinds, evidence, scores, better = zip(*some, strict=True)
        self.kinds, self.better = np.array(kinds), np.array(better)
        self.evidence, self.scores = np.concatenate(evidence), np.concatenate(scores)
        self.sizes = np.array(list(map(len, scores)))
        self.owner = np.arange(len(some)).repeat(self.sizes)

    def gains(self, exponents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each case's over its better source, and its slope in each exponent (row, cause)."""
        terms = np.exp(exponents.clip(-12, 12))
        weight = terms.sum(axis=1)
        at = np.log(weight).clip(TRIED[0], TRIED[-1] - 1e-4) - TRIED[0]
        low, high = (self.scores[np.arange(len(at)), at.astype(int) + one] for one in (0, 1))
        gains = np.bincount(self.owner, low + (high - low) * (at % 1)) / self.sizes - self.better
        slope = (high - low) * (abs(np.log(weight)) < TRIED[-1]) / self.sizes[self.owner]
        return gains, terms * (slope / weight)[:, None]

    def fit(self) -> np.ndarray:
        """(evidence, cause)."""
        mean, spread = self.evidence.mean(axis=0), self.evidence.std(axis=0)
        mean[-1], spread[-1] = 0, 1
        standard, penalty = (self.evidence - mean) / spread, [PENALTY[one] for one in self.kinds]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            gains, slopes = self.gains(standard @ weights.reshape(-1, CAUSES))
            short = np.maximum(-gains - 0.0005, 0)
            hinge = np.hypot(short, 0.003)
            pull = -1 - penalty * short / hinge
            gradient = (standard.T @ (pull[self.owner, None] * slopes)).ravel() + 0.1 * weights
            return (penalty * hinge - gains).sum() + 0.05 * weights @ weights, gradient

        starts = RNG.normal(0, 0.2, (3, len(mean) * CAUSES))
        options = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 300}}
        best = min((minimize(loss, start, **options) for start in starts), key=lambda one: one.fun)
        weights = best.x.reshape(-1, CAUSES) / spread[:, None]
        weights[-1] -= mean @ weights
        return np.asarray(weights.round(3))


def main(found: list[Case]) -> None:
    split = len(found) * 5 // 6
    weights, left_out = Table(found[:split]).fit(), Table(found[split:])
    gains = left_out.gains(left_out.evidence @ weights)[0]
    for kind in PENALTY:
        own = gains[left_out.kinds == kind]
        print(
            f"{kind}: {len(own)} cases left out of the fit gain {own.mean():+.4f} on the better "
            f"source; {np.mean(own < -0.003):.0%} lose over 0.003, and the worst {-own.min():.3f}."
        )
    rows = zip(Evidence._fields, weights.tolist(), strict=True)
    Path(fusion_weights.__file__).write_text(
        '"""Written by `python -m benchmarks.fusion`. A column is one term of κ in `fusion.py`."""'
        "\n\nWEIGHTS = {\n" + "".join(f'    "{n}": {tuple(row)},\n' for n, row in rows) + "}\n"
    )


if __name__ == "__main__":
    main(list(cases()))
