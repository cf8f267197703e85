"""The uniform mid-rise quantiser between an encoder network and its decoder."""

import numpy as np


def quantise(latent: np.ndarray, bits: int) -> np.ndarray:
    """Values in [-1, 1] to the numbers of 2**bits equal cells."""
    levels = 1 << bits
    # An input of exactly 1 lands one past the top cell and would not fit its field.
    return np.minimum(((latent + 1) * (levels / 2)).astype(np.int64), levels - 1)


def dequantise(cells: np.ndarray, bits: int) -> np.ndarray:
    """The centres of the cells, float32. None is 0, so 0 can stand for a value not sent."""
    return ((2 * cells + 1) / (1 << bits) - 1).astype(np.float32)
