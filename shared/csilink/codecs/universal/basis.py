"""The unitary matrix of one axis: a centred DFT, turned by a learned rotation of its low orders.

The pose leaves the strongest path near broadside and tap 0, but between two points of the DFT's
grid. The rotation gathers what it would leak over all orders into a few.
"""

import numpy as np

from csilink.codecs.universal.grid import signed

COLUMNS, ROWS, FIRST_BEAM_TAPS, TAPS = range(4)
# The rotation reaches this many orders to each side, and varies with this many powers of 1 / side.
REACH, POWERS = 9, 3
TURNS_SHAPE = 4, POWERS, 2 * REACH + 1, 2 * REACH + 1


def centred_dft(side: int) -> np.ndarray:
    """F[n, k] = exp(2πj · k · (n − (N − 1) / 2) / N) / √N. In it, a path leaks in real numbers."""
    turns = np.outer(np.arange(side) - (side - 1) / 2, signed(side)) / side
    return np.exp(2j * np.pi * turns) / np.sqrt(side)


def expansion(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each power, and the (order, stored order) matrix that picks this side's."""
    picks = signed(side)[:, None] == np.arange(-REACH, REACH + 1)
    return (2 / side) ** np.arange(POWERS), picks.astype(float)


def axis_matrix(turns: np.ndarray, side: int) -> np.ndarray:
    """F · (I + A)⁻¹(I − A), (element, order), where A = T − Tᵀ and T = Σₚ turns[p] · (2 / N)ᵖ."""
    weights, picks = expansion(side)
    free, identity = picks @ np.tensordot(weights, turns, 1) @ picks.T, np.eye(side)
    return centred_dft(side) @ np.linalg.solve(identity + free - free.T, identity - free + free.T)
