"""The strongest eigenvalues and eigenvectors of each subband's HᴴH."""

import numpy as np

from csilink.channel.eigen.jacobi import solve_short
from csilink.channel.eigen.layers import MAX_RANK as MAX_RANK
from csilink.channel.eigen.tall import solve_tall
from csilink.channel.subbands import Edges, as_array, grouped

_MOST_JACOBI_ROWS = 8


def eigenvectors(channels: np.ndarray, rank: int = 1) -> np.ndarray:
    """The strongest unit eigenvectors of each subband (eq. 2), in the phase of EigJO (eq. 22-25).

    channels: finite complex64 (report, subband, rx, tx).
    Returns complex64 (report, layer, subband, tx), zero where a subband has no such layer.
    Layer 0 is the projection of the conjugated first row of H on the top eigenspace, or of the
    first row whose projection is not zero.
    """
    return eigenpairs(channels, tuple(range(channels.shape[1] + 1)), rank)[1]


def eigenpairs(channels: np.ndarray, edges: Edges, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, float64 (report, layer, subband), and `eigenvectors` of each mean HᴴH.

    channels: finite complex64 (report, frequency, rx, tx), of which `edges` marks off the subbands.
    """
    channels = np.ascontiguousarray(channels, np.complex64)
    rx = channels.shape[2]
    if edges[1] == 1 and rx <= _MOST_JACOBI_ROWS:
        return solve_short(channels, rank)
    if edges[1] * rx <= _MOST_JACOBI_ROWS:
        gains, vectors = solve_short(grouped(channels, edges), rank)
    else:
        gains, vectors = solve_tall(channels, edges, rank)
    bounds = as_array(edges)
    return gains / (bounds[1:] - bounds[:-1]), vectors
