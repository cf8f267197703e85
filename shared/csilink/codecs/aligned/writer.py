"""Quantise and code coefficients in one pass, weighing each one's error against its bits."""

import numpy as np

from csilink.codecs.aligned import context as model
from csilink.codecs.aligned import intervals, rings
from csilink.codecs.aligned.context import ANCHOR, LOGIT_BITS, Context
from csilink.codecs.aligned.rings import DETAILS, FIRST_RING, MAX_RING, SECTORS, SIZE_OF_RING, SIZES
from csilink.jit import kernel

# About what a coefficient costs in all, and the least that its size and phase do.
TYPICAL_BITS = 8.0
_LEAST_SHAPE_BITS = 1.0
_BITS_PER_LOGIT = 1 / (np.log(2) * (1 << LOGIT_BITS))


@kernel
def write(
    context: Context,
    targets: np.ndarray,
    steps: np.ndarray,
    prices: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
) -> float:
    """Code `targets`, (layer, place), in len(offsets) bits.

    Each layer has a step, and a price: the squared error that is worth one bit. Fills `values`
    with what the BS will read, in the targets' scale and phase, and `offsets` for
    `intervals.spell`. Returns the bits left over, less a guess at those that were lacking.
    """
    rank, places = targets.shape
    units = context.start.shape[2]
    state, active = np.empty(2 * units, np.int32), np.empty(units, np.int16)
    odds = np.empty(SIZES + SECTORS + 1, np.int64)
    values.fill(0)
    offsets.fill(0)
    width, unread, lacking, spare = 1, len(offsets), 0.0, len(offsets)
    for layer in range(rank):
        kind, anchor, changed = min(layer, 1), True, True
        price, step, phase = prices[layer], steps[layer], 1 + 0j
        model.begin_layer(context, state, rank, layer)
        # The zeros that end a report leave its number as it is, so they need no odds.
        end = places
        while layer == rank - 1 and end > 1 and _energy(targets[layer, end - 1]) < 3 * price:
            end -= 1
        for place in range(end):
            target = targets[layer, place]
            energy = _energy(target)
            width, unread = intervals.widen(width, unread)
            if width == 1:
                lacking += TYPICAL_BITS * (energy > 1.3 * TYPICAL_BITS * price)
                continue
            if changed:
                left = intervals.bits_left(width, unread)
                model.activate(context, state, rank - 1 - layer, left, active)
            logit = model.flag_logit(context, active, kind, place)
            room = intervals.share(width, model.probability(context, logit))
            width, changed = width - room, False
            worth = energy / price + logit * _BITS_PER_LOGIT
            if worth < _LEAST_SHAPE_BITS or 4 * energy < step * step:
                continue
            radius = np.sqrt(energy) / step
            sizes = min(SIZE_OF_RING[min(int(radius) + 1, MAX_RING)] + 2, SIZES - 1)
            model.shape_odds(context, active, kind, place, anchor, sizes, odds)
            if anchor:
                size, point = _choose_anchor(odds, room, radius), 0
                cost = _LEAST_SHAPE_BITS + max(1 - radius, 0.0) ** 2 * step * step / price
            else:
                turned = target * phase.conjugate()
                angle = np.arctan2(turned.imag, turned.real)
                size, point, cost = _choose(odds, room, radius, angle, step * step / price)
            offset, narrowed = intervals.span(odds, room, size, point, anchor)
            if cost >= worth or not narrowed:
                lacking += TYPICAL_BITS * (not unread and worth > TYPICAL_BITS)
                continue
            offsets[unread] += width + offset
            width, changed = narrowed, True
            spare = intervals.bits_left(width, unread)
            if anchor:
                phase = target / np.sqrt(energy)
                if abs(radius - FIRST_RING[size]) > 0.5 or size > 4:
                    # Large sizes lie far apart, so the step moves to meet the anchor's.
                    step *= (radius / FIRST_RING[size]) ** 0.85
            value = FIRST_RING[size] + 0j if anchor else rings.point_value(size, point)
            values[layer, place] = value * phase * step
            sector = ANCHOR if anchor else point // DETAILS[size]
            model.absorb(context, state, kind, place, size, sector)
            anchor = False
    return spare - lacking


@kernel
def _energy(value: np.complex64) -> np.float32:
    return value.real * value.real + value.imag * value.imag


@kernel
def _choose_anchor(odds: np.ndarray, room: int, radius: float) -> int:
    """The nearest size, or the next one down that there are bits for."""
    size = 0
    while size + 1 < SIZES and 2 * radius > FIRST_RING[size] + FIRST_RING[size + 1]:
        size += 1
    while size and not intervals.span(odds, room, size, 0, True)[1]:
        size -= 1
    return size


@kernel
def _choose(
    odds: np.ndarray, room: int, radius: float, angle: float, weight: float
) -> tuple[int, int, float]:
    """Of the four points around a value: the size and point of least cost, and that cost in bits.

    `weight` is the bits that a squared error of one step is worth.
    """
    best = 0, 0, np.inf
    inner = min(int(radius), MAX_RING)
    for ring in range(max(inner, 1), min(inner + 1, MAX_RING) + 1):
        exact, size = rings.turn_of_angle(ring, angle), SIZE_OF_RING[ring]
        below = int(np.floor(exact))
        for turn in range(below, below + 2):
            arc = (turn - exact) * (2 * np.pi / SECTORS) / ring
            cost = weight * ((radius - ring) ** 2 + radius * ring * arc**2 * (1 - arc**2 / 12))
            if cost < best[2]:
                point = rings.point_number(ring, turn % (SECTORS * ring))
                width = intervals.span(odds, room, size, point, False)[1]
                if width and cost + np.log2(room / width) < best[2]:
                    best = size, point, cost + np.log2(room / width)
    return best
