"""What the BS remembers of one UE in a stream of `universal`."""

import numpy as np

from .integers import clamp, divide, nearest, power, root

STEP_SIZES = [(23 if index % 2 else 16) * 2 ** (index // 2) for index in range(20)]


class Layer:
    def __init__(self, places):
        self.count = self.unsent = self.news = self.usual = 0
        self.last, self.second, self.third, self.error, self.lag = np.zeros((5, places), complex)
        self.level, self.sent, self.quiet = np.zeros((3, places))

    def advance(self, c, expected, delta, settled=16):
        n = self.count + 1
        m, k, j = min(n, 4), min(n, 8), min(max(n - 1, 1), 4)
        error = clamp(nearest(256 * c * delta, 8), 23000)
        last = clamp(expected + error, 23000)
        before = (m - 1) * self.level**2
        mean = (before + power(last)) // m
        lag = divide(before * self.lag + 1024 * last * self.last.conj(), m * mean + 1)
        changes = {
            "error": error,
            "third": self.second,
            "second": self.last,
            "last": last,
            "lag": clamp(lag, 1536),
            "level": root(mean),
            "sent": root(((k - 1) * self.sent**2 + power(error)) // k),
            "quiet": np.where(error == 0, np.minimum(self.quiet + 1, 255), 0),
        }
        live = (self.level != 0) | (c != 0)
        for name, new in changes.items():
            setattr(self, name, np.where(live, new, getattr(self, name)))
        errors, energy = int(power(error[live]).sum()), int(power(last[live]).sum())
        self.news = min(16384 * errors // (energy + 1), 23000)
        self.usual = ((j - 1) * self.usual + self.news) // j
        self.count, self.unsent = min(n, settled), 0


class State:
    def __init__(self, step, pose, coefficients, layers, restless):
        """Begin, with a report's unpolished coefficients."""
        self.step, self.pose, self.restless, self.index = step, pose, restless, 0
        self.layers = [Layer(coefficients.shape[1]) for _ in range(layers)]
        for number, c in enumerate(coefficients):
            if c.any():
                delta = 14650 * 256 // int(root(power(256 * c).sum()))
                self.layers[number].advance(c, 0, delta)
                if number == 0:
                    self.index = sum(size <= delta for size in STEP_SIZES[1:])

    @property
    def delta(self):
        return STEP_SIZES[self.index]

    def advance(self, step, change, errors, expected, settled):
        self.step, self.restless = step, max(self.restless - 1, 0)
        self.index = min(max(self.index + change - 6, 0), 19)
        for number, layer in enumerate(self.layers):
            if number < len(errors):
                layer.advance(errors[number], expected[number], self.delta, settled)
            else:
                layer.unsent = min(layer.unsent + 1, 255)
