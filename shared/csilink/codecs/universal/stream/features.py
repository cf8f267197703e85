"""Describe each place's past to the network that predicts it. All of it is integers.

No speed is told. It shows in how much had to be sent, and in how values turn from step to step,
which the places of one beam or one tap share. Sizes are logarithms, against the last step.
"""

from typing import NamedTuple, Self

import numpy as np

from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.generator import by_place
from csilink.codecs.universal.stream.state import (
    COUNT,
    ERROR,
    LAG,
    LAST,
    LEVEL,
    NEWS,
    QUIET,
    RATIO_BITS,
    SECOND,
    SENT,
    STEP,
    STEPS,
    THIRD,
    UNSENT,
    USUAL_NEWS,
    VALUE_BITS,
    pair,
    root,
    scaled,
    squared,
    times_conjugate,
)  # fmt: skip
from csilink.kernels.jit import kernel, subroutine

FEATURE_BITS = 7
# The features of a whole layer, then those of every place, then those of a place with a past.
OF_LAYER, OF_PLACE, OF_PAST = 11, 11, 15
FEATURES = OF_LAYER + OF_PLACE + OF_PAST
# A prediction is the last value plus a weighted sum of so many terms.
TERMS = 9
# The other polarisation, the two nearest taps, and the four nearest beams.
_NEAREST = np.array([
    [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, -1], [0, 1, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0],
    [0, 0, -1, 0],
])  # fmt: skip


class Places(NamedTuple):
    beams: np.ndarray
    taps: np.ndarray
    nearest: np.ndarray  # (place, 7): places, or the last row for none
    subbands: int

    @classmethod
    def of(cls, bound: Binding) -> Self:
        nearest = by_place(bound.grid.neighbours(_NEAREST), bound.order) >> 1
        delays = bound.coder.delays
        return cls(delays.beams, delays.taps, nearest.astype(np.uint32), bound.grid.subbands)


class Description(NamedTuple):
    """Of one layer. A place without a past has no terms, and only its first features."""

    layer: np.ndarray  # int32 (feature,)
    places: np.ndarray  # int32 (place, feature)
    terms: np.ndarray  # int32 (place, term, part)
    sums: np.ndarray  # int64 (beam, then tap, then all; LEVEL, SENT and the parts of LEVEL · LAG)


