"""The entropy coder, and unit columns."""

import numpy as np

R = [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256]
D = [sum(range(first, after)) for first, after in zip(R, [*R[1:], 257], strict=True)]
LEFT = [
    4, 6, 8, 10, 12, 15, 18, 22, 26, 31, 37, 44, 52, 62, 74, 88, 105, 125, 150, 180, 215, 260, 320,
    400, 500, 640, 800,
]  # fmt: skip


def lg(count):
    return (count - 1).bit_length()


def logit(total):
    return (int(total) + 1024) >> 11


def probability(tables, value):
    return int(tables["sigmoid"][min(max(value, -160), 160) + 160])


class Body:
    """The interval, and the fields of the header so far."""

    def __init__(self, bits):
        self.bits, self.width, self.x, self.unread, self.heard = bits, 1, 0, len(bits), 0

    def refill(self):
        while self.unread and self.width < 2**43:
            self.width, self.x = 2 * self.width, 2 * self.x + int(self.bits[-self.unread])
            self.unread -= 1

    def flag(self, chance):
        lower = self.width - (self.width * chance >> 15)
        if self.x < lower:
            self.width = lower
            return False
        self.x, self.width = self.x - lower, self.width - lower
        return True

    def choose(self, weights):
        sums = np.cumsum([0, *weights])
        edge = self.width * sums // sums[-1]
        value = int(np.count_nonzero(edge <= self.x)) - 1
        self.x, self.width = self.x - int(edge[value]), int(edge[value + 1] - edge[value])
        return value

    def field(self, weights, embed=None):
        self.refill()
        value = self.choose(weights)
        if embed is not None:
            self.heard = self.heard + embed[value]
        return value


def point(size, sector, detail, history, dither):
    ring = R[size]
    if sector == 6:
        return ring
    while detail >= ring:
        detail, ring = detail - ring, ring + 1
    delta = (history % 8 - 3.5) / 8 if dither else 0
    value = ring * np.exp(2j * np.pi * (sector + (detail + 0.5 + delta) / ring - 0.5) / 6)
    return np.round(256 * value) / 256 if dither else value


def coefficients(body, tables, rank, dither, local_starts=None):
    """(layer, place), behind the header. With `local_starts` by layer there are no anchors."""
    _, places, units = tables["flag_heads"].shape
    values, sent, history = np.zeros((rank, places), complex), [], 0
    state = np.zeros(2 * units, int)
    state[units:] += body.heard
    for layer in range(rank):
        kind, a, changed = min(layer, 1), int(local_starts is None), True
        state[:units] = state[units:] + tables["start"][rank - 1, layer]
        local = (tables["local_start"][kind] if a else local_starts[layer]).copy()
        for earlier in sent:
            tell(tables, local, 2, *earlier)
        for place in range(places):
            body.refill()
            if changed:
                bucket = sum(left <= body.unread + body.width.bit_length() - 1 for left in LEFT)
                active = state[:units] + tables["bits_left"][rank - 1 - layer, bucket]
                active = active.clip(0, 2048)
                active[0] = 256
            near = tables["local_heads"][kind, place] @ np.minimum(local[place], 2048).clip(0)
            flag = logit(tables["flag_heads"][kind, place] @ active + near[0])
            if not (changed := body.flag(probability(tables, flag))):
                continue
            heads = tables["place_heads"][kind, place] @ active
            shared, size, sector, detail = logit(heads[6] + near[1]), 0, 6, 0
            larger = [shared + logit(total) for total in tables["size_heads"][kind, a] @ active]
            while size < 21 and body.flag(probability(tables, larger[size])):
                size += 1
            if not a:
                logits = [logit(heads[i]) + (local[place, 10 + i] >> 4) for i in range(6)]
                sector = body.choose([probability(tables, each) for each in logits])
                detail = body.choose([1] * D[size])
            values[layer, place] = point(size, sector, detail, history, dither)
            history = (history + 1 + place + 7 * size + 61 * sector + 373 * detail) * 40503 % 65521
            state += tables["gain"][size] * tables["embed"][kind, place, sector] >> 4
            state += tables["size_embed"][kind, a, size]
            tell(tables, local, kind, place, size, sector)
            sent.append((place, size, sector))
            a = 0
    return values


def tell(tables, local, k, place, size, sector):
    if "neighbours" not in tables:
        return
    neighbours, signs = (each[place] for each in tables["neighbours"])
    for sign, turn in ((1, sector % 6), (-1, (sector + 3) % 6)):
        told = tables["neighbour_embed"][signs == sign, k]
        told[:, 10:] = np.roll(told[:, 10:], turn, axis=1)
        local[neighbours[signs == sign]] += tables["neighbour_gain"][size] * told >> 4


def unit_columns(vectors):
    """(layer, subband, port)."""
    columns = np.zeros_like(vectors)
    for layer, subband in np.ndindex(vectors.shape[:2]):
        stronger = columns[:layer, subband]
        for vector in (vectors[layer, subband], *np.eye(vectors.shape[2])):
            overlaps = stronger.conj() @ vector
            left = vector - overlaps @ stronger
            if np.vdot(left, left).real > 1e-4 * np.vdot(overlaps, overlaps).real + 1e-12:
                columns[layer, subband] = left / np.linalg.norm(left)
                break
    return columns
