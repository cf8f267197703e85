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
from csilink.kernels.lanes import LANES, dot_pairs, load, store

UNITS = 2 * LANES
WEIGHT_BITS = 10
CEILING = 16
# The outputs: the local channels, the terms' weights, and the logit that the position is sent.
OUTPUTS, LIKELIHOOD = 2 * LANES, LANES + TERMS
# What a coefficient is taken to cost where it is sure to be sent.
_LEAST_PRIOR_BITS = 3.0
_LAYER_PAIRS = (OF_LAYER + 1) // 2


class Weights(NamedTuple):
    """int16 (2 pair + half, output in that half, 2): a layer takes its inputs two at a time.

    The bias is the weight of one more input, which follows the layer's features or the units.
    """

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, tables: Mapping[str, np.ndarray]) -> Self:
        def paired(name: str, bias_at: int) -> np.ndarray:
            weight, bias = (tables[f"foresight.{name}.{part}"] for part in ("weight", "bias"))
            rows = np.insert(weight.T, bias_at, bias, axis=0)
            rows = np.pad(rows, [(0, len(rows) % 2), (0, 0)]).reshape(-1, 2, UNITS).mT
            return np.ascontiguousarray(rows).reshape(-1, LANES, 2)

        return cls(*map(paired, cls._fields, (OF_LAYER, UNITS, UNITS)))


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
    """`usual_start` is the context's own `local_start`, to which the network's is added.

    `out.expected` must come as zeros, which it stays where a position has no past.
    """
    seen, units = new_description(scan), np.zeros((5, UNITS), np.int32)
    zeros, shared, first, second, outputs = units[0], units[1], units[2], units[3], units[4]
    features = seen.positions.reshape(len(seen.positions), -1, 2)
    active, whole = np.zeros((UNITS // 2 + 1, 2), np.int16), np.zeros((_LAYER_PAIRS, 2), np.int16)
    active[-1, 0] = whole[-1, 1] = 1 << FEATURE_BITS
    for ue, layer in np.ndindex(out.expected.shape[:2]):
        describe(scan, states[ue], layer, ages[ue], layer_bits, seen)
        positions = states[ue, layer].view(POSITION)
        for index in range(OF_LAYER):
            whole[index // 2, index % 2] = seen.layer[index]
        _weigh(weights.first, 0, whole, _LAYER_PAIRS, zeros, shared)
        for position in range(len(scan.beams)):
            own = positions[position]
            pairs = (OF_POSITION + (OF_PAST if own["rms"] else 1)) // 2
            _weigh(weights.first, _LAYER_PAIRS, features[position], pairs, shared, first)
            _activate(first, active)
            _weigh(weights.second, 0, active, UNITS // 2 + 1, zeros, second)
            _activate(second, active)
            _weigh(weights.last, 0, active, UNITS // 2 + 1, zeros, outputs)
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
def _activate(sums: np.ndarray, active: np.ndarray) -> None:
    """A clipped ReLU, into pairs."""
    for start in (0, LANES):
        clipped = min(max(load(sums, start) >> WEIGHT_BITS, 0), CEILING << FEATURE_BITS)
        store(clipped, active, start // 2, 0)


@subroutine
def _weigh(
    weights: np.ndarray, skip: int, inputs: np.ndarray, pairs: int, to: np.ndarray, out: np.ndarray
) -> None:
    """out = to + inputs[:pairs] @ weights, from their pair `skip` on.

    An index that might be negative costs a test, which would take longer than the products.
    """
    low, high = load(to, 0), load(to, LANES)
    for pair in range(pairs):
        own, row = inputs[np.uint64(pair)], 2 * (skip + pair)
        low += dot_pairs(own, weights[np.uint64(row)])
        high += dot_pairs(own, weights[np.uint64(row + 1)])
    store(low, out, 0)
    store(high, out, LANES)
