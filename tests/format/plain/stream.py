"""One UE of a stream of `universal`. A complex integer is its parts, along the first axis."""

import numpy as np

from .coder import Body, coefficients

AGES = [176, 800, 8, 12, 6, 4, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
MODES = [(1, 0), (2, 1), (1, 7)]
STEPS = [(23 if index % 2 else 16) * 2 ** (index // 2) for index in range(20)]
NEAR = (
    [(1, 0, 0, 0)],
    [(0, 0, 0, 1), (0, 0, 0, -1)],
    [(0, 1, 0, 0), (0, -1, 0, 0), (0, 0, 1, 0), (0, 0, -1, 0)],
)


def root(n):
    return np.floor(np.sqrt(n)).astype(int)


def nearest(n, bits):
    return (n + 2 ** (bits - 1)) >> bits


def squared(z):
    return z[0] ** 2 + z[1] ** 2


def times(z, w):
    return np.array([z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]])


def conj(z):
    return np.array([z[0], -z[1]])


def size(n, unit):
    above, below = (np.array(each, np.float32).view(np.int32) for each in (n + unit, unit))
    return (above.astype(int) - below) >> 17


def turning(z):
    return z[0] >> 3, abs(z[1]) >> 2


def whole_points(values):
    return np.array([256 * values.real, 256 * values.imag]).astype(int)


class Layer:
    def __init__(self, places):
        self.count = self.unsent = self.news = self.usual = 0
        self.last, self.second, self.third, self.error, self.lag = np.zeros((5, 2, places), int)
        self.level, self.sent, self.quiet = np.zeros((3, places), int)

    def advance(self, values, expected, step):
        n, live = self.count + 1, (self.level != 0) | (values != 0)
        m, k, j = min(n, 4), min(n, 8), min(max(n - 1, 1), 4)
        error = nearest(whole_points(values) * step, 8).clip(-23000, 23000)
        last, before = (expected + error).clip(-23000, 23000), (m - 1) * self.level**2
        power = (before + squared(last)) // m
        lag = (before * self.lag + 1024 * times(last, conj(self.last))) // (m * power + 1)
        for name, new in {
            "error": error,
            "third": self.second,
            "second": self.last,
            "last": last,
            "lag": lag.clip(-1536, 1536),
            "level": root(power),
            "sent": root(((k - 1) * self.sent**2 + squared(error)) // k),
            "quiet": np.where(squared(error), 0, np.minimum(self.quiet + 1, 255)),
        }.items():
            setattr(self, name, np.where(live, new, getattr(self, name)))
        self.news = min(
            16384 * squared(error)[live].sum() // (squared(last)[live].sum() + 1), 23000
        )
        self.usual = ((j - 1) * self.usual + self.news) // j
        self.count, self.unsent = min(n, 255), 0

    def over(self, sets):
        """Σ level, Σ sent and `pooled`, over the set that each place is in, by its number."""
        parts = np.array([self.level, self.sent * (self.level != 0), *(self.level * self.lag)])
        sums = np.zeros((sets.max() + 1, 4), int)
        np.add.at(sums, sets, parts.T)
        level, sent, *lag = sums[sets].T
        return level, sent, np.array(lag) // (level + 1)


class Ue:
    """`kind` says what its last report was."""

    def __init__(self, codec, tables, layers):
        self.codec, self.tables, self.depth = codec, tables, layers
        self.near = [codec.neighbours(np.array(offsets)) for offsets in NEAR]
        self.reached = self.kind = self.age = None

    def read(self, bits, rank, step, restarts):
        """(layer, subband, port), or None if the report cannot be read."""
        body = Body(bits)
        self.age = 0 if restarts else body.field(AGES)
        if self.age and self.reached != step - self.age:
            self.kind = "unread"
            return None
        self.reached = step
        if restarts or body.field(MODES[self.restless] if self.age else (0, 1)):
            self.kind = "restart" if restarts else "fresh" if self.age else "stateless"
            pose, values = self.codec.read(body, rank)
            self.begin(pose, values)
            return self.codec.precoder(pose, self.codec.polish(values))
        self.kind = "predicted"
        change = body.field(self.tables["change_weights"], self.tables["change_embed"])
        foreseen = [self.predict(layer, len(bits) // rank) for layer in range(rank)]
        starts, expected = zip(*foreseen, strict=True)
        errors = coefficients(body, self.tables, rank, dither=True, local_starts=starts)
        self.index = min(max(self.index + change - 6, 0), 19)
        self.restless = max(self.restless - 1, 0)
        for layer in range(rank):
            self.layers[layer].advance(errors[layer], expected[layer], STEPS[self.index])
        for own in self.layers[rank:]:
            own.unsent = min(own.unsent + 1, 255)
        values = np.array([own.last[0] + 1j * own.last[1] for own in self.layers[:rank]])
        guessed = STEPS[self.index] * (self.codec.polish(errors) - errors) / 2
        return self.codec.precoder(self.pose, (values + guessed) / 2**14)

    def begin(self, pose, values):
        self.pose, self.index, self.restless = pose, 0, 2 if self.age else 1
        self.layers = [Layer(values.shape[1]) for _ in range(self.depth)]
        for layer, own in enumerate(values):
            if own.any():
                step = 14650 * 256 // root(squared(whole_points(own)).sum())
                self.layers[layer].advance(own, 0, step)
                if layer == 0:
                    self.index = max(sum(each <= step for each in STEPS) - 1, 0)

    def predict(self, layer, layer_bits):
        """A layer's `local_start` and `expected`."""
        own, step, places = self.layers[layer], STEPS[self.index], len(self.codec.order)
        beam, tap = map(own.over, np.divmod(self.codec.order, self.codec.sides[3]))
        _, sent, pooled = own.over(np.zeros(places, int))
        features = [
            size(own.count, 1), size(self.age - 1 + own.unsent, 1), size(step, 16) - 256,
            size(own.news, 64), size(own.usual, 64), *turning(pooled), 128 * min(layer, 1),
            size(layer_bits, 16), size(places, 64), size(sent, 4 * step),
            size(np.arange(places), 4) - 256,
        ]  # fmt: skip
        for level, sent, _ in (beam, tap):
            features += [size(level, 2 * step), size(sent, step)]
        for neighbours, signs in self.near:
            level, sent = (
                (each[neighbours] * abs(signs)).sum(axis=1) for each in (own.level, own.sent)
            )
            features += [size(level, step), size(sent, step // 4)]
        last, second, moved, error = (
            root(squared(z)) for z in (own.last, own.second, own.last - own.second, own.error)
        )
        latest = 1024 * times(own.last, conj(own.second)) // (last * second + step**2 // 4)
        past = [
            size(last, step // 2), size(second, step // 2), size(moved, step // 4),
            size(error, step // 2), size(own.level, step // 2), size(own.sent, step // 4),
            size(own.quiet, 1), *turning(own.lag), *turning(latest), *turning(beam[2]),
            *turning(tap[2]),
        ]  # fmt: skip
        y = np.array(np.broadcast_arrays(*features, *(np.array(past) * (own.level != 0))))
        for name in ("first", "second", "last"):
            weight, bias = (self.tables[f"foresight.{name}.{part}"] for part in ("weight", "bias"))
            y = weight @ (y if name == "first" else (y >> 10).clip(0, 2048)) + 128 * bias[:, None]
        start = (self.tables["local_start"][min(layer, 1)] + (y[:16].T >> 9)).clip(-32767, 32767)
        turns = (own.last, own.lag), (own.second, own.lag), (own.last, latest)
        turns += (own.last, beam[2]), (own.last, tap[2])
        terms = [own.last, own.second, own.third, own.error]
        terms += [nearest(times(*pair), 10) for pair in turns]
        expected = own.last + nearest((y[16:25, None] * np.array(terms)).sum(axis=0), 17)
        return start, expected.clip(-32767, 32767) * (own.level != 0)
