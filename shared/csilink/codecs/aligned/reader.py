"""Read coded coefficients from bits."""

from typing import NamedTuple

import numpy as np

from csilink.codecs.aligned import context as model
from csilink.codecs.aligned import intervals
from csilink.codecs.aligned.context import ANCHOR, Context
from csilink.codecs.aligned.rings import DETAILS, FIRST_RING, SECTORS, SIZES, point_value
from csilink.jit import kernel


class Reading(NamedTuple):
    """values: complex64 (report, layer, place), in steps of the quantiser.

    symbols: int8 (report, layer, place, 3), what the context model learns from: the size plus one
    (0 for a zero), the sector, and the bucket of bits left that was in force.
    """

    values: np.ndarray
    symbols: np.ndarray


def read(context: Context, bits: np.ndarray, rank: int) -> Reading:
    """bits: uint8 (report, bit), without the pose."""
    shape = len(bits), rank, context.flag_heads.shape[1]
    reading = Reading(np.zeros(shape, np.complex64), np.zeros((*shape, 3), np.int8))
    _read_all(context, np.ascontiguousarray(bits), *reading)
    return reading


@kernel
def _read_all(context: Context, bits: np.ndarray, values: np.ndarray, symbols: np.ndarray) -> None:
    for report in range(len(bits)):
        _read(context, bits[report], values[report], symbols[report])


@kernel
def _read(context: Context, bits: np.ndarray, values: np.ndarray, symbols: np.ndarray) -> None:
    rank, places = values.shape
    units = context.start.shape[2]
    state, active = np.empty(2 * units, np.int32), np.empty(units, np.int16)
    odds = np.empty(SIZES + SECTORS + 1, np.int64)
    width, unread, position, taken = 1, len(bits), 0, 0
    for layer in range(rank):
        kind, anchor, changed, bucket = min(layer, 1), True, True, 0
        model.begin_layer(context, state, rank, layer)
        for place in range(places):
            width, unread = intervals.widen(width, unread)
            while taken < len(bits) - unread:
                position, taken = 2 * position + bits[taken], taken + 1
            if not position and not unread:
                return
            if changed:
                left = intervals.bits_left(width, unread)
                bucket = model.activate(context, state, rank - 1 - layer, left, active)
            symbols[layer, place, 2] = bucket
            logit = model.flag_logit(context, active, kind, place)
            room = intervals.share(width, model.probability(context, logit))
            width -= room
            changed = position >= width
            if changed:
                position -= width
                model.shape_odds(context, active, kind, place, anchor, SIZES - 1, odds)
                size, point = intervals.locate(odds, room, position, anchor)
                offset, width = intervals.span(odds, room, size, point, anchor)
                position -= offset
                sector = ANCHOR if anchor else point // DETAILS[size]
                values[layer, place] = FIRST_RING[size] if anchor else point_value(size, point)
                symbols[layer, place, 0], symbols[layer, place, 1] = size + 1, sector
                model.absorb(context, state, kind, place, size, sector)
                anchor = False
