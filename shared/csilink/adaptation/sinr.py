"""Each layer's SINR behind an MMSE receiver."""

import numpy as np

from csilink.channel.subbands import Edges
from csilink.kernels.jit import kernel


def nested_sinr(
    channels: np.ndarray, edges: Edges, columns: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """SINRₗ = 1 / [(I + GᴴG / (rank·noise))⁻¹]ₗₗ − 1, for G = HW and unit power in all.

    channels: complex64 (report, frequency, rx, tx). columns: (report, layer, subband, tx).
    noise: (report,), in the channels' units. Returns float64 (report, rank, frequency, layer):
    at index r − 1, what sending on the first r columns alone gives, and zero for the others.
    """
    return _nested_sinr(
        np.ascontiguousarray(channels),
        np.array(edges),
        np.ascontiguousarray(columns, np.complex64),
        np.ascontiguousarray(noise, np.float64),
    )


@kernel
def _nested_sinr(
    channels: np.ndarray, edges: np.ndarray, columns: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    reports, frequencies, rx, ports = channels.shape
    rank = columns.shape[1]
    sinr = np.zeros((reports, rank, frequencies, rank))
    heard = np.empty(rank, np.complex128)
    gram, matrix = np.empty((rank, rank), np.complex128), np.empty((rank, rank), np.complex128)
    for report in range(reports):
        scale = 1 / np.sqrt(noise[report])
        for subband in range(len(edges) - 1):
            for frequency in range(edges[subband], edges[subband + 1]):
                gram.fill(0)
                for antenna in range(rx):
                    row = channels[report, frequency, antenna]
                    for layer in range(rank):
                        column, total = columns[report, layer, subband], np.complex64(0)
                        for port in range(ports):
                            total += row[port] * column[port]
                        heard[layer] = total * scale
                    for layer in range(rank):
                        for other in range(rank):
                            gram[layer, other] += heard[layer].conjugate() * heard[other]
                for sent in range(1, rank + 1):
                    for layer in range(sent):
                        for other in range(sent):
                            matrix[layer, other] = gram[layer, other] * (1 / sent)
                        matrix[layer, layer] += 1
                    _invert(matrix, sent)
                    for layer in range(sent):
                        value = max(1 / matrix[layer, layer].real - 1, 0.0)
                        sinr[report, sent - 1, frequency, layer] = value
    return sinr


@kernel
def _invert(matrix: np.ndarray, size: int) -> None:
    """Gauss-Jordan on a corner of I plus a Gram matrix, whose pivots are 1 or more."""
    for pivot in range(size):
        inverse = 1 / max(matrix[pivot, pivot].real, 1.0)
        matrix[pivot, pivot] = 1
        for column in range(size):
            matrix[pivot, column] *= inverse
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
