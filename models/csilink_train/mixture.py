"""The channels that `universal` trains on: any panel, band, antennas and place, drawn at random."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from csilink.channel.eigen import eigenvectors
from csilink.channel.noise import estimate
from csilink.channel.subbands import MAX_SUBBANDS
from csilink.panel import MAX_PORTS, Panel
from csilink_data.paths import Paths, phasor
from csilink_data.rays import Antennas, Rays
from csilink_train.config import DataSection
from csilink_train.samples import ESTIMATION_SNR_DB, Draw, split
from csilink_train.sources import Setting

# The panels that users mostly have, and their weights. The rest of the draws take any sides.
_COMMON = {
    "8x2-dualpol": 14, "8x4": 14, "4x1-dualpol": 8, "4x2-dualpol": 7, "4x4-dualpol": 6,
    "8x4-dualpol": 6, "16x4-dualpol": 5, "2x1-dualpol": 1, "2x2-dualpol": 1, "8x1-dualpol": 1,
    "16x1-dualpol": 1, "16x2-dualpol": 1, "8x8-dualpol": 1, "4x4": 1, "8x8": 1, "32x1": 2,
}  # fmt: skip
_SUBBAND_KHZ = {180: 4, 360: 8, 720: 50, 1440: 18, 2880: 8, 5760: 12}
_UES = {Panel(2, 1, 2): 66, Panel(1, 1, 2): 16, Panel(2, 2): 6, Panel(2, 1): 6, Panel(1, 1): 6}
# The share of ray-traced links, by the panel's polarisations.
_TRACED_SHARE = {1: 0.7, 2: 0.14}
# The share of arrays whose ports keep phase errors, and the most that their deviation is.
_MISCALIBRATED_SHARE, _MOST_PHASE_ERROR = 0.25, np.radians(20)
# Links that share their antennas, band and kind of place.
_CHUNK, _MOVING_CHUNK = 16, 4
Choice = TypeVar("Choice")


class Mixture:
    """Holds out a tenth of the sites. Validation draws from those alone, on the same geometries."""

    def __init__(self, drops: Rays | None, cities: Paths, data: DataSection, seed: int) -> None:
        self._data, rng = data, np.random.default_rng(seed)
        self._cities = split(cities, rng)
        self._drops = split(drops, rng) if drops else None

    def setting(self, rng: np.random.Generator) -> Setting:
        """A geometry that is not left out of training."""
        while True:
            columns, rows = int(2 ** rng.uniform(0, 7)), int(2 ** (4.2 * rng.random() ** 1.5))
            panel = Panel(columns, rows, 1 + (rng.random() < 0.6))
            # Large panels take long to train on, and fewer users have them.
            if not 2 <= panel.ports <= MAX_PORTS or rng.random() > 48 / panel.ports:
                continue
            panel = Panel.parse(_pick(_COMMON, rng)) if rng.random() < 0.75 else panel
            subbands = int(
                rng.choice([13, 18, int(rng.integers(1, MAX_SUBBANDS + 1))], p=[0.4, 0.1, 0.5])
            )
            data = self._data
            if str(panel) not in data.left_out_panels and subbands not in data.left_out_subbands:
                return Setting(panel, subbands)

    def draw(
        self, setting: Setting, links: int, rank: int, rng: np.random.Generator, held_out: bool
    ) -> Draw:
        chunks = [self._chunk(setting, rank, rng, held_out) for _ in range(0, links, _CHUNK)]
        return Draw(*(np.concatenate(parts)[:links] for parts in zip(*chunks, strict=True)))

    def moving(
        self,
        setting: Setting,
        rank: int,
        travelled: np.ndarray,
        rng: np.random.Generator,
        held_out: bool,
    ) -> np.ndarray:
        """Eigenvectors (link, step, ...) as the UE sees them, after so many wavelengths."""
        ways = np.array_split(travelled, -(-len(travelled) // _MOVING_CHUNK))
        seen = np.concatenate([self._chunk(setting, rank, rng, held_out, way).seen for way in ways])
        return seen.reshape(*travelled.shape, *seen.shape[1:])

    def _chunk(
        self,
        setting: Setting,
        rank: int,
        rng: np.random.Generator,
        held_out: bool,
        travelled: np.ndarray | None = None,
    ) -> Draw:
        (panel, subbands), links = setting, _CHUNK if travelled is None else len(travelled)
        ue = _pick({ue: weight for ue, weight in _UES.items() if ue.ports >= rank}, rng)
        if self._drops is None or rng.random() < _TRACED_SHARE[panel.polarisations]:
            paths = self._cities[held_out]
            rays = Rays.from_paths(paths[rng.integers(len(paths), size=links)].augmented(rng), rng)
            ue = Panel(2, 2) if panel.polarisations == 1 and rng.random() < 0.7 else ue
        else:
            drops = self._drops[held_out]
            rays = drops[rng.integers(len(drops), size=links)].augmented(rng)
        antennas = Antennas.usual(panel)._replace(ue=ue)
        if rng.random() < 0.35:
            antennas, rays = _varied(antennas, rays, rng)
        # Stacking rows adds their HᴴH.
        points = 2 if rng.random() < self._data.averaged_share else 1
        width_hz = 1e3 * _pick(_SUBBAND_KHZ, rng)
        channels = rays.sum(antennas, np.arange(subbands * points) * width_hz / points, travelled)
        if rng.random() < _MISCALIBRATED_SHARE:
            deviations = rng.uniform(0, _MOST_PHASE_ERROR, (links, 1, 1, 1, 1))
            errors = deviations * rng.normal(size=(links, 1, 1, 1, panel.ports))
            channels *= phasor(errors)
        channels = channels.reshape(-1, subbands, points * ue.ports, panel.ports)
        true = eigenvectors(channels, rank)
        if held_out or rng.random() >= self._data.noisy_share:
            return Draw(true, true)
        noisy = estimate(channels, rng.uniform(*ESTIMATION_SNR_DB, len(channels)), rng)
        return Draw(eigenvectors(noisy, rank), true)


def _varied(antennas: Antennas, rays: Rays, rng: np.random.Generator) -> tuple[Antennas, Rays]:
    """Other spacings, stacks, slants and tilts; sometimes upside down."""
    dual = antennas.panel.polarisations == 2
    varied = antennas._replace(
        across=rng.choice([0.5, rng.uniform(0.4, 0.7)]),
        up=rng.choice([0.5, 0.7, 0.8]) * rng.choice([1, -1], p=[0.75, 0.25]),
        stack=int(rng.choice([1, 1, antennas.stack, 3])),
        tilt=np.radians(rng.uniform(0, 15)),
        slant=rng.choice([0, np.pi / 4]) if dual else 0.0,
    )
    return varied, replace(rays, zod=rays.zod - np.float32(np.radians(rng.uniform(-2, 12))))


def _pick(weights: Mapping[Choice, int], rng: np.random.Generator) -> Choice:
    running = np.cumsum(list(weights.values()))
    return list(weights)[np.searchsorted(running, running[-1] * rng.random(), side="right")]
