"""The long form of a report: entropy-coded coefficients, which a network at the BS polishes."""

import numpy as np

from csilink.channel.eigen import MAX_RANK
from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.context import Context
from csilink.codecs.aligned.reader import read
from csilink.codecs.aligned.search import STEERING_TRIALS, search
from csilink.codecs.network import Network
from csilink.jit import kernel


class CodedForm:
    """Takes and gives (report, layer, subband, row). The polisher knows `count` coefficients."""

    def __init__(self, basis: Basis, context: Context, polisher: Network, count: int) -> None:
        self._basis, self._context, self._polisher, self._count = basis, context, polisher, count

    def encode(self, rows: np.ndarray, bits: int, rounds: int) -> np.ndarray:
        """uint8 (report, bit), after `rounds` random variations of each layer."""
        trials = STEERING_TRIALS + rounds * rows.shape[1]
        return search(self._context, self._basis, rows, bits, trials)

    def decode(self, bits: np.ndarray, rank: int) -> np.ndarray:
        values = read(self._context, bits, rank).values
        features = polisher_input(values, self._count).reshape(len(bits) * rank, -1)
        corrections = self._polisher(features).view(np.complex64)
        values[..., : self._count] += corrections.reshape(len(bits), rank, -1)
        return self._basis.synthesise(values)


@kernel
def polisher_input(values: np.ndarray, count: int) -> np.ndarray:
    """Coefficients (report, layer, place) to float32 (report, layer, feature).

    The features are the first `count` coefficients with their sizes square-rooted, which layer
    this is, and the logarithm of its energy, which says how fine the step was.
    """
    reports, rank, places = values.shape
    features = np.zeros((reports, rank, 2 * count + MAX_RANK + 1), np.float32)
    for report in range(reports):
        for layer in range(rank):
            row, energy = features[report, layer], 0.0
            for place in range(places):
                value = values[report, layer, place]
                if value != 0:
                    energy += abs(value) ** 2
                    if place < count:
                        root = np.sqrt(abs(value))
                        row[2 * place], row[2 * place + 1] = value.real / root, value.imag / root
            row[2 * count + layer], row[-1] = 1, np.log1p(energy) / 2 - 2
    return features
