"""Eigenvectors to train on, drawn afresh for every round, and those to validate on."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from csilink.channel.eigen import eigenvectors
from csilink.channel.noise import estimate
from csilink.errors import FileError
from csilink.panel import Panel
from csilink_data.paths import SUBBAND_HZ, centres
from csilink_train.config import Config

ESTIMATION_SNR_DB = (-3.0, 20.0)
_VALIDATION_SHARE = 0.1
_CHUNK = 256


class Links(Protocol):
    """Radio links that can be turned into channels, and varied."""

    @property
    def site(self) -> np.ndarray: ...
    def __len__(self) -> int: ...
    def __getitem__(self, links: slice | np.ndarray) -> Self: ...
    def channels(self, panel: Panel, frequencies: np.ndarray) -> np.ndarray: ...
    def augmented(self, rng: np.random.Generator) -> Self: ...


Some = TypeVar("Some", bound=Links)


class Draw(NamedTuple):
    """Eigenvectors (link, layer, subband, tx) of the UE's estimate and of the true channel."""

    seen: np.ndarray
    true: np.ndarray


def draw_rank(shares: Sequence[float], panel: Panel, rng: np.random.Generator) -> int:
    """One of the ranks from 1 up, by their shares; or the highest that the panel has."""
    return min(1 + int(rng.choice(len(shares), p=shares)), panel.ports)


def split(links: Some, rng: np.random.Generator, sites: int | None = None) -> tuple[Some, Some]:
    """The links to train on, of up to so many sites, and those of a tenth that is held out."""
    every = rng.permutation(np.unique(links.site))
    if len(every) < 2:
        raise FileError("Training needs links of two sites or more, to validate on one.")
    held_out = np.isin(links.site, every[: max(1, round(_VALIDATION_SHARE * len(every)))])
    chosen = every[~np.isin(every, links.site[held_out])][:sites]
    return links[np.isin(links.site, chosen)], links[rng.permutation(np.flatnonzero(held_out))]


class Samples:
    """Holds out a tenth of the sites, whose links no round ever draws."""

    def __init__(self, links: Links, config: Config) -> None:
        self._data, self.subbands = config.data, config.subbands
        self.panel = Panel.parse(config.panel)
        rng = np.random.default_rng(config.seed)
        self.training, self.held_out = split(links, rng, config.data.sites)

    def validation(self, rank: int = 1) -> np.ndarray:
        """Eigenvectors of held-out links as they were recorded."""
        links = self.held_out[: self._data.validation_links]
        return eigenvectors(links.channels(self.panel, centres(self.subbands)), rank)

    def draw(self, rng: np.random.Generator, rank: int = 1) -> Draw:
        count = self._data.links_per_round
        picks = rng.permutation(max(count, len(self.training)))[:count] % len(self.training)
        chunks = [
            self.observe(self.training[picks[start : start + _CHUNK]], rng, rank)
            for start in range(0, count, _CHUNK)
        ]
        return Draw(*map(np.concatenate, zip(*chunks, strict=True)))

    def observe(self, links: Links, rng: np.random.Generator, rank: int) -> Draw:
        links = links.augmented(rng) if self._data.augment else links
        frequencies = centres(self.subbands)
        if rng.random() < self._data.averaged_share:
            # Stacking rows adds their HᴴH: two samples in each subband of up to twice the width.
            halves = frequencies[:, None] + np.array([-0.25, 0.25], np.float32) * SUBBAND_HZ
            frequencies = halves.ravel() * rng.uniform(1, 2)
        channels = links.channels(self.panel, frequencies)
        channels = channels.reshape(len(links), self.subbands, -1, self.panel.ports)
        true = eigenvectors(channels, rank)
        if rng.random() >= self._data.noisy_share:
            return Draw(true, true)
        noisy = estimate(channels, rng.uniform(*ESTIMATION_SNR_DB, len(links)), rng)
        return Draw(eigenvectors(noisy, rank), true)
