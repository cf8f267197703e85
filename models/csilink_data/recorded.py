"""A user's own channels, as links to train on."""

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
        rows = geometry.edges[1] * channels.shape[2]
        stride = -(-len(channels) * 8 * subbands * min(rows, _MOST_ROWS) * panel.ports // MAX_BYTES)
        kept = (chunk[::stride] for chunk in channels.chunks())
        live = (unit_power(chunk[chunk.any(axis=(1, 2, 3))]) for chunk in kept)
        parts = [_few_rows(observe(chunk, geometry, MAX_RANK)) for chunk in live if len(chunk)]
        links = sum(map(len, parts))
        if links < LEAST_LINKS:
            raise ChannelError(f"Training needs {LEAST_LINKS} live channels or more, not {links}.")
        return cls(np.concatenate(parts), np.arange(links) * _RUNS // links, panel)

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
