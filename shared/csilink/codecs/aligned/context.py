"""The context model: the odds of each coefficient, given those before it.

All of it is integer arithmetic. If two machines rounded one probability differently, the rest of
the report would be noise.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.aligned.rings import SECTORS, SIZES
from csilink.jit import kernel

# Fixed-point scales, as powers of two.
STATE_BITS, EMBED_BITS, GAIN_BITS, HEAD_BITS, LOGIT_BITS, ODDS_BITS = 8, 5, 7, 7, 4, 15
CEILING = 8
MAX_LOGIT = 10
# The model hears how many bits are left as the number of these that they reach.
BITS_LEFT = np.array([
    4, 6, 8, 10, 12, 15, 18, 22, 26, 31, 37, 44, 52, 62, 74, 88, 105, 125, 150, 180, 215, 260,
    320, 400, 500, 640, 800,
])  # fmt: skip
ANCHOR = SECTORS


class Context(NamedTuple):
    """A state sums the embeddings of the coefficients so far; a head on its ReLU gives a logit.

    The state's first half serves the layer in hand, and its second half all later ones. `kind`
    is 0 for layer 0 and 1 for the others. All tables are int16.
    """

    start: np.ndarray  # (rank - 1, layer, unit)
    bits_left: np.ndarray  # (layers to come, bucket, unit)
    embed: np.ndarray  # (kind, place, sector or ANCHOR, 2 unit)
    gain: np.ndarray  # (size,)
    size_embed: np.ndarray  # (kind, is anchor, size, 2 unit)
    flag_heads: np.ndarray  # (kind, place, unit)
    place_heads: np.ndarray  # (kind, place, sector or last for the size, unit)
    size_heads: np.ndarray  # (kind, is anchor, size, unit)
    sigmoid: np.ndarray  # (logit,)


@kernel
def begin_layer(context: Context, state: np.ndarray, rank: int, layer: int) -> None:
    units = len(state) // 2
    if layer == 0:
        state.fill(0)
    for unit in range(units):
        state[unit] = state[units + unit] + context.start[rank - 1, layer, unit]


@kernel
def absorb(
    context: Context, state: np.ndarray, kind: int, place: int, size: int, sector: int
) -> None:
    gain, anchor = np.int32(context.gain[size]), int(sector == ANCHOR)
    for unit in range(len(state)):
        scaled = np.int32(gain * context.embed[kind, place, sector, unit])
        state[unit] += scaled >> (EMBED_BITS + GAIN_BITS - STATE_BITS)
        state[unit] += context.size_embed[kind, anchor, size, unit]


@kernel
def activate(
    context: Context, state: np.ndarray, to_come: int, bits_left: int, active: np.ndarray
) -> int:
    """The state's clipped ReLU, with unit 0 held at 1 for the biases. Returns the bucket."""
    bucket = 0
    while bucket < len(BITS_LEFT) and BITS_LEFT[bucket] <= bits_left:
        bucket += 1
    for unit in range(len(active)):
        total = np.int32(state[unit] + context.bits_left[to_come, bucket, unit])
        active[unit] = min(max(total, np.int32(0)), np.int32(CEILING << STATE_BITS))
    active[0] = 1 << STATE_BITS
    return bucket


@kernel
def flag_logit(context: Context, active: np.ndarray, kind: int, place: int) -> int:
    """The logit that a coefficient is not zero, in steps of 2**-LOGIT_BITS."""
    return _dot(context.flag_heads[kind, place], active)


@kernel
def shape_odds(
    context: Context,
    active: np.ndarray,
    kind: int,
    place: int,
    anchor: bool,
    sizes: int,
    odds: np.ndarray,
) -> None:
    """Fill `odds`: going on past each of the first `sizes` sizes, then the sectors' running sum."""
    shared = _dot(context.place_heads[kind, place, SECTORS], active)
    for size in range(sizes):
        logit = shared + _dot(context.size_heads[kind, int(anchor), size], active)
        odds[size] = probability(context, logit)
    odds[SIZES - 1] = odds[SIZES] = 0
    for sector in range(SECTORS):
        logit = _dot(context.place_heads[kind, place, sector], active)
        odds[SIZES + sector + 1] = odds[SIZES + sector] + probability(context, logit)


@kernel
def probability(context: Context, logit: int) -> int:
    """In steps of 2**-ODDS_BITS, and never 0 or 1."""
    reach = MAX_LOGIT << LOGIT_BITS
    return int(context.sigmoid[np.uint64(min(max(logit, -reach), reach) + reach)])


@kernel
def _dot(head: np.ndarray, active: np.ndarray) -> int:
    total = np.int32(0)
    for unit in range(len(active)):
        total = np.int32(total + np.int32(head[unit]) * np.int32(active[unit]))
    shift = STATE_BITS + HEAD_BITS - LOGIT_BITS
    return (int(total) + (1 << (shift - 1))) >> shift
