"""The long form of a report: entropy-coded coefficients, which a network at the BS post-filters."""

import numpy as np

from csilink.channel.eigen import MAX_RANK
from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.effort import SearchPlan
from csilink.codecs.network import OnnxNetwork
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import planar


class CodedForm:
    """Takes and gives (report, layer, subband, beam). The post-filter sees `count` coefficients."""

    def __init__(self, coder: Coder, post_filter: OnnxNetwork, count: int) -> None:
        self._coder, self._post_filter, self._count = coder, post_filter, count

    def encode(
        self, beams: np.ndarray, bits: int, search: SearchPlan
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Coder.search`, with an axis of candidates behind the reports."""
        headers = np.zeros((*beams.shape[:2], 0), np.int64)
        return self._coder.search(planar(beams.mT), headers, bits, search.rounds)[:2]

    def decode(self, bits: np.ndarray, rank: int) -> np.ndarray:
        values = self._coder.read(bits, rank).values
        features = post_filter_input(values, self._count).reshape(len(bits) * rank, -1)
        corrections = self._post_filter(features).view(np.complex64)
        values[..., : self._count] += corrections.reshape(len(bits), rank, -1)
        return self._coder.delays.to_subbands(values)


@kernel
def post_filter_input(values: np.ndarray, count: int) -> np.ndarray:
    """Coefficients (report, layer, position) to float32 (report, layer, feature).

    The features are the first `count` coefficients with their sizes square-rooted, which layer
    this is, and the logarithm of its energy, which says how fine the step was.
    """
    reports, rank, positions = values.shape
    features = np.zeros((reports, rank, 2 * count + MAX_RANK + 1), np.float32)
    for report in range(reports):
        for layer in range(rank):
            row, energy = features[report, layer], 0.0
            for position in range(positions):
                value = values[report, layer, position]
                if value != 0:
                    energy += abs(value) ** 2
                    if position < count:
                        root = np.sqrt(abs(value))
                        row[2 * position], row[2 * position + 1] = (
                            value.real / root,
                            value.imag / root,
                        )
            row[2 * count + layer], row[-1] = 1, np.log1p(energy) / 2 - 2
    return features
