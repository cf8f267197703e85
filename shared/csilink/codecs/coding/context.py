"""The context model: the probabilities of each coefficient, given all that came before it.

Two things are remembered. A *state* of some dozens of units sums an embedding of every
coefficient so far, and each position has 16 *local* channels that sum what its neighbours send it:

    logit = head[position] · ReLU(state + bits_left) + local_head[position] · ReLU(local[position])

All of it is integer arithmetic. If two machines rounded one probability differently, the rest of
the report would be noise.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding.intervals import Distribution
from csilink.codecs.coding.rings import ANCHOR, SECTORS, SIZES
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, load, spread, store, total

# Fixed-point scales, as powers of two. A gain times an embedding has GAINED_BITS.
STATE_BITS, GAINED_BITS, HEAD_BITS, LOGIT_BITS = 8, 12, 7, 4
CEILING = 8
MAX_LOGIT = 10
# The model hears how many bits are left as the number of these that they reach.
BITS_LEFT = np.array([
    4, 6, 8, 10, 12, 15, 18, 22, 26, 31, 37, 44, 52, 62, 74, 88, 105, 125, 150, 180, 215, 260,
    320, 400, 500, 640, 800,
])  # fmt: skip
_BUCKETS = np.searchsorted(BITS_LEFT, np.arange(BITS_LEFT[-1] + 1), side="right")
# The last local channels go straight into the logits of the sectors.
LOCAL_UNITS = LANES - SECTORS
# Layer 0 is of kind 0, and the others of kind 1. ONWARD is what a coefficient tells later layers.
KINDS = ONWARD = 2
FLAG, SIZE = range(2)


class Context(NamedTuple):
    """The tables of one geometry, which are int16 unless said. Units come in whole lanes.

    The state's first half serves the layer in hand, and its second half all later ones. A header
    is some symbols in front of the coefficients.
    """

    header_weights: np.ndarray  # int64 (field, value + 1): running sums
    header_embed: np.ndarray  # (field, value, unit)
    start: np.ndarray  # (rank - 1, layer, unit)
    bits_left: np.ndarray  # (layers to come, bucket, unit)
    embed: np.ndarray  # (kind, position, sector or ANCHOR, 2 unit)
    gain: np.ndarray  # (size,)
    size_embed: np.ndarray  # (kind, is anchor, size, 2 unit)
    flag_heads: np.ndarray  # (kind, position, unit)
    place_heads: np.ndarray  # (kind, position, sector or last for the size, unit)
    size_heads: np.ndarray  # (kind, is anchor, size, unit)
    neighbours: np.ndarray  # (position, offset): twice the position, plus 1 if its sign is turned
    neighbour_embed: np.ndarray  # (kind or ONWARD, sector, offset, channel)
    neighbour_gain: np.ndarray  # (size, channel)
    local_heads: np.ndarray  # (kind, position, FLAG or SIZE, channel)
    sigmoid: np.ndarray  # (logit,)
    dithers: np.ndarray  # float64, by the history modulo their number
    local_start: np.ndarray  # (kind or layer, position, channel)


class ContextMemory(NamedTuple):
    """What the model holds while it goes through a report, once for each path. All int32."""

    state: np.ndarray  # (path, 2 unit)
    active: np.ndarray  # (path, unit)
    local: np.ndarray  # (path, position, channel)


@kernel
def new_memory(context: Context, paths: int) -> ContextMemory:
    _, positions, units = context.flag_heads.shape
    return ContextMemory(
        np.empty((paths, 2 * units), np.int32),
        np.empty((paths, units), np.int32),
        np.empty((paths, positions, LANES), np.int32),
    )


@kernel
def starting_from(context: Context, local_starts: np.ndarray, report: int) -> Context:
    """The context with a report's own `local_start`, if reports have their own."""
    fields = context[:-1] + (local_starts[report] if len(local_starts) else context.local_start,)  # noqa: RUF005
    return Context(*fields)


@subroutine
def begin_report(context: Context, memory: ContextMemory, header: np.ndarray) -> None:
    """On path 0."""
    units = memory.active.shape[1]
    for unit in range(0, units, LANES):
        summed = spread(0)
        for field in range(len(header)):
            summed += load(context.header_embed, field, header[field], unit)
        store(summed, memory.state, 0, units + unit)


@subroutine
def begin_layer(context: Context, memory: ContextMemory, path: int, rank: int, layer: int) -> None:
    """After this, the earlier layers' coefficients must `add_to_neighbours` again, as ONWARD."""
    units = memory.active.shape[1]
    for unit in range(0, units, LANES):
        onward = load(memory.state, path, units + unit)
        store(onward + load(context.start, rank - 1, layer, unit), memory.state, path, unit)
    own = min(layer, len(context.local_start) - 1)
    for position in range(memory.local.shape[1]):
        store(load(context.local_start, own, position, 0), memory.local, path, position, 0)


