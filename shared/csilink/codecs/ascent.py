"""Score a decoded report, and find what to quantise next so that its SGCS rises.

Arrays are one report's (layer, subband, row), where rows are any orthonormal basis of ports.
"""

import numpy as np

from csilink.codecs.columns import reject
from csilink.jit import copy, kernel


@kernel
def strongest_row(layer: np.ndarray) -> int:
    best, most = 0, np.float32(0)
    for row in range(layer.shape[1]):
        energy = np.float32(0)
        for subband in range(len(layer)):
            energy += layer[subband, row].real ** 2 + layer[subband, row].imag ** 2
        if energy > most:
            best, most = row, energy
    return best


@kernel
def align(layer: np.ndarray, reference: int) -> None:
    """A first target: turn each subband of (subband, row) so that one row is real and positive."""
    for subband in range(len(layer)):
        entry = layer[subband, reference]
        size = np.sqrt(entry.real * entry.real + entry.imag * entry.imag)
        if size > 1e-12:
            turn = entry.conjugate() * (np.float32(1) / size)
            for row in range(layer.shape[1]):
                layer[subband, row] *= turn


@kernel
def score(truth: np.ndarray, decoded: np.ndarray, columns: np.ndarray) -> float:
    """Mean SGCS, with `columns` left as the orthonormal form of `decoded`."""
    rank, subbands, _ = truth.shape
    copy(decoded, columns)
    total = 0.0
    for layer in range(rank):
        for subband in range(subbands):
            reject(columns, layer, subband)
            overlap = _inner(truth[layer, subband], columns[layer, subband])
            total += float(overlap.real**2 + overlap.imag**2)
    return total / (rank * subbands)


@kernel
def aim(truth: np.ndarray, decoded: np.ndarray, columns: np.ndarray) -> None:
    """After `score`, move `decoded` up the gradient of SGCS, by the step that reaches the truth.

    The truth itself is a poorer target. SGCS ignores each subband's phase and length, and
    whatever a layer shares with stronger ones, so those stay as they were cheapest to send. This
    is the joint optimisation of the paper's eq. 21.
    """
    rank, subbands, count = truth.shape
    lengths, overlaps = np.empty(subbands, np.float32), np.empty(subbands, np.complex64)
    for layer in range(rank):
        energy = mean = 1e-9
        for subband in range(subbands):
            lengths[subband] = _inner(columns[layer, subband], decoded[layer, subband]).real
            overlaps[subband] = _inner(truth[layer, subband], columns[layer, subband])
            energy += lengths[subband] ** 2 / subbands
            mean += (overlaps[subband].real ** 2 + overlaps[subband].imag ** 2) / subbands
        scale = np.float32(np.sqrt(mean / energy))
        for subband in range(subbands):
            true, column = truth[layer, subband], columns[layer, subband]
            out, overlap = decoded[layer, subband], overlaps[subband]
            length = lengths[subband] * scale
            stride = np.float32(length / (0.95 * length**2 + 0.05 * mean))
            # A subband that decodes to nothing has no gradient, so it starts from the truth.
            toward = stride * overlap if length else np.complex64(1)
            back = stride * (overlap.real**2 + overlap.imag**2)
            for row in range(count):
                out[row] = scale * out[row] + toward * true[row] - back * column[row]
            for stronger in range(layer):
                shared = toward * _inner(columns[stronger, subband], true)
                for row in range(count):
                    out[row] -= shared * columns[stronger, subband, row]


@kernel
def _inner(first: np.ndarray, second: np.ndarray) -> np.complex64:
    total = np.complex64(0)
    for index in range(len(first)):
        total += first[index].conjugate() * second[index]
    return total
