"""The channel sets that csilink ships or makes, by name."""

import zipfile
from pathlib import Path

from csilink_train.data.clusters import Clusters
from csilink_train.data.paths import Paths

_STORED = Path(__file__).with_name("stored")
# The cities, sites in each, UEs of each site, and the seed.
TRACED = {
    "cities": (("munich", "etoile"), 200, 80, 0),
    "sample": (("munich", "etoile"), 16, 10, 1),
    "study": (("munich", "etoile"), 18, 600, 2),
    "florence": (("florence",), 40, 64, 0),
}
# The drops, and the seed.
DROPPED = {"uma": (1000, 1), "uma-19.2": (1000, 1), "uma-train": (24000, 0)}


def stored(name: str) -> Paths:
    """`cities`, the training set, or `sample`, from other sites. Neither needs Sionna."""
    return Paths.load(_STORED / f"{name}.npz")


def make(
    name: str, sites: int | None = None, ues: int | None = None, seed: int | None = None
) -> Paths | Clusters:
    """Make a set with Sionna. For drops, `ues` is their number."""
    if name in TRACED:
        from csilink_train.data.raytrace import trace

        cities, usual_sites, usual_ues, usual_seed = TRACED[name]
        return trace(
            cities, sites or usual_sites, ues or usual_ues, usual_seed if seed is None else seed
        )
    from csilink_train.data.macro import drop, drop_mixed

    usual_ues, usual_seed = DROPPED[name]
    links, seed = ues or usual_ues, usual_seed if seed is None else seed
    if name == "uma-train":
        return drop_mixed(links, seed)
    return drop(links, seed, "19.2" if name == "uma-19.2" else "16.1")


def load_lists(file: Path) -> Paths | Clusters | None:
    """The path or cluster lists that `csilink data` saved, or None for any other file."""
    if not zipfile.is_zipfile(file):
        return None
    with zipfile.ZipFile(file) as archive:
        names = set(archive.namelist())
    if not {"format.npy", "credit.npy"} <= names:
        return None
    return Paths.load(file) if "gain_db.npy" in names else Clusters.load(file)
