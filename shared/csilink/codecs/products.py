"""Many rows times one small complex matrix, on one thread.

BLAS would share the product among its threads, and then wait for whichever has lost its core.
"""

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, load, spread, store

# Rows that are summed side by side, so that no sum waits for the one before.
_TOGETHER = 4


def times(vectors: np.ndarray, square: np.ndarray) -> np.ndarray:
    """vectors @ square, for complex64 (..., n) and an n × n matrix that is `planar`."""
    rows = np.ascontiguousarray(vectors, np.complex64).reshape(-1, len(square))
    return _times(rows, square).reshape(vectors.shape)


@kernel
def _times(rows: np.ndarray, square: np.ndarray) -> np.ndarray:
    out, parts = np.empty_like(rows), np.empty((_TOGETHER, 2, square.shape[2]), np.float32)
    for first in range(0, len(rows), _TOGETHER):
        some = rows[first : first + _TOGETHER]
        multiply(some, square, parts)
        for row in range(len(some)):
            for column in range(len(square)):
                out[first + row, column] = complex(parts[row, 0, column], parts[row, 1, column])
    return out


@subroutine
def multiply(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """out[i] = Σ_k rows[i, k] · matrix[k]. `matrix` and `out` are planar."""
    last = len(rows) - 1
    for a in range(0, len(rows), _TOGETHER):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for column in range(0, matrix.shape[2], LANES):
            sum_a = sum_b = sum_c = sum_d = spread(0j)
            for k in range(len(matrix)):
                value = load(matrix, k, column)
                sum_a += value * rows[a, k]
                sum_b += value * rows[b, k]
                sum_c += value * rows[c, k]
                sum_d += value * rows[d, k]
            store(sum_a, out, a, column)
            store(sum_b, out, b, column)
            store(sum_c, out, c, column)
            store(sum_d, out, d, column)
