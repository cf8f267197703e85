"""Turn a decoder's raw output into the unit columns of a precoder."""

import numpy as np

from csilink.kernels.jit import kernel, subroutine


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Gram-Schmidt over the layers of each subband of (report, layer, subband, tx), as complex64.

    A vector that is zero, or lies in the span of stronger layers, gives way to a single port.
    """
    columns = np.array(vectors, np.complex64, order="C")
    gram_schmidt(columns)
    return columns


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector of (report, layer, subband, tx) at unit norm, whatever the other layers are."""
    return orthonormal(vectors.reshape(-1, 1, *vectors.shape[2:])).reshape(vectors.shape)


@kernel
def gram_schmidt(columns: np.ndarray) -> None:
    """`orthonormal`, in place."""
    reports, rank, subbands, ports = columns.shape
    for report in range(reports):
        layers = columns[report]
        for layer in range(rank):
            for subband in range(subbands):
                for spare in range(ports):
                    if _reject(layers, layer, subband):
                        break
                    layers[layer, subband] = 0
                    layers[layer, subband, spare] = 1


@subroutine
def _reject(layers: np.ndarray, layer: int, subband: int) -> float:
    """Take the stronger layers out of one vector of (layer, subband, tx) and normalise it.

    Returns the energy that was left before normalising, or 0 if next to nothing was.
    """
    ports = layers.shape[2]
    removed = left = np.float32(0)
    for stronger in range(layer):
        overlap = np.complex64(0)
        for port in range(ports):
            overlap += layers[stronger, subband, port].conjugate() * layers[layer, subband, port]
        for port in range(ports):
            layers[layer, subband, port] -= overlap * layers[stronger, subband, port]
        removed += overlap.real**2 + overlap.imag**2
    for port in range(ports):
        value = layers[layer, subband, port]
        left += value.real * value.real + value.imag * value.imag
    alive = left > 1e-4 * removed + 1e-12
    scale = np.float32(1 / np.sqrt(left) if alive else 0)
    for port in range(ports):
        layers[layer, subband, port] *= scale
    return float(left) if alive else 0.0
