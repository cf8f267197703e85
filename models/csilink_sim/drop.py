"""One drop's UEs and channels, for a lone cell and for a network alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csilink_data.rays import Antennas, Rays

# From ranges of links and steps, complex64 (link, step, frequency, rx, tx) in the panel's order.
Read = Callable[[range, range], np.ndarray]
# So many links' sums at a time stay in the processor's cache.
_SUMMED_CHANNELS = 32


@dataclass(frozen=True)
class RaySum:
    """A `Read` of rays, with their path loss. Each UE moves its `pace` wavelengths a step."""

    rays: Rays
    antennas: Antennas
    frequencies: np.ndarray
    pace: np.ndarray

    def __call__(self, links: range, steps: range) -> np.ndarray:
        parts = np.array_split(links, -(-len(links) // max(1, _SUMMED_CHANNELS // len(steps))))
        return np.concatenate([self._sum(some, steps) for some in parts])

    def _sum(self, links: np.ndarray, steps: range) -> np.ndarray:
        rays = self.rays[links]
        channels = rays.sum(self.antennas, self.frequencies, np.outer(self.pace[links], steps))
        return channels * 10 ** (rays.gain_db.astype(np.float32).reshape(-1, 1, 1, 1, 1) / 20)


class Drop(NamedTuple):
    """Powers are over the noise's, and each cell sends with the power 1.

    gains: (ue, cell), the mean power that one antenna gets from one port.
    cells: (ue, link), those that it has channels from: its own, then the strongest others.
    The links of `read` and `estimates` follow each other from `first` on, and lack the `scale`.
    Without `estimates`, the UEs have the true channels under noise.
    srs_snr_db: in TDD, that of the BS's estimates of each UE.
    """

    number: int
    gains: np.ndarray
    cells: np.ndarray
    read: Read
    estimates: Read | None = None
    first: int = 0
    scale: float = 1.0
    srs_snr_db: np.ndarray | None = None

    def served(self, ues: slice, steps: range, read: Read | None = None) -> np.ndarray:
        """From their own cells: (ue, step, frequency, rx, tx)."""
        width = self.cells.shape[1]
        links = range(self.first + ues.start * width, self.first + ues.stop * width, width)
        return (read or self.read)(links, steps) * np.float32(self.scale)

    def neighbours(self, ue: int) -> np.ndarray:
        """From the other `cells`, at the first step: (link, frequency, rx, tx)."""
        start = self.first + ue * self.cells.shape[1]
        links = range(start + 1, start + self.cells.shape[1])
        return self.read(links, range(1))[:, 0] * np.float32(self.scale)

    def without(self, links: slice) -> np.ndarray:
        """The `gains`, with zero for these links' cells."""
        others = self.gains.copy()
        np.put_along_axis(others, self.cells[:, links], 0, axis=1)
        return others

    @property
    def snr(self) -> np.ndarray:
        return np.take_along_axis(self.gains, self.cells[:, :1], axis=1)[:, 0]

    @property
    def sinr(self) -> np.ndarray:
        """While every cell sends. This is a UE's geometry, in 3GPP's word."""
        return self.snr / (1 + self.without(np.s_[:1]).sum(axis=1))
