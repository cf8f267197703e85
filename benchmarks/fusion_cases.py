"""The cases that `benchmarks.fusion` fits to: some links with one panel, codec, rank and SRS.

The links are TR 38.901 drops and those of the training cities.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from csilink import Decoder, Encoder, OptionError, Panel
from csilink.channel.noise import estimate, unit_power
from csilink.channel.observation import Geometry, observe
from csilink.codecs.codebooks.names import codebook_names
from csilink.link.fusion import LOG_WEIGHTS, Layer, fuse
from csilink.link.sounding import Origin, Sounding
from csilink.metrics import layer_sgcs
from csilink_data import sets
from csilink_data.paths import UE_PANEL
from csilink_data.rays import Antennas, Rays

CASES, LINKS, DROPS = 7, 24, 1024
SIDES = ["8x2"] * 8 + ["2x1", "4x1", "4x2", "8x4"] * 2 + ["4x4", "16x4"]
PANELS = ["8x4"] * 4 + ["4x1", "4x4", *(f"{sides}-dualpol" for sides in SIDES)]
# Subbands, and the frequencies in each.
GRIDS = [(13, 1)] * 4 + [(7, 1), (18, 1), (13, 4)]
# Each link is scored at these values of ln κ.
TRIED = np.arange(LOG_WEIGHTS[0], LOG_WEIGHTS[1] + 1.0)
encoder = cache(Encoder.load)


class Dice(NamedTuple):
    rng: np.random.Generator

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def between(self, least: float, most: float) -> float:
        """Evenly in the logarithm."""
        return float(least * (most / least) ** self.rng.random())

    def port_errors(self, ports: int, degrees: float) -> np.ndarray:
        """Each link has its own array, with 1 dB of gain errors for every 45 degrees of phase."""
        phases, gains = self.rng.normal(size=(2, LINKS, 1, 1, ports))
        errors = np.exp(1j * np.radians(degrees) * phases + min(degrees, 45) / 400 * gains)
        return errors.astype(np.complex64)


class Scene(NamedTuple):
    links: Rays
    antennas: Antennas
    dice: Dice


class Case(NamedTuple):
    """A row for each layer of each link. `better` is the mean SGCS of the better source."""

    kind: str
    evidence: np.ndarray
    scores: np.ndarray
    better: float


def scenes(count: int) -> Iterator[Scene]:
    from csilink_data.drops import Scenario, drop

    kinds = [Scenario("uma", 200)] * 2 + [Scenario("umi", 200), Scenario("rma", 1732)]
    kinds.append(Scenario("uma", 500, 3.5e9, "19.2"))
    drops = [drop(kind, DROPS, seed) for seed, kind in enumerate(kinds, 7700)]
    cities = sets.stored("cities")
    for rng in np.random.default_rng(0).spawn(count):
        panel = Panel.of((dice := Dice(rng)).pick(*PANELS))
        if rng.random() < 0.3:
            links = Rays.from_paths(cities[rng.choice(len(cities), LINKS)], rng)
            antennas = sets.antennas("cities", panel)
            antennas = antennas if panel.polarisations == 2 else antennas._replace(ue=UE_PANEL)
        else:
            links = dice.pick(*drops)[rng.choice(DROPS, LINKS)].augmented(rng)
            antennas = Antennas.usual(panel)
        yield Scene(links, antennas, dice)


def cases(scene: Scene) -> list[Case]:
    (links, antennas, dice), found = scene, []
    subbands, width = dice.pick(*GRIDS)
    hertz = np.arange(subbands * width) * dice.pick(720e3, 720e3, 720e3, 1440e3, 5760e3) / width
    wavelengths = np.array([0, dice.between(0.03, 1.2), dice.between(0.03, 1.2)])
    geometry = Geometry(antennas.panel, tuple(range(0, len(hertz) + 1, width)))
    channels = links.sum(antennas, hertz, wavelengths)
    for _ in range(CASES):
        with suppress(OptionError):  # The codec has no such rank or budget.
            found.append(case(channels, geometry, dice))
    return found


def case(channels: np.ndarray, geometry: Geometry, dice: Dice) -> Case:
    """channels: (link, time, frequency, rx, tx), now and at two earlier times."""
    rng, pick, panel = dice.rng, dice.pick, geometry.panel
    rx = pick(4, 4, 4, 4, 4, 2, 2, 1)
    rank = min(rx, pick(1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 4))
    if rng.random() < 0.07:
        # An array that is reciprocal, but has no calibration.
        channels = channels * dice.port_errors(panel.ports, 180)[:, None]
    now, before, earlier = (unit_power(channels[:, time, :, :rx]) for time in range(3))

    held, seen, options = rng.random() < 0.2, now, {"monitor": rng.random() < 0.35}
    seen = pick(now, before, before) if held else now
    if rng.random() < 0.15:
        options["denoise_snr_db"] = rng.uniform(0, 20)
        seen = estimate(seen, options["denoise_snr_db"], rng)
    books = [name for name in codebook_names(panel, geometry.subbands) if "type" in name]
    model = pick(*["universal"] * 6, *([books[0], pick(*books), pick(*books)] if books else []))
    options["bits"] = int(rank**0.7 * dice.between(24, 400)) if model == "universal" else None
    reports = encoder(model, panel).encode(seen, rank=rank, subbands=geometry.subbands, **options)
    decoder = Decoder.load()
    csi, origin = decoder.read(reports), Origin.of(*decoder.reader(reports)[:2])
    if model == "universal" and rng.random() < 0.25:
        # A stream's report is as good as a single one of up to several times its bits.
        origin = origin._replace(bits=np.divide(origin.bits, dice.between(1, 4)), memory=True)

    kind = pick(*["fresh"] * 4, "stale", "miscalibrated")
    uplink = earlier if kind == "stale" else now
    if kind == "miscalibrated":
        uplink = uplink * dice.port_errors(panel.ports, dice.between(8, 180))
    snr_db = rng.uniform(-20, 40) if rng.random() < 0.5 else rng.uniform(-12, 12)
    uplink = estimate(uplink[:, :, : pick(4, 4, 4, 2, 2, 1)], snr_db, rng)
    sounding = Sounding.of(uplink, geometry, np.full(LINKS, pick(snr_db, snr_db, np.nan)))

    true, evidence, scores = observe(now, geometry, rank).vectors, [], []

    def weigh(layer: Layer) -> np.ndarray:
        """Later layers build on the weight that is best for the case."""
        tried = (layer.fused(np.full(LINKS, np.exp(one))) for one in TRIED)
        scores.append(np.stack([layer_sgcs(true[:, layer.number], one) for one in tried], axis=1))
        evidence.append(layer.evidence)
        return np.full(LINKS, np.exp(TRIED[np.nansum(scores[-1], axis=0).argmax()]))

    sources = sounding.sources(csi, origin._replace(held=held))
    fuse(sources, weigh)
    alone = [np.nanmean(layer_sgcs(true, one)) for one in (sources.own[:, :rank], sources.reported)]
    there = ~np.isnan(np.concatenate(scores)[:, 0])
    found = (np.concatenate(one)[there].astype(np.float32) for one in (evidence, scores))
    return Case("held" if held else kind, *found, max(alone))
