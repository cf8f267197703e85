"""The cells of a geometry in angle and delay, and how they are described to the networks.

A cell has four signed coordinates: polarisation, column beam, row beam and tap. Cells are numbered
in that order, with each axis in the order of an FFT. Everything here is in integers.
"""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np

from csilink.panel import Panel

FEATURE_BITS = 8
FEATURES = 46
# A coordinate this near to 0 has a feature of its own.
_NEAR = 3


def _box(*reach: int) -> set[tuple[int, ...]]:
    """All offsets up to so far along each axis. Polarisations have only two."""
    return set(itertools.product(range(reach[0] + 1), *(range(-r, r + 1) for r in reach[1:])))


# The cells that a coefficient tells of itself: its beam at every tap, beams around it at its own
# tap, and its nearest beams at the nearest taps.
CONTEXT_OFFSETS = np.array(
    sorted((_box(1, 0, 0, 9) | _box(1, 4, 2, 0) | _box(1, 1, 1, 2)) - {(0,) * 4})
)
# The cells that the post-filter sees and corrects around a coefficient.
PATCH_OFFSETS = np.array(sorted(
    _box(0, 0, 0, 4) | _box(0, 4, 0, 0) | _box(0, 0, 2, 0) | _box(0, 1, 0, 2) | _box(0, 1, 1, 0)
    | _box(0, 0, 1, 1) | _box(1, 1, 0, 0) | _box(1, 0, 1, 0) | _box(1, 0, 0, 1)
))  # fmt: skip


class Grid(NamedTuple):
    polarisations: int
    columns: int
    rows: int
    subbands: int

    @classmethod
    def of(cls, panel: Panel, subbands: int) -> Self:
        return cls(panel.polarisations, panel.columns, panel.rows, subbands)

    @property
    def cells(self) -> int:
        return math.prod(self)

    @property
    def ports(self) -> int:
        return self.cells // self.subbands

    def coordinates(self) -> np.ndarray:
        """(cell, axis)."""
        axes = np.arange(self.polarisations), *map(signed, self[1:])
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(self))

    def context_offsets(self) -> np.ndarray:
        """Those that lead to different cells here."""
        sides = np.array(self)
        fitting = (-sides < 2 * CONTEXT_OFFSETS) & (sides >= 2 * CONTEXT_OFFSETS)
        return CONTEXT_OFFSETS[fitting.all(axis=1)]

    def neighbours(self, offsets: np.ndarray) -> np.ndarray:
        """(cell, offset): twice the cell that lies there, plus 1 if its sign is turned.

        The grid wraps round. Its DFTs are centred, so that c[k + N] = (−1)^(N − 1) · c[k] along
        a side of N. An offset past half a side leads to one cell more, which stands for none.
        """
        cells, turned = np.zeros((2, 1, len(offsets)), np.int32)
        for axis, side in enumerate(self):
            reached = signed(side)[:, None] + offsets[:, axis]
            wraps = (reached + side // 2) // side * (side - 1) * (axis > 0)
            shape = len(cells) * side, -1
            cells = (cells[:, None] * side + (reached % side).astype(np.int32)).reshape(shape)
            turned = (turned[:, None] ^ (wraps % 2).astype(np.int32)).reshape(shape)
        return np.where((2 * abs(offsets) <= self).all(axis=1), 2 * cells + turned, 2 * self.cells)

    def features(self, coordinates: np.ndarray) -> np.ndarray:
        """Cells or offsets (n, axis), with the grid's own sizes: (n, FEATURES), in fixed point."""
        one, columns = 1 << FEATURE_BITS, []
        for along, side in zip(coordinates.T[1:], self[1:], strict=True):
            distance, share = _log2(1 + abs(along)) // 2, 2 * one * along // side
            columns += [distance, np.sign(along) * distance, abs(share), share]
            columns += [one * (along.clip(-_NEAR, _NEAR) == k) for k in range(-_NEAR, _NEAR + 1)]
            columns += [_log2(side) // 3, one * (side == 1), one * (side == 2)]
        on_beam = ~coordinates[:, 1:3].any(axis=1)
        columns += [one * coordinates[:, 0], one * on_beam]
        columns += [one * (self.polarisations - 1), _log2(self.cells) // 8]
        return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.int64)


def signed(side: int) -> np.ndarray:
    """0, 1, ..., −2, −1."""
    return (np.arange(side) + side // 2) % side - side // 2


def _log2(count: np.ndarray | int) -> np.ndarray:
    """In fixed point: exact at powers of two, and straight between them."""
    exponent = np.frexp(count)[1].astype(np.int64) - 1
    return ((exponent - 1) << FEATURE_BITS) + ((np.asarray(count) << FEATURE_BITS) >> exponent)
