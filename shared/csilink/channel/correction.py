"""A calibration as the link uses it, with the ports in the panel's own order."""

import numpy as np

from csilink.channel.subbands import Edges, centres, offsets


class Correction:
    """`turns`, complex64 (frequency, 1, tx), takes the ports' phases and delays out of channels.

    The arrays that it is made of have a value for each port. `slopes` are in radians from one
    frequency to the next, and `phases` hold at the middle of the band.
    """

    def __init__(
        self, name: str, edges: Edges, gains: np.ndarray, phases: np.ndarray, slopes: np.ndarray
    ) -> None:
        def undone(at: np.ndarray) -> np.ndarray:
            return np.exp(-1j * (phases + at[:, None] * slopes))

        self.id = name
        self.turns = undone(offsets(edges[-1]))[:, None].astype(np.complex64)
        # An eigenvector of HᴴH holds the conjugate of each port's response.
        self._response = (gains * undone(centres(edges))).astype(np.complex64)

    def removed(self, vectors: np.ndarray) -> np.ndarray:
        """Eigenvectors (report, layer, period · subband, tx), as an ideal array would have them."""
        return _orthonormal(vectors, 1 / self._response)

    def restored(self, columns: np.ndarray) -> np.ndarray:
        """The inverse of `removed`: a codec's columns, for the ports as they are."""
        return _orthonormal(columns, self._response)


def _orthonormal(columns: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Times factors (subband, tx), then Gram-Schmidt, which keeps the span of the first layers."""
    found: np.ndarray = columns * np.tile(factors, (columns.shape[2] // len(factors), 1))
    for layer in range(found.shape[1]):
        own = found[:, layer]
        before = np.vecdot(own, own).real[..., None]
        rest = own.copy()
        for earlier in found[:, :layer].swapaxes(0, 1):
            rest -= np.vecdot(earlier, rest)[..., None] * earlier
        # A column that only repeats earlier ones has no direction of its own, and stays as it is.
        np.copyto(own, rest, where=np.vecdot(rest, rest).real[..., None] > 1e-6 * before)
        norms = np.sqrt(np.vecdot(own, own).real)[..., None]
        own /= np.where(norms > 0, norms, 1)
    return found
