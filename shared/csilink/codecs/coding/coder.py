"""The coder of one geometry: grids of eigenvectors to bits, and bits to coefficients."""

import numpy as np

from csilink.codecs.coding.context import Context
from csilink.codecs.coding.delays import Delays
from csilink.codecs.coding.rate_model import prior_rates
from csilink.codecs.coding.reader import Parsed, read
from csilink.codecs.coding.search import Prediction, search

DEFAULT_LAYER_BITS, LEAST_LAYER_BITS = 45, 12
# Of the types of a real one, so that one compiled search serves both.
_NO_PAST = Prediction(
    grids=np.empty((0,) * 5, np.float32),
    steps=np.empty((0,) * 2, np.float64),
    local_start=np.empty((0,) * 4, np.int16),
    prior=np.empty((0,) * 4, np.float32),
    turns=np.empty((0,) * 4, np.float32),
)


class Coder:
    def __init__(self, context: Context, delays: Delays) -> None:
        self.context, self.delays, self.prior = context, delays, prior_rates(delays)

    def search(
        self,
        grids: np.ndarray,
        headers: np.ndarray,
        length: int,
        rounds: np.ndarray,
        past: Prediction = _NO_PAST,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each candidate's bits, its SGCS summed over all it holds, and whether it has missed.

        It has if the step that its header names is too fine for a vital coefficient. All arrays
        begin with (report, candidate), but candidates may share one of the `grids`.
        """
        return search(self.context, self.delays, self.prior, rounds, grids, headers, length, past)

    def read(
        self, bits: np.ndarray, rank: int, local_start: np.ndarray = _NO_PAST.local_start
    ) -> Parsed:
        return read(self.context, bits, rank, local_start)
