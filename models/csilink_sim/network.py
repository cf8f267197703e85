"""A network of sites with three sectors each, whose edges wrap around."""

from dataclasses import dataclass, replace

import numpy as np

from csilink.channel.observation import Geometry
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.errors import OptionError, quote, require_whole
from csilink.panel import Panel
from csilink_data import clusters, sets
from csilink_data.band import DRAWN_HZ, SUBBAND_KHZ, Band
from csilink_data.rays import Antennas, Rays, wavelengths
from csilink_sim.drop import Drop, RaySum

NOISE_DBM_PER_HZ, UE_NOISE_FIGURE_DB = -174.0, 9.0
# 41 dBm on the 52 resource blocks of a 10 MHz carrier.
_USUAL_DBM, _USUAL_KHZ = 41.0, 52 * 180
INDOOR_KMH, OUTDOOR_KMH = 3.0, 30.0
# A UE hears the real beams of so many other cells, and the rest as white noise.
NEIGHBOURS = 4
# Sionna's memory grows with the square of the UEs that it places at once.
_PLACED = 210
_RINGS = {1: 0, 7: 1, 19: 2}


@dataclass(frozen=True, kw_only=True)
class Network:
    """So many `drops` of `ms` each, from Sionna.

    site_distance_m: by default 200, or 1,732 for the rural macro.
    kmh: of all UEs; by default, those indoors walk and the others drive.
    bs_dbm: a sector's power; by default 41 dBm in each 10 MHz.
    """

    scene: str = "uma"
    sites: int = 7
    site_distance_m: float | None = None
    panel: str | Panel = clusters.PANEL
    drops: int = 6
    ms: int = 600
    step_ms: int = 1
    subbands: int = DEFAULT_SUBBANDS
    subband_khz: float = SUBBAND_KHZ
    carrier_ghz: float = DRAWN_HZ / 1e9
    kmh: float | None = None
    bs_dbm: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.scene not in sets.DROPPED:
            scenes = ", ".join(sets.DROPPED)
            raise OptionError(f"{quote(self.scene)} has no network. Give {scenes}.")
        if self.sites not in _RINGS:
            raise OptionError(f"A network has 1, 7 or 19 sites, and not {quote(self.sites)}.")
        # Sionna draws places until one lies far enough from its site, which takes room.
        if not 150 <= self._distance_m <= 5000:
            raise OptionError(f"Sites lie 150 to 5,000 m apart, and not {self._distance_m:g}.")
        require_whole(1, ms=self.ms, step_ms=self.step_ms, subbands=self.subbands)
        require_whole(2, drops=self.drops)
        sets.check_carrier(self.carrier_ghz * 1e9)

    @property
    def name(self) -> str:
        speed = "" if self.kmh is None else f" and {self.kmh:g} km/h"
        sites = f"{self.cells} cells of {self.scene}, sites {self._distance_m:g} m apart"
        return f"{sites}, at {self.carrier_ghz:g} GHz{speed}"

    @property
    def _distance_m(self) -> float:
        return self.site_distance_m or sets.DROPPED[self.scene][1]

    @property
    def cells(self) -> int:
        return 3 * self.sites

    @property
    def steps(self) -> int:
        return self.ms // self.step_ms

    @property
    def geometry(self) -> Geometry:
        return Geometry(Panel.of(self.panel), (*range(self.subbands + 1),))

    @property
    def antennas(self) -> Antennas:
        return Antennas.usual(Panel.of(self.panel))

    @property
    def power_dbm(self) -> float:
        usual = _USUAL_DBM + 10 * np.log10(self.subbands * self.subband_khz / _USUAL_KHZ)
        return float(usual if self.bs_dbm is None else self.bs_dbm)

    @property
    def noise_dbm(self) -> float:
        band_db = 10 * np.log10(self.subbands * self.subband_khz * 1e3)
        return float(NOISE_DBM_PER_HZ + band_db + UE_NOISE_FIGURE_DB)

    def drop(self, number: int, ues: int) -> Drop:
        """So many UEs in all, in no order. Each is served by the cell that it hears best."""
        rng = np.random.default_rng([self.seed, number, *b"network"])
        antennas, parts, placed = self.antennas, [], 0
        while placed < ues:
            rays, indoors = self.place(min(ues, _PLACED), int(rng.integers(2**31)))
            rays = replace(rays, gain_db=rays.gain_db + (self.power_dbm - self.noise_dbm))
            gains = rays.mean_power(antennas).reshape(-1, self.cells)
            some = rng.permutation(len(gains))[: ues - placed]
            cells = np.argsort(-gains[some])[:, : 1 + NEIGHBOURS]
            links = (some[:, None] * self.cells + cells).ravel()
            parts.append((rays[links], gains[some], cells, indoors[some]))
            placed += len(some)
        lists, *arrays = zip(*parts, strict=True)
        gains, cells, indoors = map(np.concatenate, arrays)
        kmh = np.where(indoors, INDOOR_KMH, OUTDOOR_KMH) if self.kmh is None else [self.kmh] * ues
        pace = wavelengths(
            np.repeat(kmh, cells.shape[1]), self.step_ms / 1e3, self.carrier_ghz * 1e9
        )
        frequencies = Band(self.subbands, self.subband_khz).frequencies
        return Drop(
            number, gains, cells, RaySum(Rays.concatenate(lists), antennas, frequencies, pace)
        )

    def place(self, ues: int, seed: int) -> tuple[Rays, np.ndarray]:
        """At least so many UEs: the links of each to every cell in turn, and who is indoors."""
        from csilink_data import drops

        name, _, version = sets.DROPPED[self.scene]
        scenario = drops.Scenario(name, self._distance_m, self.carrier_ghz * 1e9, version)
        return drops.drop_network(scenario, _RINGS[self.sites], -(-ues // self.cells), seed)
