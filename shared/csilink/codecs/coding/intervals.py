"""An arithmetic code that fills its budget exactly.

A report of n bits is a number below 2ⁿ. Each symbol narrows the interval that holds it; the
interval is `width` units wide, and a unit is 2**unread. Once nothing is unread, a value whose
share rounds to no width cannot be sent, and zero, which takes the bottom of the interval and all
that is left over, costs nothing. So no bit is spent on ending, and every string is a report.
"""

import math
from typing import NamedTuple

import numpy as np

from csilink.codecs.coding.rings import ANCHOR, DETAILS, SECTORS, SIZES
from csilink.kernels.jit import kernel, subroutine

PROBABILITY_BITS = 15
# Times the sum of six probabilities, a width still fits in 63 bits.
_WIDE_ENOUGH = 1 << 43


class Distribution(NamedTuple):
    """Of a coefficient that is not zero, in steps of 2**-PROBABILITY_BITS."""

    larger: np.ndarray  # (size,): P(a larger size | this one or larger)
    sectors: np.ndarray  # (sector + 1,): the running sum of the sectors' weights


@kernel
def new_distribution() -> Distribution:
    return Distribution(np.zeros(SIZES, np.int64), np.zeros(SECTORS + 1, np.int64))


@kernel
def renormalise(width: int, unread: int) -> tuple[int, int]:
    while unread and width < _WIDE_ENOUGH:
        width, unread = 2 * width, unread - 1
    return width, unread


@kernel
def bits_left(width: int, unread: int) -> int:
    """⌊log₂⌋ of the interval's whole width."""
    return unread + math.frexp(float(width))[1] - 1


@kernel
def share(width: int, probability: int) -> int:
    return (width * probability) >> PROBABILITY_BITS


@kernel
def split(width: int, below: int, through: int, whole: int) -> tuple[int, int]:
    """The offset and width of the part of an interval from below/whole to through/whole."""
    offset = width * below // whole
    return offset, width * through // whole - offset


@kernel
def part_at(width: int, code: int, whole: int) -> int:
    """The greatest weight w for which `split` starts w/whole at or before `code`."""
    return ((code + 1) * whole - 1) // width


@kernel
def span(of: Distribution, width: int, size: int, sector: int, detail: int) -> tuple[int, int]:
    """The offset and width of one point within the interval that all points share."""
    offset = 0
    for smaller in range(size):
        beyond = share(width, of.larger[smaller])
        offset, width = offset + width - beyond, beyond
    width -= share(width, of.larger[size])
    if sector == ANCHOR:
        return offset, width
    low, width = split(width, of.sectors[sector], of.sectors[sector + 1], of.sectors[SECTORS])
    first, width = split(width, detail, detail + 1, DETAILS[size])
    return offset + low + first, width


@kernel
def locate(of: Distribution, width: int, code: int, anchor: bool) -> tuple[int, int, int]:
    """The size, sector and detail whose span holds `code`."""
    size, own = 0, width - share(width, of.larger[0])
    while code >= own:
        size, code, width = size + 1, code - own, width - own
        own = width - share(width, of.larger[size])
    if anchor:
        return size, ANCHOR, 0
    sector, weight = 0, part_at(own, code, of.sectors[SECTORS])
    while of.sectors[sector + 1] <= weight:
        sector += 1
    low, width = split(own, of.sectors[sector], of.sectors[sector + 1], of.sectors[SECTORS])
    return size, sector, part_at(width, code - low, DETAILS[size])


@subroutine
def write_header(weights: np.ndarray, header: np.ndarray, offsets: np.ndarray) -> tuple[int, int]:
    """Begin `offsets` with a header, by its fields' running sums. Returns width and unread."""
    for power in range(len(offsets)):
        offsets[power] = 0
    width, unread = 1, len(offsets)
    for field, value in enumerate(header):
        sums, (width, unread) = weights[field], renormalise(width, unread)
        offset, width = split(width, sums[value], sums[value + 1], sums[-1])
        offsets[unread] += offset
    return width, unread


@subroutine
def header_bits(weights: np.ndarray, header: np.ndarray) -> float:
    bits = 0.0
    for field, value in enumerate(header):
        bits += np.log2(weights[field, -1] / (weights[field, value + 1] - weights[field, value]))
    return bits


@kernel
def emit_bits(offsets: np.ndarray, bits: np.ndarray) -> None:
    """The bits of Σ offsets[i] · 2ⁱ, most significant first."""
    carry = 0
    for power in range(len(bits)):
        carry += offsets[power]
        bits[len(bits) - 1 - power] = carry & 1
        carry >>= 1