@kernel
def new_description(places: Places) -> Description:
    count = len(places.beams)
    return Description(
        np.zeros(OF_LAYER, np.int32),
        np.zeros((count, OF_PLACE + OF_PAST), np.int32),
        np.zeros((count, TERMS, 2), np.int32),
        np.zeros((count // places.subbands + places.subbands + 1, 4), np.int64),
    )


@subroutine
def describe(
    places: Places, state: np.ndarray, layer: int, age: int, layer_bits: int, out: Description
) -> None:
    """One layer of a UE's state, for a report that comes `age` steps after it."""
    own, sums, step = state[layer], out.sums, STEPS[state[0, -1, STEP]]
    count, whole = len(places.beams), own[-1]
    beams = count // places.subbands
    for row in range(len(sums)):
        sums[row, 0] = sums[row, 1] = sums[row, 2] = sums[row, 3] = 0
    for place in range(count):
        level = own[place, LEVEL] + 0
        if level:
            for row in (places.beams[place] + 0, beams + places.taps[place], len(sums) - 1):
                sums[row, 0] += level
                sums[row, 1] += own[place, SENT]
                sums[row, 2] += level * own[place, LAG]
                sums[row, 3] += level * own[place, LAG + 1]
    one = 1 << VALUE_BITS - 8
    for index, feature in enumerate((
        _size(whole[COUNT], 1), _size(age - 1 + whole[UNSENT], 1), _size(step, 16) - 256,
        _size(whole[NEWS], one), _size(whole[USUAL_NEWS], one), *_turning(_pooled(sums, -1)),
        min(layer, 1) << FEATURE_BITS, _size(layer_bits, 16), _size(count, 64),
        _size(sums[-1, 1], 4 * step),
    )):  # fmt: skip
        out.layer[index] = feature
    for place in range(count):
        beam, tap, near = places.beams[place] + 0, beams + places.taps[place], places.nearest[place]
        features = (
            _size(place, 4) - 256,
            _size(sums[beam, 0], 2 * step), _size(sums[beam, 1], step),
            _size(sums[tap, 0], 2 * step), _size(sums[tap, 1], step),
            *_around(own, near, 0, 1, step), *_around(own, near, 1, 3, step),
            *_around(own, near, 3, 7, step),
        )  # fmt: skip
        for index, feature in enumerate(features):
            out.places[place, index] = feature
        if own[place, LEVEL]:
            _describe_past(own[place], step, _pooled(sums, beam), _pooled(sums, tap), place, out)


@subroutine
def _describe_past(
    own: np.ndarray,
    step: int,
    of_beam: tuple[int, int],
    of_tap: tuple[int, int],
    place: int,
    out: Description,
) -> None:
    last, second, lag = pair(own, LAST), pair(own, SECOND), pair(own, LAG)
    sizes = root(squared(own, LAST)), root(squared(own, SECOND))
    product, norm = times_conjugate(last, second), sizes[0] * sizes[1] + step * step // 4
    latest = (product[0] << RATIO_BITS) // norm, (product[1] << RATIO_BITS) // norm
    moved = root((last[0] - second[0]) ** 2 + (last[1] - second[1]) ** 2)
    features = (
        _size(sizes[0], step // 2), _size(sizes[1], step // 2), _size(moved, step // 4),
        _size(root(squared(own, ERROR)), step // 2), _size(own[LEVEL], step // 2),
        _size(own[SENT], step // 4), _size(own[QUIET], 1),
        *_turning(lag), *_turning(latest), *_turning(of_beam), *_turning(of_tap),
    )  # fmt: skip
    for index, feature in enumerate(features):
        out.places[place, OF_PLACE + index] = feature
    terms = (
        last, second, pair(own, THIRD), pair(own, ERROR), _turned(last, lag), _turned(second, lag),
        _turned(last, latest), _turned(last, of_beam), _turned(last, of_tap),
    )  # fmt: skip
    for index, (real, imag) in enumerate(terms):
        out.terms[place, index, 0], out.terms[place, index, 1] = real, imag


@subroutine
def _size(value: int, unit: int) -> int:
    """log₂(1 + value / unit) / 2, straight between powers of two: a float32's own bits."""
    above = np.float32(value + unit).view(np.int32) - np.float32(unit).view(np.int32)
    return int(above) >> 24 - FEATURE_BITS


@subroutine
def _around(
    layer: np.ndarray, near: np.ndarray, start: int, stop: int, step: int
) -> tuple[int, int]:
    """The sizes of some neighbours' LEVEL and SENT, each summed."""
    level = sent = 0
    for index in range(start, stop):
        level, sent = level + layer[near[index], LEVEL], sent + layer[near[index], SENT]
    return _size(level, step), _size(sent, step // 4)


@subroutine
def _pooled(sums: np.ndarray, row: int) -> tuple[int, int]:
    """The mean LAG, by LEVEL."""
    return sums[row, 2] // (sums[row, 0] + 1), sums[row, 3] // (sums[row, 0] + 1)


@subroutine
def _turning(lag: tuple[int, int]) -> tuple[int, int]:
    """The real part and the size of the imaginary one, since either way of turning is alike."""
    return lag[0] >> RATIO_BITS - FEATURE_BITS, abs(lag[1]) >> RATIO_BITS - FEATURE_BITS - 1


@subroutine
def _turned(value: tuple[int, int], by: tuple[int, int]) -> tuple[int, int]:
    real, imag = times_conjugate(value, (by[0], -by[1]))
    return scaled(real, RATIO_BITS), scaled(imag, RATIO_BITS)
