"""The arithmetic decoder."""

from bisect import bisect_right
from itertools import accumulate


class Interval:
    def __init__(self, body):
        self.body, self.unread, self.width, self.x = body, len(body), 1, 0

    def refill(self):
        while self.unread > 0 and self.width < 2**43:
            self.width *= 2
            self.x = 2 * self.x + int(self.body[-self.unread])
            self.unread -= 1

    def bits_left(self):
        return self.unread + self.width.bit_length() - 1

    def flag(self, probability):
        lower = self.width - ((self.width * int(probability)) >> 15)
        if self.x < lower:
            self.width = lower
            return False
        self.x -= lower
        self.width -= lower
        return True

    def choose(self, weights):
        sums = list(accumulate(map(int, weights), initial=0))
        edges = [self.width * each // sums[-1] for each in sums]
        i = bisect_right(edges, self.x) - 1
        self.x -= edges[i]
        self.width = edges[i + 1] - edges[i]
        return i

    def field(self, weights):
        """A field of the header."""
        self.refill()
        return self.choose(weights)
