"""What the post-filter sees and gives: a patch of cells around each coefficient that was sent.

An off-grid path leaks the same way wherever it lies, so one small network serves every position of
every geometry. A patch is seen in its centre's own phase.
"""

from typing import Any

import numpy as np

from csilink.codecs.universal.generator import by_position
from csilink.codecs.universal.grid import FEATURE_BITS, FEATURES, PATCH_OFFSETS, Grid
from csilink.kernels.jit import kernel

OUTPUTS = 2 * len(PATCH_OFFSETS)
# The last five: ln of the layer's norm and of its count of coefficients, each less 2; whether the
# layer is a later one; whether the report has several; and ln of the centre's size.
INPUTS = OUTPUTS + FEATURES + 5


class Patches:
    def __init__(self, grid: Grid, order: np.ndarray, features: np.ndarray) -> None:
        self.neighbours = by_position(grid.neighbours(PATCH_OFFSETS), order)
        self._features = (features / (1 << FEATURE_BITS)).astype(np.float32)

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Coefficients (report, layer, position) to float32 (nonzero coefficient, input)."""
        return _gather(self.neighbours, self._features, values)


@kernel
def _gather(neighbours: np.ndarray, features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The patch as c / √|c|; the centre's features; and how fine the layer is, and which."""
    (reports, rank, positions), sent = values.shape, 0
    for value in values.ravel():
        sent += (value.real != 0) | (value.imag != 0)
    inputs, count = np.zeros((sent, INPUTS), np.float32), 0
    for report, layer in np.ndindex(reports, rank):
        own, first, energy = values[report, layer], count, 0.0
        for position in range(positions):
            if own[position] == 0:
                continue
            row, size, count = inputs[count], _size(own[position]), count + 1
            for offset, link in enumerate(neighbours[position]):
                value = own[link >> 1] if link >> 1 < positions else np.complex64(0)
                if value != 0:
                    scale = (1 - 2 * (link & 1)) / (size * np.sqrt(_size(value)))
                    seen = value * own[position].conjugate() * scale
                    row[2 * offset], row[2 * offset + 1] = seen.real, seen.imag
            for feature in range(FEATURES):
                row[OUTPUTS + feature] = features[position, feature]
            row[-1], energy = np.log(size), energy + size * size
        for row in inputs[first:count]:
            row[-5], row[-4] = np.log(energy) / 2 - 2, np.log(count - first) - 2
            row[-3], row[-2] = min(layer, 1), min(rank - 1, 1)
    return inputs


@kernel
def correct(neighbours: np.ndarray, values: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """c[position + offset] += output[offset] · c[position] / √|c[position]|.

    `parts` are the post-filter's outputs for each patch, real and imaginary in turn.
    """
    outputs = parts.view(np.complex64)
    corrected, count, positions = values.copy(), 0, values.shape[2]
    layers, out = values.reshape(-1, positions), corrected.reshape(-1, positions)
    for layer in range(len(layers)):
        for position in range(positions):
            value = layers[layer, position]
            if value.real or value.imag:
                weight = value * (1 / np.sqrt(_size(value)))
                for offset in range(neighbours.shape[1]):
                    link = neighbours[position, offset]
                    if link >> 1 < positions:
                        sign = np.float32(1 - 2 * (link & 1))
                        out[layer, link >> 1] += weight * outputs[count, offset] * sign
                count += 1
    return corrected


@kernel
def _size(value: Any) -> float:
    return np.sqrt(value.real * value.real + value.imag * value.imag)
