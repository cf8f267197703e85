"""A user's own channels, as links to train on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csilink.channel.channels import Channels, grouped, subband_width
from csilink.channel.eigen import fewer_rows
from csilink.channel.noise import unit_power
from csilink.channel.ports import permutation
from csilink.errors import ChannelError
from csilink.panel import Panel

LEAST_LINKS = 20
MAX_BYTES = 2 << 30
# Neighbours in a file are often alike, so runs of them are held out together.
_RUNS = 50


@dataclass(frozen=True)
class Recorded:
    """matrices: complex64 (link, subband, row, tx), in the panel's own port order."""

    matrices: np.ndarray
    site: np.ndarray
    panel: Panel

    @classmethod
    def read(cls, channels: Channels, panel: Panel, subbands: int) -> Self:
        """The live channels; of a file too large for `MAX_BYTES`, an even spread of them."""
        order = permutation(channels.ports, panel) or slice(None)
        width = subband_width(channels.shape[1], subbands, channels.subband_size)
        link_bytes = 8 * subbands * min(width * channels.shape[2], 8) * panel.ports
        stride = -(-len(channels) * link_bytes // MAX_BYTES)
        kept = (chunk[::stride, ..., order] for chunk in channels.chunks())
        live = (unit_power(chunk[chunk.any(axis=(1, 2, 3))]) for chunk in kept)
        parts = [fewer_rows(grouped(chunk, width)) for chunk in live if len(chunk)]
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
