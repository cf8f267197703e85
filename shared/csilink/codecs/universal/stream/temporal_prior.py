"""One small network, shared by all positions, predicts each value and how far off that will be.

It gives the weights of a linear prediction, and a start for the position's local channels in the
context model. It runs in integers, with two layers of `UNITS`.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from csilink.codecs.coding.context import STATE_BITS
from csilink.codecs.universal.stream.features import (
    FEATURE_BITS,
    OF_LAYER,
    OF_PAST,
    OF_POSITION,
    TERMS,
    Scan,
    describe,
    new_description,
)  # fmt: skip
from csilink.codecs.universal.stream.state import POSITION, scaled
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, dot_pairs, load, spread, store

UNITS = 2 * LANES
WEIGHT_BITS = 10
CEILING = 16
# The outputs: the local channels, the terms' weights, and the logit that the position is sent.
OUTPUTS, LIKELIHOOD = 2 * LANES, LANES + TERMS
# What a coefficient is taken to cost where it is sure to be sent.
_LEAST_PRIOR_BITS = 3.0


class Weights(NamedTuple):
    """`first` is int16 (input + 1, output), whose last row is the bias.

    The others take their inputs two at a time: (pair + 1, output, 2). Their last pair is the bias
    and a zero.
    """

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, tables: Mapping[str, np.ndarray]) -> Self:
        first, *hidden = (
            np.vstack([tables[f"foresight.{name}.weight"].T, tables[f"foresight.{name}.bias"]])
            for name in cls._fields
        )
        paired = (np.pad(rows, [(0, 1), (0, 0)]).reshape(-1, 2, UNITS).mT for rows in hidden)
        return cls(*map(np.ascontiguousarray, (first, *paired)))


class TemporalPrior(NamedTuple):
    """Arrays that begin with (ue, layer)."""

    expected: np.ndarray  # int64 (..., position, part), in the state's units
    local_start: np.ndarray  # int16 (..., position, channel)
    prior: np.ndarray  # float32 (..., beam, padded taps), for the UE's search alone


@kernel
def predict(
    weights: Weights,
    scan: Scan,
    usual_start: np.ndarray,
    states: np.ndarray,
    ages: np.ndarray,
    layer_bits: int,
    out: TemporalPrior,
) -> None:
    """`usual_start` is the context's own `local_start`, to which the network's is added."""
    seen, units = new_description(scan), np.empty((4, UNITS), np.int32)
    shared, first, second, outputs = units[0], units[1], units[2], units[3]
    # The activations in pairs, and behind them the input that the biases are weights of.
    active = np.zeros(UNITS + 2, np.int16)
    active[UNITS] = 1 << FEATURE_BITS
    for ue, layer in np.ndindex(out.expected.shape[:2]):
        describe(scan, states[ue], layer, ages[ue], layer_bits, seen)
        positions = states[ue, layer].view(POSITION)
        _biases(weights.first, shared)
        _weigh(weights.first, 0, seen.layer, OF_LAYER, shared, shared)
        for position in range(len(scan.beams)):
            own = positions[position]
            known = OF_POSITION + (OF_PAST if own["rms"] else 0)
            _weigh(weights.first, OF_LAYER, seen.positions[position], known, shared, first)
            _layer(weights.second, first, active, second)
            _layer(weights.last, second, active, outputs)
            own_start = load(outputs, 0) >> FEATURE_BITS + WEIGHT_BITS - STATE_BITS
            start = load(usual_start, min(layer, 1), position, 0) + own_start
            store(min(max(start, -32767), 32767), out.local_start, ue, layer, position, 0)
            for part in range(2 if own["rms"] else 0):
                summed = 0
                for term in range(TERMS):
                    summed += outputs[LANES + term] * seen.terms[position, term, part]
                expected = own["last"][part] + scaled(summed, FEATURE_BITS + WEIGHT_BITS)
                out.expected[ue, layer, position, part] = min(max(expected, -32767), 32767)
            surprise = -outputs[LIKELIHOOD] / (np.log(2) * (1 << FEATURE_BITS + WEIGHT_BITS))
            cost = _LEAST_PRIOR_BITS + max(surprise, 0)
            out.prior[ue, layer, scan.beams[position], scan.taps[position]] = cost


@subroutine
def _layer(weights: np.ndarray, sums: np.ndarray, active: np.ndarray, out: np.ndarray) -> None:
    """out = bias + ReLU(sums) @ weights. `active` is scratch, which ends in the biases' input."""
    for start in (0, LANES):
        store(min(max(load(sums, start) >> WEIGHT_BITS, 0), CEILING << FEATURE_BITS), active, start)
    low = high = spread(0)
    for pair in range(UNITS // 2 + 1):
        low += dot_pairs(active[2 * pair :], weights[pair])
        high += dot_pairs(active[2 * pair :], weights[pair, LANES:])
    store(low, out, 0)
    store(high, out, LANES)


@subroutine
def _biases(weights: np.ndarray, out: np.ndarray) -> None:
    for start in (0, LANES):
        store(load(weights, len(weights) - 1, start) * (1 << FEATURE_BITS), out, start)


@subroutine
def _weigh(
    weights: np.ndarray, row: int, inputs: np.ndarray, count: int, to: np.ndarray, out: np.ndarray
) -> None:
    """out = to + inputs[:count] @ weights[row : row + count]."""
    low, high = load(to, 0), load(to, LANES)
    for index in range(count):
        low += inputs[index] * load(weights, row + index, 0)
        high += inputs[index] * load(weights, row + index, LANES)
    store(low, out, 0)
    store(high, out, LANES)
