"""Steer the phases that SGCS leaves free, so that later reports stay cheap.

The cheapest phases for one report are the prediction's. But the prediction carries on whatever
turning it has seen, so a state that only follows it spins ever faster, and spreads over the taps.
The UE therefore aims a little beside it. This steers the search, and means nothing to a decoder.
"""

import numpy as np

from csilink.codecs.coding.delays import Delays, transform
from csilink.codecs.coding.gradient import first_target, follow_phases, inner
from csilink.codecs.coding.rate_model import LEAST_RATE, shrink
from csilink.codecs.universal.stream.state import POSITION, pair, times_conjugate
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, store

# The share of the spin that a pass takes back.
_BRAKE = 0.1


@kernel
def steer(
    delays: Delays,
    prior: np.ndarray,
    truths: np.ndarray,
    grids: np.ndarray,
    multipliers: np.ndarray,
    states: np.ndarray,
    expected: np.ndarray,
) -> np.ndarray:
    """`Prediction.turns`, for the predictions `expected` of `states`, which are also `grids`.

    They lead against the spin, and toward the phases of the target's sparse part: the coefficients
    that a single report would keep, by its `prior`, at the λ of `multipliers`.
    """
    reports, rank, _, _, width = truths.shape
    turns = np.empty((reports, rank, 2, width), np.float32)
    target, taps, sparse = np.empty_like(grids[0]), np.empty_like(grids[0]), np.empty_like(grids[0])
    for report in range(reports):
        floor = LEAST_RATE * multipliers[report]
        first_target(truths[report], target)
        follow_phases(grids[report], target)
        transform(delays.analysis, target, floor * delays.analysis.shape[1], taps)
        shrink(taps, prior, multipliers[report], 1.0)
        transform(delays.synthesis, taps, 0.0, sparse)
        for layer in range(rank):
            back = complex(1, -_BRAKE * _spin(states[report, layer], expected[report, layer]))
            for start in range(0, width, LANES):
                # Its imaginary part is about the angle from the target to the sparse one.
                overlap = inner(target, layer, sparse, layer, start)
                store(back + 0.5 * (overlap - conj(overlap)), turns, report, layer, start)
    return turns


@subroutine
def _spin(layer: np.ndarray, expected: np.ndarray) -> float:
    """The angle by which a whole layer's prediction is turned from its last values."""
    positions, real, imag = layer.view(POSITION), 0, 0
    for position in range(len(expected)):
        product = times_conjugate(pair(expected[position]), pair(positions[position]["last"]))
        real, imag = real + product[0], imag + product[1]
    return float(np.arctan2(imag, real))
