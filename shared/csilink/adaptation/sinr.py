"""Each layer's SINR behind an MMSE receiver."""

import numpy as np

from csilink.channel.subbands import Edges, as_array
from csilink.kernels.jit import kernel

# In place of the SINR, at a frequency that was not measured.
UNMEASURED = -1.0


def nested_sinr(
    channels: np.ndarray, edges: Edges, columns: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """SINRₗ = 1 / [(I + GᴴG / (rank·noise))⁻¹]ₗₗ − 1, for G = HW and unit power in all.

    channels: complex64 (report, frequency, rx, tx). columns: (report, layer, subband, tx).
    noise: (report,), in the channels' units. Returns float64 (report, rank, frequency, layer):
    at index r − 1, what sending on the first r columns alone gives, and zero for the others.
    All are `UNMEASURED` at a frequency where the channel is zero.
    """
    return _nested_sinr(
        np.ascontiguousarray(channels),
        as_array(edges),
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
                if _is_zero(channels[report, frequency]):
                    sinr[report, :, frequency] = UNMEASURED
                    continue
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
def perfect_sinr(
    channel: np.ndarray, edges: np.ndarray, values: np.ndarray, noise: float
) -> np.ndarray:
    """λₗ / (rank·noise), of one report's `values` (layer, subband): (rank, subband, layer)."""
    layers, subbands = values.shape
    sinr = np.empty((layers, subbands, layers))
    for subband in range(subbands):
        count = 0
        for frequency in range(edges[subband], edges[subband + 1]):
            count += not _is_zero(channel[frequency])
        scale = (edges[subband + 1] - edges[subband]) / (count * noise)
        for rank in range(1, layers + 1):
            for layer in range(layers):
                own = values[layer, subband] * scale / rank if count else UNMEASURED
                sinr[rank - 1, subband, layer] = own
    return sinr


@kernel
def only_measured(sinr: np.ndarray) -> np.ndarray:
    """Those frequencies of (frequency, layer)."""
    kept, count = np.empty(sinr.shape), 0
    for frequency in range(len(sinr)):
        for layer in range(sinr.shape[1]):
            kept[count, layer] = sinr[frequency, layer]
        count += sinr[frequency, 0] >= 0
    return kept[:count]


@kernel
def _is_zero(channel: np.ndarray) -> bool:
    for entry in channel.ravel():  # noqa: SIM110
        if entry != 0:
            return False
    return True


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
