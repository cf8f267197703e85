"""The entropy coder's context model: from the bits behind a header to coefficients."""

from bisect import bisect_right

import numpy as np

from .panel import turn

R = [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256, 257]
LEFT = [4, 6, 8, 10, 12, 15, 18, 22, 26, 31, 37, 44, 52, 62, 74, 88, 105, 125, 150, 180, 215, 260]
LEFT += [320, 400, 500, 640, 800]
ANCHOR = 6  # in place of a sector


def logit(total):
    return (total + 1024) >> 11


def probability(tables, logits):
    return tables["sigmoid"][np.minimum(np.maximum(logits, -160), 160) + 160]


def value(size, sector, detail, history, dither):
    if sector == ANCHOR:
        return R[size]
    ring = R[size]
    while detail >= ring:
        detail, ring = detail - ring, ring + 1
    delta = (history % 8 - 3.5) / 8 if dither else 0
    exact = ring * turn((sector + (detail + 0.5 + delta) / ring - 0.5) / 6)
    return np.round(256 * exact) / 256 if dither else exact


def tell(tables, local, k, place, size, sector):
    if "neighbours" not in tables:
        return
    signs = tables["signs"][place]
    told = tables["neighbour_embed"][:, k].copy()
    for sign, steps in ((1, sector), (-1, sector + 3)):
        told[signs == sign, 10:] = np.roll(told[signs == sign, 10:], steps, axis=1)
    np.add.at(local, tables["neighbours"][place], (tables["neighbour_gain"][size] * told) >> 4)


def symbol(interval, tables, kind, a, place, active, local):
    """The size, sector and detail at a place, or None for a zero."""
    near = tables["local_heads"][kind, place] @ np.minimum(np.maximum(local, 0), 2048)
    flag = logit(tables["flag_heads"][kind, place] @ active + near[0])
    if not interval.flag(probability(tables, flag)):
        return None
    heads = tables["place_heads"][kind, place] @ active
    larger = logit(heads[6] + near[1]) + logit(tables["size_heads"][kind, a] @ active)
    size = 0
    while size < 21 and interval.flag(probability(tables, larger[size])):
        size += 1
    if a:
        return size, ANCHOR, 0
    sector = interval.choose(probability(tables, logit(heads[:6]) + (local[10:] >> 4)))
    return size, sector, interval.choose([1] * sum(range(R[size], R[size + 1])))


def coefficients(interval, tables, rank, header=0, *, dither, local_starts=None):
    """By layer and place. `header` is the sum of the fields' `header_embed`.

    A predicted report has `local_starts`, one for each layer, and no anchors.
    """
    places, units = tables["flag_heads"].shape[1:]
    state, history, earlier = np.zeros(2 * units, np.int64), 0, []
    state[units:] += header
    found = np.zeros((rank, places), complex)
    for layer in range(rank):
        kind, a, active = min(layer, 1), int(local_starts is None), None
        state[:units] = state[units:] + tables["start"][rank - 1, layer]
        local = (tables["local_start"][kind] if a else local_starts[layer]).copy()
        for each in earlier:
            tell(tables, local, 2, *each)
        for place in range(places):
            interval.refill()
            if active is None:
                left = tables["bits_left"][
                    rank - 1 - layer, bisect_right(LEFT, interval.bits_left())
                ]
                active = np.clip(state[:units] + left, 0, 2048)
                active[0] = 256
            if not (read := symbol(interval, tables, kind, a, place, active, local[place])):
                continue
            size, sector, detail = read
            found[layer, place] = value(size, sector, detail, history, dither)
            history = (history + 1 + place + 7 * size + 61 * sector + 373 * detail) * 40503 % 65521
            state += (tables["gain"][size] * tables["embed"][kind, place, sector]) >> 4
            state += tables["size_embed"][kind, a, size]
            tell(tables, local, kind, place, size, sector)
            earlier.append((place, size, sector))
            a, active = 0, None
    return found
