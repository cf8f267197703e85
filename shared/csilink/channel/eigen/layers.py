"""What makes an eigenvector a layer: enough power, and for the first the phase of EigJO."""

import numpy as np

from csilink.kernels.jit import subroutine

MAX_RANK = 4
# Shares of a subband's power. A layer 60 dB down is taken as absent: even at an SNR of 40 dB it
# lies 20 dB under the noise. Eigenvalues that differ by no more are one repeated eigenvalue.
ABSENT = REPEATED = 1e-6
# An antenna that hears less than this share of the top eigenspace is no reference.
DEAD = 1e-8


@subroutine
def align(layers: np.ndarray, heard: np.ndarray, tied: int) -> None:
    """EigJO: make layers[0] the projection of a conjugated row of H on the top eigenspace.

    layers: complex (layer, n), whose first `tied` span that space, on either side of H.
    heard: that row's entry in each one's left singular vector. It is overwritten.
    """
    for layer in range(1, tied):
        a, b = heard[0], heard[layer]
        norm = np.hypot(abs(a), abs(b))
        if norm:
            heard[0], a, b = norm, a * (1 / norm), b * (1 / norm)
            for entry in range(layers.shape[1]):
                top, other = layers[0, entry], layers[layer, entry]
                layers[0, entry] = top * a.conjugate() + other * b.conjugate()
                layers[layer, entry] = other * a - top * b
    phase = heard[0].conjugate() * (1 / np.sqrt(heard[0].real ** 2 + heard[0].imag ** 2))
    for entry in range(layers.shape[1]):
        layers[0, entry] *= phase


@subroutine
def energy(vector: np.ndarray) -> float:
    """Of real and imaginary parts in turn."""
    total = 0.0
    for entry in range(len(vector)):
        part = np.float64(vector[entry])
        total += part * part
    return total


@subroutine
def back_project(matrix: np.ndarray, left: np.ndarray, total: np.ndarray) -> None:
    """total = Hᴴu. `matrix` and `total` hold real and imaginary parts in turn."""
    for part in range(len(total)):
        total[part] = 0
    for row in range(len(matrix)):
        real, imag = left[row].real, left[row].imag
        for port in range(len(total) // 2):
            a, b = matrix[row, 2 * port], matrix[row, 2 * port + 1]
            total[2 * port] += a * real + b * imag
            total[2 * port + 1] += a * imag - b * real
