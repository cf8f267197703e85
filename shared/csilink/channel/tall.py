"""Eigenpairs of subbands with many rows, through the smaller of HᴴH and HHᴴ."""

import numpy as np

from csilink.channel import hermitian
from csilink.channel.layers import ABSENT, DEAD, MAX_RANK, REPEATED, align, back_project, energy
from csilink.jit import kernel

# A subband of such a power has a Gram matrix well within the range of float32.
_SAFE_POWERS = 2.0**-60, 2.0**60


def solve_tall(channels: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues (report, layer, subband) and eigenvectors (…, tx) of each HᴴH.

    channels: complex64 (report, subband, row, tx), contiguous within each report.
    """
    reports, subbands, _, tx = channels.shape
    parts, exponents = channels.view(np.float32), np.zeros((reports, subbands), np.int32)
    products, powers = _products(parts)
    unsafe = ~((powers > _SAFE_POWERS[0]) & (powers < _SAFE_POWERS[1]))
    if unsafe.any():
        # By a power of two, which is exact, so that the same channel has the same vectors.
        exponents[unsafe] = np.frexp(abs(parts[unsafe]).max(axis=(1, 2)))[1]
        if exponents.any():
            parts = np.ldexp(parts, -exponents[..., None, None])
            products, powers = _products(parts)
    gains = np.zeros((reports, rank, subbands))
    vectors = np.zeros((reports, rank, subbands, tx), np.complex64)
    for report in range(reports):
        matrices = parts[report]
        # So that one compiled form serves memory maps too.
        matrices.flags.writeable = False
        outputs = gains[report], vectors[report].view(np.float32)
        _solve_report(matrices, products[report], powers[report], *outputs)
    return np.ldexp(gains, 2 * exponents[:, None]), vectors


def _products(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """XᵀX and its trace, where X is H or the taller Hᴴ, with real and imaginary parts in turn.

    It is in float32, which leaves errors some 15 dB under the weakest layer that counts.
    """
    rows, width = parts.shape[2:]
    if rows < width // 2:
        parts = np.conj(parts.view(np.complex64).mT, order="C").view(np.float32)
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        products = parts.mT @ parts
        return products, np.trace(products, axis1=2, axis2=3, dtype=np.float64)


@kernel
def _solve_report(
    matrices: np.ndarray,
    products: np.ndarray,
    powers: np.ndarray,
    gains: np.ndarray,
    vectors: np.ndarray,
) -> None:
    size = products.shape[1] // 2
    gram = np.zeros((size, 2, -(-size // hermitian.BLOCK) * hermitian.BLOCK))
    for subband in range(len(matrices)):
        if powers[subband]:
            real, scale = products[subband], 1 / powers[subband]
            for i in range(size):
                for j in range(size):
                    gram[i, 0, j] = (real[2 * i, 2 * j] + real[2 * i + 1, 2 * j + 1]) * scale
                    gram[i, 1, j] = (real[2 * i, 2 * j + 1] - real[2 * i + 1, 2 * j]) * scale
            _solve(matrices[subband], gram, powers[subband], gains, vectors, subband)


@kernel
def _solve(
    matrix: np.ndarray,
    gram: np.ndarray,
    power: float,
    gains: np.ndarray,
    vectors: np.ndarray,
    subband: int,
) -> None:
    """One subband, from its Gram matrix at unit trace. Layers tied with the first are all found."""
    rank, size, on_left = len(gains), len(gram), len(matrix) < matrix.shape[1] // 2
    form = hermitian.tridiagonalise(gram)
    values, found = np.empty(MAX_RANK), np.empty((MAX_RANK, size))
    layers, planar = np.empty((MAX_RANK, size), np.complex128), np.empty(gram.shape[1:])
    count = tied = 0
    while count < min(MAX_RANK, size) and (count < rank or count == tied):
        values[count] = hermitian.eigenvalue(form, count, values[count - 1] if count else 1.0)
        tied += values[0] - values[count] < REPEATED
        if values[count] <= ABSENT or (count >= rank and count == tied):
            break
        hermitian.eigenvector(form, values[count], found, count)
        hermitian.transform_back(form, found[count], planar)
        for entry in range(size):
            layers[count, entry] = complex(planar[0, entry], planar[1, entry])
        count += 1
    align(layers, _reference(matrix, layers[:tied], on_left, values[0] * power), tied)
    total = np.empty(matrix.shape[1])
    for layer in range(min(rank, count)):
        if on_left:
            back_project(matrix, layers[layer], total)
        else:
            for port in range(size):
                total[2 * port], total[2 * port + 1] = (
                    layers[layer, port].real,
                    layers[layer, port].imag,
                )
        scale = 1 / np.sqrt(energy(total))
        gains[layer, subband] = values[layer] * power
        for part in range(len(total)):
            vectors[layer, subband, part] = total[part] * scale


@kernel
def _reference(matrix: np.ndarray, top: np.ndarray, on_left: bool, gain: float) -> np.ndarray:
    """The first live row's entry in the left singular vector u = Hv / √gain of each top layer."""
    heard = np.empty(len(top), np.complex128)
    for row in range(len(matrix)):
        for layer in range(len(top)):
            if on_left:
                heard[layer] = top[layer, row]
            else:
                total = 0j
                for port in range(top.shape[1]):
                    total += (
                        complex(matrix[row, 2 * port], matrix[row, 2 * port + 1]) * top[layer, port]
                    )
                heard[layer] = total * (1 / np.sqrt(gain))
        if energy(heard) > DEAD:
            break
    return heard