@subroutine
def absorb(
    context: Context,
    memory: ContextMemory,
    path: int,
    kind: int,
    position: int,
    size: int,
    sector: int,
) -> None:
    """state += gain[size] · embed[position, sector] + size_embed[size]."""
    gain, anchor = context.gain[size], int(sector == ANCHOR)
    for unit in range(0, memory.state.shape[1], LANES):
        gained = (
            gain * load(context.embed, kind, position, sector, unit) >> GAINED_BITS - STATE_BITS
        )
        summed = gained + load(context.size_embed, kind, anchor, size, unit)
        store(load(memory.state, path, unit) + summed, memory.state, path, unit)
    add_to_neighbours(context, memory, path, kind, position, size, sector)


@subroutine
def add_to_neighbours(
    context: Context,
    memory: ContextMemory,
    path: int,
    kind: int,
    position: int,
    size: int,
    sector: int,
) -> None:
    """local[position + offset] += neighbour_gain[size] · neighbour_embed[sector, offset]."""
    gain = load(context.neighbour_gain, size, 0)
    same, opposite = sector % SECTORS, (sector + SECTORS // 2) % SECTORS
    for offset in range(context.neighbours.shape[1]):
        link = context.neighbours[np.uint64(position), np.uint64(offset)]
        term = load(context.neighbour_embed, kind, opposite if link & 1 else same, offset, 0)
        summed = load(memory.local, path, link >> 1, 0) + (gain * term >> GAINED_BITS - STATE_BITS)
        store(summed, memory.local, path, link >> 1, 0)


@subroutine
def activate(
    context: Context, memory: ContextMemory, path: int, to_come: int, bits_left: int
) -> int:
    """The state's clipped ReLU, with unit 0 held at 1 for the biases. Returns the bucket."""
    bucket = _BUCKETS[min(bits_left, len(_BUCKETS) - 1)]
    for unit in range(0, memory.active.shape[1], LANES):
        summed = load(memory.state, path, unit) + load(context.bits_left, to_come, bucket, unit)
        store(min(max(summed, 0), CEILING << STATE_BITS), memory.active, path, unit)
    memory.active[path, 0] = 1 << STATE_BITS
    return int(bucket)


@subroutine
def flag_probability(
    context: Context, memory: ContextMemory, path: int, kind: int, position: int
) -> int:
    """That a coefficient is not zero."""
    products = _local_products(context, memory, path, kind, position, FLAG)
    for unit in range(0, memory.active.shape[1], LANES):
        products += load(context.flag_heads, kind, position, unit) * load(memory.active, path, unit)
    return _probability(context, _logit(products))


@subroutine
def distribute(
    context: Context,
    memory: ContextMemory,
    path: int,
    kind: int,
    position: int,
    anchor: bool,
    sizes: int,
    into: Distribution,
) -> None:
    """The distribution of a coefficient that is not zero, for its first `sizes` sizes."""
    units = memory.active.shape[1]
    products = _local_products(context, memory, path, kind, position, SIZE)
    for unit in range(0, units, LANES):
        head = load(context.place_heads, kind, position, SECTORS, unit)
        products += head * load(memory.active, path, unit)
    shared = _logit(products)
    for size in range(min(sizes, SIZES - 1)):
        products = spread(0)
        for unit in range(0, units, LANES):
            head = load(context.size_heads, kind, int(anchor), size, unit)
            products += head * load(memory.active, path, unit)
        into.larger[size] = _probability(context, shared + _logit(products))
    for sector in range(0 if anchor else SECTORS):
        products = spread(0)
        for unit in range(0, units, LANES):
            head = load(context.place_heads, kind, position, sector, unit)
            products += head * load(memory.active, path, unit)
        local = memory.local[path, position, LOCAL_UNITS + sector] >> STATE_BITS - LOGIT_BITS
        weight = _probability(context, _logit(products) + local)
        into.sectors[sector + 1] = into.sectors[sector] + weight


@subroutine
def _local_products(
    context: Context, memory: ContextMemory, path: int, kind: int, position: int, head: int
) -> np.ndarray:
    active = min(max(load(memory.local, path, position, 0), 0), CEILING << STATE_BITS)
    return load(context.local_heads, kind, position, head, 0) * active


@subroutine
def _logit(products: np.ndarray) -> int:
    """A head's products with its units, summed and rounded to steps of 2**-LOGIT_BITS."""
    shift = STATE_BITS + HEAD_BITS - LOGIT_BITS
    return (int(total(products)) + (1 << (shift - 1))) >> shift


@subroutine
def _probability(context: Context, logit: int) -> int:
    """Never 0 or 1."""
    reach = MAX_LOGIT << LOGIT_BITS
    return int(context.sigmoid[np.uint64(min(max(logit, -reach), reach) + reach)])
