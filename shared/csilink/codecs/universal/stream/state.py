"""What both ends remember of a UE, and how a report changes it. All of it is integers.

A state is int16 (layer, place + 1, 16). A place holds its last three decoded values, the last
error that was sent for it, and running means. The last row holds what belongs to a whole layer,
or in layer 0 to the UE.
"""

import numpy as np

from csilink.codecs.coding.rings import POINT_BITS
from csilink.kernels.jit import kernel, subroutine

FIELDS = 16
# A unit of coefficient is 2**VALUE_BITS, and a correlation of 1 is 2**RATIO_BITS.
VALUE_BITS, RATIO_BITS = 14, 10
# A place's fields. A complex number takes two. LEVEL and SENT are root mean squares, of the value
# and of the error; LAG is their normalised lag-1 product; QUIET counts steps since it was sent.
LAST, SECOND, THIRD, ERROR, LEVEL, SENT, LAG, QUIET = 0, 2, 4, 6, 8, 9, 10, 12
# The last row's. It is no one's neighbour, since its LEVEL and SENT stay 0. COUNT is the layer's
# reports so far, and UNSENT the steps since its last. NEWS is the share of its energy that was
# sent last time, and USUAL_NEWS its running mean. RESTLESS grows as the UE starts afresh.
POSE, STEP, RESTLESS, COUNT, UNSENT, NEWS, USUAL_NEWS = 0, 3, 4, 5, 6, 7, 10
# The quantiser's steps, half an octave apart.
STEPS = np.array([(16, 23)[index % 2] << index // 2 for index in range(20)])
MOST_COUNTED = 255
_MOST_VALUE, _MOST_LAG = 23000, 3 << RATIO_BITS - 1
# A running mean is the plain one of up to so many reports.
_LEVEL_SPAN, _SENT_SPAN = 4, 8
# A first report's scale is free, and is set so that its energy is about its SGCS.
_FIRST_NORM = 14650


@kernel
def begin(values: np.ndarray, poses: np.ndarray, states: np.ndarray) -> None:
    """Fill blank states from single reports' coefficients, (ue, layer, place) in steps."""
    nothing = np.zeros((values.shape[2], 2), np.int64)
    for ue, layer in np.ndindex(values.shape[:2]):
        energy = 0
        for value in values[ue, layer]:
            real, imag = _point(value)
            energy += real * real + imag * imag
        if energy:
            step = (_FIRST_NORM << POINT_BITS) // root(energy)
            _advance(states[ue, layer], nothing, values[ue, layer], step)
            if not layer:
                states[ue, 0, -1, STEP] = max(np.searchsorted(STEPS, step, side="right") - 1, 0)
        for field in range(poses.shape[1]):
            states[ue, 0, -1, POSE + field] = poses[ue, field]


@kernel
def advance(states: np.ndarray, expected: np.ndarray, values: np.ndarray) -> None:
    """Add the errors that were sent, (ue, layer, place) in the states' STEP, to the prediction."""
    for ue, layer in np.ndindex(states.shape[:2]):
        own = states[ue, layer]
        if layer < values.shape[1]:
            _advance(own, expected[ue, layer], values[ue, layer], STEPS[states[ue, 0, -1, STEP]])
        else:
            own[-1, UNSENT] = min(own[-1, UNSENT] + 1, MOST_COUNTED)


def steps(states: np.ndarray) -> np.ndarray:
    """Each UE's last step of the quantiser, float32."""
    return (STEPS[states[:, 0, -1, STEP]] * 2.0**-VALUE_BITS).astype(np.float32)


def last_values(states: np.ndarray) -> np.ndarray:
    """Complex64 (ue, layer, place)."""
    parts = states[:, :, :-1, LAST : LAST + 2] * np.float32(2.0**-VALUE_BITS)
    return parts.view(np.complex64)[..., 0]


@subroutine
def _advance(layer: np.ndarray, expected: np.ndarray, values: np.ndarray, step: int) -> None:
    whole, news, energy = layer[-1], 0, 0
    count = whole[COUNT] + 1
    for place in range(len(values)):
        own = layer[place]
        if not own[LEVEL] and values[place] == 0 and not expected[place, 0] | expected[place, 1]:
            continue
        point = _point(values[place])
        for part in range(2):
            error = _bounded(scaled(point[part] * step, POINT_BITS), _MOST_VALUE)
            own[THIRD + part], own[SECOND + part] = own[SECOND + part], own[LAST + part]
            own[LAST + part] = _bounded(expected[place, part] + error, _MOST_VALUE)
            own[ERROR + part] = error
        span, before, sent = min(count, _LEVEL_SPAN), own[LEVEL] ** 2, squared(own, ERROR)
        level = ((span - 1) * before + squared(own, LAST)) // span
        product = times_conjugate(pair(own, LAST), pair(own, SECOND))
        for part in range(2):
            summed = (span - 1) * before * own[LAG + part] + (product[part] << RATIO_BITS)
            own[LAG + part] = _bounded(summed // (span * level + 1), _MOST_LAG)
        span = min(count, _SENT_SPAN)
        own[LEVEL], own[SENT] = root(level), root(((span - 1) * own[SENT] ** 2 + sent) // span)
        own[QUIET] = 0 if sent else min(own[QUIET] + 1, MOST_COUNTED)
        news, energy = news + sent, energy + squared(own, LAST)
    whole[NEWS] = min((news << VALUE_BITS) // (energy + 1), _MOST_VALUE)
    span = min(max(count - 1, 1), _LEVEL_SPAN)
    whole[USUAL_NEWS] = ((span - 1) * whole[USUAL_NEWS] + whole[NEWS]) // span
    whole[COUNT], whole[UNSENT] = min(count, MOST_COUNTED), 0


@subroutine
def _point(value: complex) -> tuple[int, int]:
    """Exactly, since points lie on a grid of this fineness."""
    return int(value.real * (1 << POINT_BITS)), int(value.imag * (1 << POINT_BITS))


@subroutine
def _bounded(value: int, most: int) -> int:
    return min(max(value, -most), most)


@subroutine
def scaled(value: int, bits: int) -> int:
    """value / 2**bits, to the nearest."""
    return (value + (1 << bits - 1)) >> bits


@subroutine
def root(value: int) -> int:
    """⌊√value⌋, which IEEE 754 makes the same on every processor."""
    return int(np.sqrt(float(value)))


@subroutine
def pair(fields: np.ndarray, first: int) -> tuple[int, int]:
    return fields[first] + 0, fields[first + 1] + 0


@subroutine
def squared(fields: np.ndarray, first: int) -> int:
    real, imag = pair(fields, first)
    return real * real + imag * imag


@subroutine
def times_conjugate(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return one[0] * other[0] + one[1] * other[1], one[1] * other[0] - one[0] * other[1]
