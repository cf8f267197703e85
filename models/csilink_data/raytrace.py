"""Ray-trace a city of Sionna RT into path lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np
from sionna import rt
from tqdm import tqdm

from csilink_data.band import TRACED_HZ
from csilink_data.paths import Paths, sector_gain_db, turn

KEPT_PATHS = 24
UE_HEIGHT_M = 1.5
UE_RANGE_M = (15.0, 300.0)
HALF_SECTOR = np.radians(60)
# No UE gets a usable estimate through more loss than this.
WEAKEST_LINK_DB = -150.0
# Dr.Jit compiles 10 MB of kernels for each site, and keeps them until it is told not to.
_FLUSHED_SITES = 32


@dataclass(frozen=True)
class Site:
    """A panel, the UEs in its sector, and how to trace. Angles are in radians, tilt downwards."""

    position: np.ndarray
    azimuth: float
    tilt: float
    ues: np.ndarray
    # Users trace both ways: through walls, as Sionna does by default, or around corners.
    through_walls: bool
    seed: int
    headings: np.ndarray


def trace(
    cities: Sequence[str], sites: int, ues: int, seed: int, rays: int, folder: Path | None = None
) -> Paths:
    """Trace `sites` sites in each city to `ues` UEs each, and keep the links that connect.

    Each site is saved in `folder`, where a run that was stopped finds it again.
    """
    traced: list[Paths] = []
    with tqdm(total=len(cities) * sites, unit="site", desc="Tracing") as progress:
        for name in cities:
            rng = np.random.default_rng([seed, *name.encode()])
            city = City(name, rays)
            for _ in range(sites):
                site, number = city.draw_site(ues, rng), len(traced)
                if folder is None:
                    traced.append(city.trace(site, number))
                else:
                    if not (file := folder / f"{number}.npz").exists():
                        city.trace(site, number).save(file)
                    traced.append(Paths.load(file))
                progress.update()
                if len(traced) % _FLUSHED_SITES == 0:
                    dr.flush_kernel_cache()
    dr.flush_malloc_cache()
    return Paths.concatenate(traced)


class City:
    """A scene with flat ground at height 0, and one isotropic antenna at each end.

    A site launches so many `rays`. Time and memory grow with their product with its UEs.
    """

    def __init__(self, name: str, rays: int) -> None:
        self._rays = rays
        self._scene = rt.load_scene(getattr(rt.scene, name))
        self._scene.frequency = TRACED_HZ
        antenna = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
        self._scene.tx_array = self._scene.rx_array = antenna
        self._solver = rt.PathSolver(deterministic=True)

    def draw_site(self, ues: int, rng: np.random.Generator) -> Site:
        """Draw a mast on a roof's edge or a pole in a street, with built-up ground before it."""
        box = self._scene.mi_scene.bbox()
        on_roof = rng.random() < 0.6
        while True:
            xy = rng.uniform(box.min.numpy()[:2], box.max.numpy()[:2])
            azimuth = rng.uniform(-np.pi, np.pi)
            bearings = azimuth + rng.uniform(-HALF_SECTOR, HALF_SECTOR, 16 * ues + 256)
            spots = xy + _ahead(bearings, rng.uniform(*UE_RANGE_M, len(bearings)))
            heights = self._heights(spots)
            streets = spots[heights < 0.1][:ues]
            here, before = self._heights(xy + _ahead(np.full(2, azimuth), np.array([0.0, 6.0])))
            placed = (here > 8 if on_roof else here < 0.1) and before < 0.1
            if placed and np.mean(heights > 3) > 0.25 and len(streets) == ues:
                height = here + (rng.uniform(2, 12) if on_roof else rng.uniform(5, 12))
                tilt = np.radians(rng.uniform(2, 12) if on_roof else rng.uniform(0, 5))
                spots = np.column_stack([streets, np.full(ues, UE_HEIGHT_M)])
                through_walls, seed = rng.random() < 0.5, int(rng.integers(2**31))
                headings = rng.uniform(-np.pi, np.pi, (ues, 1))
                position = np.append(xy, height)
                return Site(position, azimuth, tilt, spots, through_walls, seed, headings)

    def trace(self, site: Site, number: int) -> Paths:
        """The strongest paths of each link of a site, in the frames of the panel and the UE."""
        found = self._solve(site)
        gain = (found.a[0].numpy() + 1j * found.a[1].numpy())[:, 0, 0, 0]
        valid, delay_s, zod, aod, zoa, aoa = (
            getattr(found, name).numpy()[:, 0]
            for name in ("valid", "tau", "theta_t", "phi_t", "theta_r", "phi_r")
        )
        aod, zod = turn(aod, zod, site.azimuth, site.tilt)
        aoa, zoa = turn(aoa, zoa, site.headings, 0.0)
        with np.errstate(divide="ignore"):
            gain_db = 20 * np.log10(np.abs(gain) * valid)
        first_s = np.min(delay_s, axis=1, keepdims=True, where=valid, initial=1.0)
        table = np.stack([gain_db, np.angle(gain), (delay_s - first_s) * 1e9, aod, zod, aoa, zoa])

        absent = np.array([-np.inf, 0, 0, 0, 0, 0, 0])[:, None, None]
        padding = np.broadcast_to(absent, (len(table), len(gain), KEPT_PATHS))
        table = np.concatenate([np.where(gain_db > -np.inf, table, absent), padding], axis=2)
        heard_db = table[0] + sector_gain_db(table[3], table[4])
        strongest = np.argsort(-heard_db, axis=1, kind="stable")[:, :KEPT_PATHS]
        table = np.take_along_axis(table, strongest[None], axis=2)
        table = table[:, heard_db.max(axis=1) > WEAKEST_LINK_DB]
        return Paths(np.full(table.shape[1], number), *table.astype(np.float32))

    def _solve(self, site: Site) -> Any:
        for name in [*self._scene.transmitters, *self._scene.receivers]:
            self._scene.remove(name)
        self._scene.add(rt.Transmitter("site", site.position.tolist()))
        for number, position in enumerate(site.ues):
            self._scene.add(rt.Receiver(f"ue-{number}", position.tolist()))
        return self._solver(
            self._scene,
            max_depth=5,
            samples_per_src=self._rays,
            refraction=site.through_walls,
            diffraction=not site.through_walls,
            seed=site.seed,
        )

    def _heights(self, xy: np.ndarray) -> np.ndarray:
        """The height of the roof or ground under each point; NaN off the map."""
        above = mi.Point3f(xy[:, 0], xy[:, 1], np.full(len(xy), 1000.0))
        hit = self._scene.mi_scene.ray_intersect(mi.Ray3f(above, mi.Vector3f(0, 0, -1)))
        return np.where(hit.is_valid().numpy(), hit.p.z.numpy(), np.nan)


def _ahead(bearing: np.ndarray, distance_m: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(bearing), np.sin(bearing)]) * distance_m[:, None]
