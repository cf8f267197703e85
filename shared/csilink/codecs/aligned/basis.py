"""A learned unitary basis in which beam-aligned eigenvectors are sparse.

It is the DFT over ports and subbands, bent by training: one matrix turns ports into beams, and
each beam has its own matrix from subbands to taps. The strongest coefficients are scanned first.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding.delays import Delays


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

    def to_beams(self, vectors: np.ndarray) -> np.ndarray:
        """(..., tx) to (..., beam)."""
        return (vectors.reshape(-1, len(self.spatial)) @ self.spatial).reshape(vectors.shape)

    def to_ports(self, beams: np.ndarray) -> np.ndarray:
        return (beams.reshape(-1, len(self.spatial)) @ self.spatial.conj().T).reshape(beams.shape)
