"""Read a header and coded coefficients from bits."""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding import context as model
from csilink.codecs.coding import intervals
from csilink.codecs.coding.context import ONWARD, Context, Memory
from csilink.codecs.coding.intervals import Distribution
from csilink.codecs.coding.rings import SIZES, next_history, point_value
from csilink.kernels.jit import kernel, subroutine

# What the context model learns from, at each place: the size plus one (0 for a zero), the sector,
# and the bucket of bits left that was in force.
SYMBOL = np.dtype([("size", "i1"), ("sector", "i1"), ("bucket", "i1")])


class Reading(NamedTuple):
    header: np.ndarray  # int64 (report, field)
    values: np.ndarray  # complex64 (report, layer, place), in steps of the quantiser
    symbols: np.ndarray  # SYMBOL (report, layer, place)


def read(context: Context, bits: np.ndarray, rank: int, local_start: np.ndarray) -> Reading:
    """bits: uint8 (report, bit). If reports have their own `local_start`, they have no anchors."""
    shape = len(bits), rank, context.flag_heads.shape[1]
    header = np.zeros((len(bits), len(context.header_weights)), np.int64)
    reading = Reading(header, np.zeros(shape, np.complex64), np.zeros(shape, SYMBOL))
    _read_all(context, np.ascontiguousarray(bits), local_start, reading)
    return reading


@kernel
def read_headers(weights: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Only the first fields of each report, by their `Context.header_weights`."""
    headers = np.zeros((len(bits), len(weights)), np.int64)
    for report in range(len(bits)):
        _read_header(weights, bits[report], headers[report])
    return headers


@kernel
def _read_all(tables: Context, bits: np.ndarray, local_start: np.ndarray, out: Reading) -> None:
    memory, distribution = model.new_memory(tables, 1), intervals.new_distribution()
    for report in range(len(bits)):
        context, anchored = model.starting_from(tables, local_start, report), not len(local_start)
        reading = Reading(out.header[report], out.values[report], out.symbols[report])
        _read(context, memory, distribution, bits[report], anchored, reading)


@subroutine
def _read(
    context: Context,
    memory: Memory,
    distribution: Distribution,
    bits: np.ndarray,
    anchored: bool,
    out: Reading,
) -> None:
    """The report's number lies `position` units into the interval."""
    rank, places = out.values.shape
    width, unread, position = _read_header(context.header_weights, bits, out.header)
    history = 0
    model.begin_report(context, memory, out.header)
    for layer in range(rank):
        kind, anchor, changed, bucket = min(layer, 1), anchored, True, 0
        model.begin_layer(context, memory, 0, rank, layer)
        for earlier in range(layer):
            for place in range(places):
                old = out.symbols[earlier, place]
                size, sector = old["size"] - 1, old["sector"] + 0
                if size >= 0:
                    model.tell_neighbours(context, memory, 0, ONWARD, place, size, sector)
        for place in range(places):
            width, unread, position = _take_bits(bits, width, unread, position)
            if not position and not unread:
                return
            if changed:
                left = intervals.bits_left(width, unread)
                bucket = model.activate(context, memory, 0, rank - 1 - layer, left)
            symbol = out.symbols[layer, place]
            symbol["bucket"] = bucket
            sent = intervals.share(width, model.flag_probability(context, memory, 0, kind, place))
            width -= sent
            changed = position >= width
            if changed:
                position -= width
                model.distribute(context, memory, 0, kind, place, anchor, SIZES, distribution)
                size, sector, detail = intervals.locate(distribution, sent, position, anchor)
                offset, width = intervals.span(distribution, sent, size, sector, detail)
                position -= offset
                dither = context.dithers[history % len(context.dithers)]
                out.values[layer, place] = point_value(size, sector, detail, dither)
                history = next_history(history, place, size, sector, detail)
                symbol["size"], symbol["sector"] = size + 1, sector
                model.absorb(context, memory, 0, kind, place, size, sector)
                anchor = False


@subroutine
def _read_header(weights: np.ndarray, bits: np.ndarray, header: np.ndarray) -> tuple[int, int, int]:
    width, unread, position = 1, len(bits), 0
    for field in range(len(header)):
        width, unread, position = _take_bits(bits, width, unread, position)
        sums, value = weights[field], 0
        weight = intervals.part_at(width, position, sums[-1])
        while sums[value + 1] <= weight:
            value += 1
        offset, width = intervals.split(width, sums[value], sums[value + 1], sums[-1])
        header[field], position = value, position - offset
    return width, unread, position


@subroutine
def _take_bits(bits: np.ndarray, width: int, unread: int, position: int) -> tuple[int, int, int]:
    width, still_unread = intervals.renormalise(width, unread)
    for index in range(len(bits) - unread, len(bits) - still_unread):
        position = 2 * position + bits[index]
    return width, still_unread, position
