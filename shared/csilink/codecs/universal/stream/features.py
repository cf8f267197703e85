"""Describe each position's past to the network that predicts it. All of it is integers.

No speed is told. It shows in how much had to be sent, and in how values turn from step to step,
which the positions of one beam or one tap share. Sizes are logarithms, against the last step.
"""

from typing import NamedTuple, Self

import numpy as np

from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.generator import by_position
from csilink.codecs.universal.stream.state import (
    POSITION,
    RATIO_BITS,
    STEPS,
    VALUE_BITS,
    pair,
    root,
    scaled,
    squared,
    summary,
    times_conjugate,
)
from csilink.kernels.jit import kernel, subroutine

FEATURE_BITS = 7
# The features of a whole layer, then those of every position, then those of a position with a past.
OF_LAYER, OF_POSITION, OF_PAST = 11, 11, 15
FEATURES = OF_LAYER + OF_POSITION + OF_PAST
# A prediction is the last value plus a weighted sum of so many terms.
TERMS = 9
# The other polarisation, the two nearest taps, and the four nearest beams.
_NEAREST = np.array([
    [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, -1], [0, 1, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0],
    [0, 0, -1, 0],
])  # fmt: skip
# `real` and `imag` are the parts of rms · correlation.
_SUMS = np.dtype([(name, np.int64) for name in ("rms", "error_rms", "real", "imag")])


class Scan(NamedTuple):
    beams: np.ndarray
    taps: np.ndarray
    nearest: np.ndarray  # (position, 7): positions, or the summary's for none
    subbands: int

    @classmethod
    def of(cls, bound: Binding) -> Self:
        nearest = by_position(bound.grid.neighbours(_NEAREST), bound.order) >> 1
        delays = bound.coder.delays
        return cls(delays.beams, delays.taps, nearest.astype(np.uint32), bound.grid.subbands)


class Description(NamedTuple):
    """Of one layer. A position without a past has no terms, and its first features and a 0."""

    layer: np.ndarray  # int32 (feature,)
    positions: np.ndarray  # int16 (position, feature)
    terms: np.ndarray  # int32 (position, term, part)
    sums: np.ndarray  # _SUMS, over each beam, then each tap, then all


