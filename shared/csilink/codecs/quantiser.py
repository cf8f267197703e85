"""The uniform mid-rise quantiser between an encoder network and its decoder."""

import numpy as np


def quantise(latent: np.ndarray, bits: int) -> np.ndarray:
    """Values in [-1, 1] to the numbers of 2**bits equal cells. Others get the nearest cell."""
    levels = 1 << bits
    return np.minimum(np.maximum((latent + 1) * (levels / 2), 0), levels - 1).astype(np.int64)


def dequantise(cells: np.ndarray, bits: int) -> np.ndarray:
    """The centres of the cells, float32. None is 0, so 0 can stand for a value not sent."""
    return ((2 * cells + 1) / (1 << bits) - 1).astype(np.float32)
