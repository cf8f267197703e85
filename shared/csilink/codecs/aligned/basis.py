"""A learned unitary basis in which beam-aligned eigenvectors are sparse.

It is the DFT over ports and subbands, bent by training: one matrix turns ports into beams, and
each beam has its own matrix from subbands to taps. The strongest coefficients are scanned first.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding.delays import Delays
from csilink.kernels.lanes import planar


class Basis(NamedTuple):
    """complex64 spatial (tx, beam) and delay (tap, subband, beam); taps, rows: (position,).

    The coefficient of tap t and beam b is Σₖ conj(delay[t, k, b]) · (vₖ @ spatial)[b] / √subbands.
    `rows` holds each position's beam.
    """

    spatial: np.ndarray
    delay: np.ndarray
    taps: np.ndarray
    rows: np.ndarray

    def delays(self) -> Delays:
        return Delays.of(self.delay.transpose(2, 0, 1), self.rows, self.taps)

    def transforms(self) -> tuple[np.ndarray, np.ndarray]:
        """From ports to beams, and back, as `products.times` takes them."""
        return planar(self.spatial), planar(self.spatial.conj().T)