@kernel
def new_description(scan: Scan) -> Description:
    count = len(scan.beams)
    return Description(
        np.zeros(OF_LAYER, np.int32),
        np.zeros((count, OF_POSITION + OF_PAST), np.int16),
        np.zeros((count, TERMS, 2), np.int32),
        np.zeros(count // scan.subbands + scan.subbands + 1, _SUMS),
    )


@subroutine
def describe(
    scan: Scan, state: np.ndarray, layer: int, age: int, layer_bits: int, out: Description
) -> None:
    """One layer of a UE's state, for a report that comes `age` steps after it."""
    own, whole = state[layer].view(POSITION), summary(state[layer])
    count, sums, step = len(scan.beams), out.sums, STEPS[summary(state[0])["step_index"]]
    beams = count // scan.subbands
    for row in range(len(sums)):
        sums[row]["rms"] = sums[row]["error_rms"] = sums[row]["real"] = sums[row]["imag"] = 0
    for position in range(count):
        rms = own[position]["rms"] + 0
        if rms:
            for row in (scan.beams[position] + 0, beams + scan.taps[position], len(sums) - 1):
                sums[row]["rms"] += rms
                sums[row]["error_rms"] += own[position]["error_rms"]
                sums[row]["real"] += rms * own[position]["correlation"][0]
                sums[row]["imag"] += rms * own[position]["correlation"][1]
    one = 1 << VALUE_BITS - 8
    for index, feature in enumerate((
        _size(whole["count"], 1), _size(age - 1 + whole["unsent"], 1), _size(step, 16) - 256,
        _size(whole["innovation"], one), _size(whole["mean_innovation"], one),
        *_turning(_pooled(sums, -1)), min(layer, 1) << FEATURE_BITS, _size(layer_bits, 16),
        _size(count, 64), _size(sums[-1]["error_rms"], 4 * step),
    )):  # fmt: skip
        out.layer[index] = feature
    for position in range(count):
        beam, tap = scan.beams[position] + 0, beams + scan.taps[position]
        near = scan.nearest[position]
        features = (
            _size(position, 4) - 256,
            _size(sums[beam]["rms"], 2 * step), _size(sums[beam]["error_rms"], step),
            _size(sums[tap]["rms"], 2 * step), _size(sums[tap]["error_rms"], step),
            *_around(own, near, 0, 1, step), *_around(own, near, 1, 3, step),
            *_around(own, near, 3, 7, step),
        )  # fmt: skip
        for index, feature in enumerate(features):
            out.positions[position, index] = feature
        out.positions[position, OF_POSITION] = 0
        if own[position]["rms"]:
            _describe_past(
                own[position], step, _pooled(sums, beam), _pooled(sums, tap), position, out
            )


@subroutine
def _describe_past(
    own: np.void,
    step: int,
    of_beam: tuple[int, int],
    of_tap: tuple[int, int],
    position: int,
    out: Description,
) -> None:
    last, second, correlation = pair(own["last"]), pair(own["second"]), pair(own["correlation"])
    sizes = root(squared(own["last"])), root(squared(own["second"]))
    product, norm = times_conjugate(last, second), sizes[0] * sizes[1] + step * step // 4
    latest = (product[0] << RATIO_BITS) // norm, (product[1] << RATIO_BITS) // norm
    moved = root((last[0] - second[0]) ** 2 + (last[1] - second[1]) ** 2)
    features = (
        _size(sizes[0], step // 2), _size(sizes[1], step // 2), _size(moved, step // 4),
        _size(root(squared(own["error"])), step // 2), _size(own["rms"], step // 2),
        _size(own["error_rms"], step // 4), _size(own["zero_run"], 1),
        *_turning(correlation), *_turning(latest), *_turning(of_beam), *_turning(of_tap),
    )  # fmt: skip
    for index, feature in enumerate(features):
        out.positions[position, OF_POSITION + index] = feature
    terms = (
        last, second, pair(own["third"]), pair(own["error"]),
        _turned(last, correlation), _turned(second, correlation),
        _turned(last, latest), _turned(last, of_beam), _turned(last, of_tap),
    )  # fmt: skip
    for index, (real, imag) in enumerate(terms):
        out.terms[position, index, 0], out.terms[position, index, 1] = real, imag


@subroutine
def _size(value: int, unit: int) -> int:
    """log₂(1 + value / unit) / 2, straight between powers of two: a float32's own bits."""
    above = np.float32(value + unit).view(np.int32) - np.float32(unit).view(np.int32)
    return int(above) >> 24 - FEATURE_BITS


@subroutine
def _around(
    layer: np.ndarray, near: np.ndarray, start: int, stop: int, step: int
) -> tuple[int, int]:
    """The sizes of some neighbours' `rms` and `error_rms`, each summed."""
    rms = error_rms = 0
    for index in range(start, stop):
        rms += layer[near[index]]["rms"]
        error_rms += layer[near[index]]["error_rms"]
    return _size(rms, step), _size(error_rms, step // 4)


@subroutine
def _pooled(sums: np.ndarray, row: int) -> tuple[int, int]:
    """The mean correlation, weighted by rms."""
    return sums[row]["real"] // (sums[row]["rms"] + 1), sums[row]["imag"] // (sums[row]["rms"] + 1)


@subroutine
def _turning(correlation: tuple[int, int]) -> tuple[int, int]:
    """The real part and the size of the imaginary one, since either way of turning is alike."""
    return correlation[0] >> RATIO_BITS - FEATURE_BITS, abs(
        correlation[1]
    ) >> RATIO_BITS - FEATURE_BITS - 1


@subroutine
def _turned(value: tuple[int, int], by: tuple[int, int]) -> tuple[int, int]:
    real, imag = times_conjugate(value, (by[0], -by[1]))
    return scaled(real, RATIO_BITS), scaled(imag, RATIO_BITS)
