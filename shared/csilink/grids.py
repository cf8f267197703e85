"""What the tracker and the coder both do with a grid: planar float32 (row, branch, 2, column)."""

import numpy as np

from csilink.kernels.jit import subroutine
from csilink.kernels.lanes import LANES, load, store


@subroutine
def copy(grid: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(grid)):
        for branch in range(grid.shape[1]):
            for column in range(0, grid.shape[3], LANES):
                store(load(grid, row, branch, column), out, row, branch, column)
