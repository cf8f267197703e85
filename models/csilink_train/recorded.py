"""A user's own channels, as links to train on."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.eigen import MAX_RANK
from csilink.channel.noise import unit_power
from csilink.channel.observation import Observation, fit, observe
from csilink.channel.subbands import grouped
from csilink.errors import ChannelError
from csilink.panel import Panel

LEAST_LINKS = 20
MAX_BYTES = 2 << 30
# Neighbours in a file are often alike, so runs of them are held out together.
_RUNS = 50
_MOST_ROWS = 8


@dataclass(frozen=True)
class Recorded:
    """matrices: complex64 (link, subband, row, tx), in the panel's own port order."""

    matrices: np.ndarray
    site: np.ndarray
    panel: Panel

    @classmethod
    def read(cls, channels: Channels, panel: Panel, subbands: int) -> Self:
        """The live channels; of a file too large for `MAX_BYTES`, an even spread of them."""
        geometry = fit(channels, panel, subbands)
        shape = _few_rows(observe(channels.chunk(0, 1), geometry, MAX_RANK)).shape[1:]
        most = max(1, MAX_BYTES // (np.dtype(np.complex64).itemsize * math.prod(shape)))
        stride = -(-len(channels) // most)
        matrices, links = np.empty((-(-len(channels) // stride), *shape), np.complex64), 0
        for number, chunk in enumerate(channels.chunks()):
            # The stride runs on from chunk to chunk.
            kept = chunk[-number * channels.chunk_reports % stride :: stride]
            if len(live := kept[kept.any(axis=(1, 2, 3))]):
                seen = observe(unit_power(live), geometry, MAX_RANK)
                matrices[links : links + len(live)] = _few_rows(seen)
                links += len(live)
        if links < LEAST_LINKS:
            raise ChannelError(f"Training needs {LEAST_LINKS} live channels or more, not {links}.")
        return cls(matrices[:links], np.arange(links) * _RUNS // links, panel)

    def __len__(self) -> int:
        return len(self.site)

    def __getitem__(self, links: slice | np.ndarray) -> Self:
        return type(self)(self.matrices[links], self.site[links], self.panel)

    def channels(self, panel: Panel, frequencies: np.ndarray) -> np.ndarray:
        return self.matrices

    def augmented(self, rng: np.random.Generator) -> Self:
        """The same paths, mirrored, with their phases negated, and aimed a little differently."""
        panel = self.panel
        shape = *self.matrices.shape[:3], panel.polarisations, panel.columns, panel.rows
        ports = self.matrices.reshape(shape).copy()
        mirrored, negated = rng.random((2, len(self))) < 0.5
        ports[mirrored] = ports[mirrored, :, :, ::-1, ::-1]
        # Conjugating also reverses every delay and angle, and the flips put those back.
        ports[negated] = ports[negated, ::-1, :, :, ::-1, ::-1].conj()
        for axis, count in ((4, panel.columns), (5, panel.rows)):
            turns = rng.uniform(-0.5, 0.5, (len(self), 1)) * np.arange(count) / count
            ramp = np.exp(2j * np.pi * turns).astype(np.complex64)
            ports *= np.expand_dims(ramp, [other for other in range(1, 6) if other != axis])
        return type(self)(ports.reshape(self.matrices.shape), self.site, panel)


def _few_rows(seen: Observation) -> np.ndarray:
    """(link, subband, row, tx). A tall channel gives way to the rows √λ vᴴ of its layers."""
    if seen.edges[1] * seen.channels.shape[2] <= _MOST_ROWS:
        return grouped(seen.channels, seen.edges)
    return (np.sqrt(seen.values, dtype=np.float32)[..., None] * seen.vectors.conj()).swapaxes(1, 2)
