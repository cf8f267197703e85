"""The channel sets that csilink ships or makes, by name."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csilink.channel.noise import unit_power
from csilink.errors import OptionError
from csilink.panel import Panel
from csilink_data import clusters
from csilink_data.band import DRAWN_HZ
from csilink_data.clusters import Clusters
from csilink_data.paths import Paths
from csilink_data.rays import Antennas, Rays

Lists = Paths | Clusters | Rays


class Traced(NamedTuple):
    """So many `sites` in each city, each with so many `ues` and `rays`."""

    cities: tuple[str, ...]
    sites: int
    ues: int
    seed: int
    rays: int = 100_000


TRACED = {
    "cities": Traced(("munich", "etoile"), 200, 80, seed=0),
    "sample": Traced(("munich", "etoile"), 16, 10, seed=1),
    "study": Traced(("munich",), 540, 600, seed=2, rays=30_000),
    "florence": Traced(("florence",), 40, 64, seed=0),
}
# The scenario, the metres between its sites, and the version of TR 38.901's tables.
DROPPED = {
    "uma": ("uma", 200.0, "16.1"),
    "uma-19.2": ("uma", 200.0, "19.2"),
    "umi": ("umi", 200.0, "16.1"),
    "rma": ("rma", 1732.0, "16.1"),
}
DELAY_LINES = tuple(f"cdl-{profile}" for profile in "abcde")
RAY_SCENES = (*DROPPED, "indoor", *DELAY_LINES)
NAMES = (*TRACED, *DROPPED, "uma-train", "indoor", *DELAY_LINES)
# The nominal one of table 7.7.3-1.
DELAY_SPREAD_NS = 100.0
_TEST_LINKS, _TEST_SEED = 1000, 1
_TRAINING_LINKS, _TRAINING_SEED = 24000, 0
_CHUNK_LINKS, _CHUNK_FREQUENCIES = 64, 4096


def usual_panel(name: str) -> Panel:
    return Panel(8, 4) if name in TRACED else clusters.PANEL


def stored(name: str) -> Paths:
    """`cities`, the training set, or `sample`, from other sites. Neither needs Sionna."""
    return Paths.load(stored_file(name))


def stored_file(name: str) -> Path:
    return Path(__file__).with_name("stored") / f"{name}.npz"


def make(
    name: str,
    sites: int | None = None,
    ues: int | None = None,
    seed: int | None = None,
    panel: Panel | None = None,
    delay_spread_ns: float | None = None,
    moving: bool = False,
) -> Lists:
    """Make a set with Sionna, as lists that can give `panel`. For drops, `ues` is their number.

    With `moving`, they are rays wherever the set has any.
    """
    if delay_spread_ns and name not in DELAY_LINES:
        raise OptionError(f"Only CDL takes a delay spread, and {name} has its own.")
    if name in TRACED:
        from csilink_data.raytrace import trace

        usual = TRACED[name]
        seed = usual.seed if seed is None else seed
        return trace(usual.cities, sites or usual.sites, ues or usual.ues, seed, usual.rays)
    on_macro_panel = panel in (None, clusters.PANEL)
    if name == "uma-train":
        if not on_macro_panel:
            raise OptionError(f"{name} has only the panel {clusters.PANEL}. uma gives any.")
        if moving:
            raise OptionError(f"{name} keeps no rays, so its UEs cannot move. Those of uma can.")
        from csilink_data.macro import drop_mixed

        return drop_mixed(ues or _TRAINING_LINKS, _TRAINING_SEED if seed is None else seed)
    links, seed = ues or _TEST_LINKS, _TEST_SEED if seed is None else seed
    if name in ("uma", "uma-19.2") and on_macro_panel and not moving:
        # Sionna's own sum over the rays, on which the manual's figures stand.
        from csilink_data import macro

        return macro.drop(links, seed, DROPPED[name][2])
    return draw(name, links, seed, delay_spread_ns or DELAY_SPREAD_NS)


def check_carrier(carrier_hz: float) -> None:
    if not 0.5e9 <= carrier_hz <= 100e9:
        raise OptionError(f"TR 38.901 holds from 0.5 to 100 GHz, and not at {carrier_hz / 1e9:g}.")


def draw(
    name: str,
    links: int,
    seed: int,
    delay_spread_ns: float = DELAY_SPREAD_NS,
    carrier_hz: float = DRAWN_HZ,
) -> Rays:
    """One of the `RAY_SCENES`."""
    check_carrier(carrier_hz)
    # Mixed with the name, so that no set repeats the drops of another, or of a training run.
    seed = int(np.random.default_rng([seed, *name.encode()]).integers(2**31))
    if name in DELAY_LINES:
        from csilink_data import cdl

        return cdl.draw(name[-1].upper(), links, seed, delay_spread_ns)
    if name == "indoor":
        from csilink_data import indoor

        return indoor.drop(links, seed, carrier_hz)
    from csilink_data import drops

    scenario, site_distance_m, version = DROPPED[name]
    return drops.drop(drops.Scenario(scenario, site_distance_m, carrier_hz, version), links, seed)


def antennas(name: str, panel: Panel) -> Antennas:
    """Panels in the cities and on the office's ceiling have one element to a port."""
    macro = Antennas.usual(panel)
    return Antennas(panel, slant=macro.slant) if name in TRACED or name == "indoor" else macro


def channels(
    name: str, links: Lists, panel: Panel, frequencies: np.ndarray
) -> Iterator[np.ndarray]:
    """A set's channels (link, frequency, rx, tx), a few links at a time.

    Traced links keep their path loss, and the others have unit mean power.
    """
    arrays = antennas(name, panel)
    if isinstance(links, Paths) and panel.polarisations == 2:
        links = Rays.from_paths(links, np.random.default_rng(0))
    step = max(1, min(_CHUNK_LINKS, _CHUNK_FREQUENCIES // len(frequencies)))
    for start in range(0, len(links), step):
        some = links[start : start + step]
        if not isinstance(some, Rays):
            yield some.channels(panel, frequencies)
        elif name in TRACED:
            gain = 10 ** (some.gain_db[:, None, None, None] / 20)
            yield gain * some.sum(arrays, frequencies)[:, 0]
        else:
            yield unit_power(some.sum(arrays, frequencies)[:, 0])
