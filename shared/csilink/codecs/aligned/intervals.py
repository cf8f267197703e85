"""An arithmetic code that fills its budget exactly.

A report of n bits is a number below 2ⁿ. Each coefficient narrows the interval that holds it; the
interval is `width` units wide, and a unit is 2**unread. Once nothing is unread, a value whose
share rounds to no width cannot be sent, and zero, which takes the bottom of the interval and all
that is left over, costs nothing. So no bit is spent on ending, and every string is a report.
"""

import math

import numpy as np

from csilink.codecs.aligned.context import ODDS_BITS
from csilink.codecs.aligned.rings import DETAILS, SECTORS, SIZES
from csilink.jit import kernel

# Times the sum of six probabilities, a width still fits in 63 bits.
_WIDE_ENOUGH = 1 << 43


@kernel
def widen(width: int, unread: int) -> tuple[int, int]:
    while unread and width < _WIDE_ENOUGH:
        width, unread = 2 * width, unread - 1
    return width, unread


@kernel
def bits_left(width: int, unread: int) -> int:
    return unread + math.frexp(float(width))[1] - 1


@kernel
def share(width: int, probability: int) -> int:
    return (width * probability) >> ODDS_BITS


@kernel
def span(odds: np.ndarray, room: int, size: int, point: int, anchor: bool) -> tuple[int, int]:
    """The offset and width of one value within the `room` that all but zero share."""
    offset = 0
    for smaller in range(size):
        beyond = share(room, odds[smaller])
        offset, room = offset + room - beyond, beyond
    room -= share(room, odds[size])
    if anchor:
        return offset, room
    sector, detail = divmod(point, DETAILS[size])
    low = room * odds[SIZES + sector] // odds[SIZES + SECTORS]
    room = room * odds[SIZES + sector + 1] // odds[SIZES + SECTORS] - low
    first = room * detail // DETAILS[size]
    return offset + low + first, room * (detail + 1) // DETAILS[size] - first


@kernel
def locate(odds: np.ndarray, room: int, position: int, anchor: bool) -> tuple[int, int]:
    """The size and point whose span holds `position`."""
    size = 0
    while size + 1 < SIZES and span(odds, room, size + 1, 0, anchor)[0] <= position:
        size += 1
    low, high = 0, 1 if anchor else SECTORS * DETAILS[size]
    while high - low > 1:
        middle = (low + high) // 2
        if span(odds, room, size, middle, anchor)[0] <= position:
            low = middle
        else:
            high = middle
    return size, low


@kernel
def spell(offsets: np.ndarray, bits: np.ndarray) -> None:
    """The bits of Σ offsets[i] · 2ⁱ, most significant first."""
    carry = 0
    for power in range(len(bits)):
        carry += offsets[power]
        bits[len(bits) - 1 - power] = carry & 1
        carry >>= 1
