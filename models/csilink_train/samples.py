"""Eigenvectors to train on, drawn afresh for every round, and those to validate on."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from csilink.channel.eigen import eigenvectors
from csilink.channel.noise import estimate
from csilink.errors import FileError
from csilink.panel import Panel
from csilink_data.band import Band
from csilink_data.link_set import LinkSet
from csilink_train.config import Config

ESTIMATION_SNR_DB = (-3.0, 20.0)
_VALIDATION_SHARE = 0.1
_CHUNK = 256


class Trainable(Protocol):
    """Radio links that can be turned into channels, and varied."""

    @property
    def site(self) -> np.ndarray: ...
    def __len__(self) -> int: ...
    def __getitem__(self, links: slice | np.ndarray) -> Self: ...
    def channels(self, panel: Panel, frequencies: np.ndarray) -> np.ndarray: ...
    def augmented(self, rng: np.random.Generator) -> Self: ...


Some = TypeVar("Some", bound=Trainable)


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

    def __init__(self, links: Trainable, config: Config) -> None:
        self._data, self.subbands = config.data, config.subbands
        self.panel = Panel.parse(config.panel)
        own = (isinstance(links, LinkSet) and links.band) or Band()
        self.band = Band(config.subbands, config.data.subband_khz or own.subband_khz, own.points)
        rng = np.random.default_rng(config.seed)
        self.training, self.held_out = split(links, rng, config.data.sites)

    def channels(self, links: Trainable, band: Band | None = None) -> np.ndarray:
        """(link, subband, row, tx). Stacking the rows of a subband's points adds their HᴴH."""
        channels = links.channels(self.panel, (band or self.band).frequencies)
        return channels.reshape(len(links), self.subbands, -1, self.panel.ports)

    def validation(self) -> np.ndarray:
        """The top eigenvectors of held-out links as they were recorded."""
        links = self.held_out[: self._data.validation_links]
        chunks = (links[start : start + _CHUNK] for start in range(0, len(links), _CHUNK))
        return np.concatenate([eigenvectors(self.channels(chunk), 1) for chunk in chunks])

    def draw(self, rng: np.random.Generator) -> Draw:
        count = self._data.links_per_round
        picks = rng.permutation(max(count, len(self.training)))[:count] % len(self.training)
        chunks = [
            self.observe(self.training[picks[start : start + _CHUNK]], rng, rank=1)
            for start in range(0, count, _CHUNK)
        ]
        return Draw(*map(np.concatenate, zip(*chunks, strict=True)))

    def observe(self, links: Trainable, rng: np.random.Generator, rank: int) -> Draw:
        links, band = links.augmented(rng) if self._data.augment else links, self.band
        if rng.random() < self._data.averaged_share:
            band = Band(band.subbands, band.subband_khz * rng.uniform(1, 2), max(2, band.points))
        channels = self.channels(links, band)
        true = eigenvectors(channels, rank)
        if rng.random() >= self._data.noisy_share:
            return Draw(true, true)
        noisy = estimate(channels, rng.uniform(*ESTIMATION_SNR_DB, len(links)), rng)
        return Draw(eigenvectors(noisy, rank), true)
