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
from csilink.kernels.lanes import LANES, load, store

UNITS = 2 * LANES
WEIGHT_BITS = 10
CEILING = 16
# The outputs: the local channels, the terms' weights, and the logit that the position is sent.
OUTPUTS, LIKELIHOOD = 2 * LANES, LANES + TERMS
# What a coefficient is taken to cost where it is sure to be sent.
_LEAST_PRIOR_BITS = 3.0


class Weights(NamedTuple):
    """int16 (input + 1, output), whose last row is the bias."""

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, tables: Mapping[str, np.ndarray]) -> Self:
        layers = (
            (tables[f"foresight.{n}.weight"], tables[f"foresight.{n}.bias"]) for n in cls._fields
        )
        return cls(*(np.ascontiguousarray(np.vstack([weight.T, bias])) for weight, bias in layers))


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
    for ue, layer in np.ndindex(out.expected.shape[:2]):
        describe(scan, states[ue], layer, ages[ue], layer_bits, seen)
        positions = states[ue, layer].view(POSITION)
        _biases(weights.first, shared)
        _weigh(weights.first, 0, seen.layer, OF_LAYER, shared, shared)
        for position in range(len(scan.beams)):
            own = positions[position]
            known = OF_POSITION + (OF_PAST if own["rms"] else 0)
            _weigh(weights.first, OF_LAYER, seen.positions[position], known, shared, first)
            _layer(weights.second, first, second)
            _layer(weights.last, second, outputs)
            for channel in range(LANES):
                own_start = outputs[channel] >> FEATURE_BITS + WEIGHT_BITS - STATE_BITS
                start = usual_start[min(layer, 1), position, channel] + own_start
                out.local_start[ue, layer, position, channel] = min(max(start, -32767), 32767)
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
def _layer(weights: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """out = bias + ReLU(sums) @ weights. `sums` becomes those activations."""
    for start in (0, LANES):
        store(min(max(load(sums, start) >> WEIGHT_BITS, 0), CEILING << FEATURE_BITS), sums, start)
    _biases(weights, out)
    _weigh(weights, 0, sums, UNITS, out, out)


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
