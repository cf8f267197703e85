"""Number the k-element subsets of n things, as TS 38.214 does for beams and taps."""

import math
from functools import cache

import numpy as np


def subset_index(subsets: np.ndarray, n: int) -> np.ndarray:
    """Rising members (..., k) to Σ C(n - 1 - sᵢ, k - i)."""
    k = subsets.shape[-1]
    index: np.ndarray = _binomials(n, k)[np.arange(k, 0, -1), n - 1 - subsets].sum(axis=-1)
    return index


def subset_members(index: np.ndarray, n: int, k: int) -> np.ndarray:
    """The inverse, for indices below C(n, k)."""
    members = np.empty((*index.shape, k), np.int64)
    for i, binomials in enumerate(_binomials(n, k)[:0:-1]):
        largest = np.searchsorted(binomials, index, side="right") - 1
        index, members[..., i] = index - binomials[largest], n - 1 - largest
    return members


@cache
def _binomials(n: int, k: int) -> np.ndarray:
    return np.array([[math.comb(x, y) for x in range(n)] for y in range(k + 1)], np.int64)
