"""Read a header and coded coefficients from bits."""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding import context as model
from csilink.codecs.coding import intervals
from csilink.codecs.coding.context import ONWARD, Context, ContextMemory
from csilink.codecs.coding.intervals import Distribution
from csilink.codecs.coding.rings import SIZES, next_history, point_value
from csilink.kernels.jit import kernel, subroutine

# What the context model learns from, at each position: the size plus one (0 for a zero), the
# sector, and the bucket of bits left that was in force.
SYMBOL = np.dtype([("size", "i1"), ("sector", "i1"), ("bucket", "i1")])


class Parsed(NamedTuple):
    header: np.ndarray  # int64 (report, field)
    values: np.ndarray  # complex64 (report, layer, position), in steps of the quantiser
    symbols: np.ndarray  # SYMBOL (report, layer, position)


def read(context: Context, bits: np.ndarray, rank: int, local_start: np.ndarray) -> Parsed:
    """bits: uint8 (report, bit). If reports have their own `local_start`, they have no anchors."""
    shape = len(bits), rank, context.flag_heads.shape[1]
    header = np.zeros((len(bits), len(context.header_weights)), np.int64)
    parsed = Parsed(header, np.zeros(shape, np.complex64), np.zeros(shape, SYMBOL))
    _read_all(context, np.ascontiguousarray(bits), local_start, parsed)
    return parsed


@kernel
def read_headers(weights: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Only the first fields of each report, by their `Context.header_weights`."""
    headers = np.zeros((len(bits), len(weights)), np.int64)
    for report in range(len(bits)):
        _read_header(weights, bits[report], headers[report])
    return headers


@kernel
def _read_all(tables: Context, bits: np.ndarray, local_start: np.ndarray, out: Parsed) -> None:
    memory, distribution = model.new_memory(tables, 1), intervals.new_distribution()
    for report in range(len(bits)):
        context, anchored = model.starting_from(tables, local_start, report), not len(local_start)
        parsed = Parsed(out.header[report], out.values[report], out.symbols[report])
        _read(context, memory, distribution, bits[report], anchored, parsed)


@subroutine
def _read(
    context: Context,
    memory: ContextMemory,
    distribution: Distribution,
    bits: np.ndarray,
    anchored: bool,
    out: Parsed,
) -> None:
    """The report's number lies `code` units into the interval."""
    rank, positions = out.values.shape
    width, unread, code = _read_header(context.header_weights, bits, out.header)
    history = 0
    model.begin_report(context, memory, out.header)
    for layer in range(rank):
        kind, anchor, changed, bucket = min(layer, 1), anchored, True, 0
        model.begin_layer(context, memory, 0, rank, layer)
        for earlier in range(layer):
            for position in range(positions):
                old = out.symbols[earlier, position]
                size, sector = old["size"] - 1, old["sector"] + 0
                if size >= 0:
                    model.add_to_neighbours(context, memory, 0, ONWARD, position, size, sector)
        for position in range(positions):
            width, unread, code = _take_bits(bits, width, unread, code)
            if not code and not unread:
                return
            if changed:
                left = intervals.bits_left(width, unread)
                bucket = model.activate(context, memory, 0, rank - 1 - layer, left)
            symbol = out.symbols[layer, position]
            symbol["bucket"] = bucket
            sent = intervals.share(
                width, model.flag_probability(context, memory, 0, kind, position)
            )
            width -= sent
            changed = code >= width
            if changed:
                code -= width
                model.distribute(context, memory, 0, kind, position, anchor, SIZES, distribution)
                size, sector, detail = intervals.locate(distribution, sent, code, anchor)
                offset, width = intervals.span(distribution, sent, size, sector, detail)
                code -= offset
                dither = context.dithers[history % len(context.dithers)]
                out.values[layer, position] = point_value(size, sector, detail, dither)
                history = next_history(history, position, size, sector, detail)
                symbol["size"], symbol["sector"] = size + 1, sector
                model.absorb(context, memory, 0, kind, position, size, sector)
                anchor = False


@subroutine
def _read_header(weights: np.ndarray, bits: np.ndarray, header: np.ndarray) -> tuple[int, int, int]:
    width, unread, code = 1, len(bits), 0
    for field in range(len(header)):
        width, unread, code = _take_bits(bits, width, unread, code)
        sums, value = weights[field], 0
        weight = intervals.part_at(width, code, sums[-1])
        while sums[value + 1] <= weight:
            value += 1
        offset, width = intervals.split(width, sums[value], sums[value + 1], sums[-1])
        header[field], code = value, code - offset
    return width, unread, code


@subroutine
def _take_bits(bits: np.ndarray, width: int, unread: int, code: int) -> tuple[int, int, int]:
    width, still_unread = intervals.renormalise(width, unread)
    for index in range(len(bits) - unread, len(bits) - still_unread):
        code = 2 * code + bits[index]
    return width, still_unread, code
