"""Small matrices, one to a frequency, with sixteen frequencies side by side in SIMD lanes.

Arrays are planar: (..., 2, frequency), padded with zeros. `at` is the first frequency of the lanes.
"""

from typing import Any

import numpy as np

from csilink.kernels.jit import subroutine
from csilink.kernels.lanes import conj, load, real, spread, store


@subroutine
def inner(first: np.ndarray, second: np.ndarray, at: int) -> Any:
    """firstᴴ · second, of two vectors (tx, 2, frequency)."""
    found = spread(0j)
    for port in range(len(first)):
        found += conj(load(first, port, at)) * load(second, port, at)
    return found


@subroutine
def invert(matrix: np.ndarray, size: int, at: int) -> None:
    """Gauss-Jordan in place, on a positive definite corner of (row, column, 2, frequency)."""
    for pivot in range(size):
        own = load(matrix, pivot, pivot, at)
        scale = 1 / real(own)
        store(own * 0 + 1, matrix, pivot, pivot, at)
        for column in range(size):
            store(load(matrix, pivot, column, at) * scale, matrix, pivot, column, at)
        for row in range(size):
            if row != pivot:
                factor = load(matrix, row, pivot, at)
                store(factor * 0, matrix, row, pivot, at)
                for column in range(size):
                    left = load(matrix, row, column, at) - factor * load(matrix, pivot, column, at)
                    store(left, matrix, row, column, at)
