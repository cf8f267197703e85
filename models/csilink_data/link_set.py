"""Lists with what they were made for, so that they give the channels that `csilink data` would."""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from csilink.errors import FileError, OptionError, quote
from csilink.panel import Panel
from csilink_data import sets
from csilink_data.band import Band
from csilink_data.by_link import opened
from csilink_data.clusters import Clusters
from csilink_data.paths import Paths
from csilink_data.rays import Rays


@dataclass(frozen=True)
class LinkSet:
    """The `scene` decides the antennas. A file of format 1 states no scene, panel or band."""

    links: sets.Lists
    scene: str | None = None
    panel: Panel | None = None
    band: Band | None = None

    @classmethod
    def load(cls, file: Path) -> Self | None:
        """The lists that `csilink data` saved, or None for any other file."""
        if not zipfile.is_zipfile(file):
            return None
        with zipfile.ZipFile(file) as archive:
            if not {"format.npy", "credit.npy"} <= set(archive.namelist()):
                return None
        with opened(file) as stored:
            kind = Rays if "amplitude" in stored else Paths if "gain_db" in stored else Clusters
            links = kind.unpacked(stored)
            if "scene" not in stored:
                return cls(links)
            if (scene := str(stored["scene"])) not in sets.NAMES:
                raise FileError(f"Its scene {quote(scene)} is unknown.")
            band = Band(*(stored[name].item() for name in Band._fields))
            return cls(links, scene, Panel.parse(str(stored["panel"])), band)

    def save(self, file: Path) -> None:
        assert self.band
        self.links.save(file, scene=self.scene, panel=str(self.panel), **self.band._asdict())

    def of_scene(self, scene: str) -> Self:
        """With the user's word on where a ray list of format 1 is from."""
        if self.scene is None and isinstance(self.links, Rays):
            if scene not in sets.RAY_SCENES:
                scenes = ", ".join(sets.RAY_SCENES)
                raise OptionError(f"No ray list is of {quote(scene)}. Give {scenes}.")
            return replace(self, scene=scene)
        if scene != self.scene:
            raise OptionError("--scene is only for a ray list that does not state its own.")
        return self

    @property
    def site(self) -> np.ndarray:
        return self.links.site

    def __len__(self) -> int:
        return len(self.links)

    def __getitem__(self, links: slice | np.ndarray) -> Self:
        return replace(self, links=self.links[links])

    def augmented(self, rng: np.random.Generator) -> Self:
        return replace(self, links=self.links.augmented(rng))

    def channels(self, panel: Panel, frequencies: np.ndarray) -> np.ndarray:
        """At frequencies in Hz from the carrier: (link, frequency, rx, tx)."""
        if self.scene is None and isinstance(self.links, Rays) and panel.polarisations == 2:
            raise OptionError(
                f"This ray list does not state its scene, and {panel} has plain elements indoors "
                "but tilted stacks elsewhere. Say which it is, with --scene indoor, uma or another."
            )
        # Otherwise all scenes that give one kind of list have the same antennas.
        scene = self.scene or ("cities" if isinstance(self.links, Paths) else "uma")
        return np.concatenate(list(sets.channels(scene, self.links, panel, frequencies)))
