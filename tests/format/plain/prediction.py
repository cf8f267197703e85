"""From a layer's state to its expected coefficients and its `local_start`."""

import numpy as np

from . import cells
from .integers import clamp, divide, nearest, power, root

NEAR = [
    [(1, 0, 0, 0)],
    [(0, 0, 0, 1), (0, 0, 0, -1)],
    [(0, 1, 0, 0), (0, -1, 0, 0), (0, 0, 1, 0), (0, 0, -1, 0)],
]


def size(n, u):
    return (np.float32(n + u).view(np.int32) - np.float32(u).view(np.int32)) >> 17


def turning(z):
    return [z.real // 8, abs(z.imag) // 4]


def magnitude(z):
    return root(power(z))


def totals(groups, layer):
    """For each place: Σ level, Σ sent and the pooled lag of its group."""

    def total(x):
        return np.bincount(groups, x * (layer.level != 0))[groups]

    level, lag = total(layer.level), layer.level * layer.lag
    return level, total(layer.sent), divide(total(lag.real) + 1j * total(lag.imag), level + 1)


class Predictor:
    def __init__(self, tables, sides, order):
        self.tables = tables
        self.groups = (0 * order, *divmod(order, sides[3]))  # the layer, the beam and the tap
        self.near = [cells.neighbours(sides, order, np.array(offsets)) for offsets in NEAR]

    def foresight(self, x):
        for name in ("first", "second", "last"):
            weight, bias = (self.tables[f"foresight.{name}.{part}"] for part in ("weight", "bias"))
            y = x @ weight.T + 128 * bias
            x = np.clip(y >> 10, 0, 2048)
        return y

    def __call__(self, layer, kind, delta, age, share):
        """`share` is the body's length // rank."""
        last, second, lag, live = layer.last, layer.second, layer.lag, layer.level != 0
        (_, all_sent, all_pooled), beam, tap = (totals(each, layer) for each in self.groups)
        latest = divide(
            1024 * last * second.conj(), magnitude(last) * magnitude(second) + delta**2 // 4
        )
        x = [
            size(layer.count, 1), size(age - 1 + layer.unsent, 1), size(delta, 16) - 256,
            size(layer.news, 64), size(layer.usual, 64), *turning(all_pooled), 128 * kind,
            size(share, 16), size(len(last), 64), size(all_sent, 4 * delta),
            size(np.arange(len(last)), 4) - 256,
        ]  # fmt: skip
        for level, sent, _ in (beam, tap):
            x += [size(level, 2 * delta), size(sent, delta)]
        for places, signs in self.near:
            level, sent = ((each[places] * abs(signs)).sum(1) for each in (layer.level, layer.sent))
            x += [size(level, delta), size(sent, delta // 4)]
        own = [
            size(magnitude(last), delta // 2), size(magnitude(second), delta // 2),
            size(magnitude(last - second), delta // 4), size(magnitude(layer.error), delta // 2),
            size(layer.level, delta // 2), size(layer.sent, delta // 4), size(layer.quiet, 1),
            *turning(lag), *turning(latest), *turning(beam[2]), *turning(tap[2]),
        ]  # fmt: skip
        x += [live * each for each in own]
        y = self.foresight(np.stack(np.broadcast_arrays(*x), 1).astype(np.int64))

        turned = [last * lag, second * lag, last * latest, last * beam[2], last * tap[2]]
        terms = np.array([last, second, layer.third, layer.error, *nearest(np.array(turned), 10)])
        expected = clamp(last + nearest((y[:, 16:25].T * terms).sum(0), 17), 32767)
        local_start = np.clip(self.tables["local_start"][kind] + (y[:, :16] >> 9), -32767, 32767)
        return live * expected, local_start
