"""eType II, adapted or not, and its Doppler form: TS 38.214 5.2.2.2.5 and 5.2.2.2.10."""

from math import ceil, comb

import numpy as np

from .fields import Fields, lg
from .panel import turn

# By paramCombination: L; 1 / p at ranks 1 and 2, and at ranks 3 and 4; and 4β.
REL16 = [
    (2, 4, 8, 1), (2, 4, 8, 2), (4, 4, 8, 1), (4, 4, 8, 2),
    (4, 4, 4, 3), (4, 2, 4, 2), (6, 4, None, 2), (6, 4, None, 3),
]  # fmt: skip
REL18 = [
    (2, 8, 16, 1), (2, 4, 8, 2), (4, 4, 8, 1), (4, 4, 4, 1), (4, 4, 4, 2),
    (4, 4, 4, 3), (4, 2, 4, 2), (6, 4, None, 2), (6, 4, None, 3),
]  # fmt: skip


def subset(number, n, count):
    """The rising x[i] under n with Σ C(n − 1 − x[i], count − i) = number."""
    found = []
    for x in range(n):
        if len(found) < count and number >= (term := comb(n - 1 - x, count - len(found))):
            found.append(x)
            number -= term
    return found


class ETypeII:
    def __init__(self, panel, subbands, combination, periods=1):
        """On a `panel` of one polarisation it is the adapted codebook."""
        self.panel, self.subbands, self.periods = panel, subbands, periods
        self.bins = min(periods, 2)
        self.beams, *self.divisors, beta = (REL18 if periods > 1 else REL16)[combination - 1]
        self.rows = panel.polarisations * self.beams
        self.k0 = ceil(beta / 4 * self.places(1))
        self.coefficients = self.k0 / panel.polarisations

    def taps(self, rank):
        return ceil(self.subbands / self.divisors[rank > 2])

    def places(self, rank):
        return self.bins * self.taps(rank) * self.rows

    def widths(self, rank, k):
        """Of i1,1 and i1,2; and of each layer's i1,8, i2,3, i1,6 and i1,10."""
        elements = self.panel.columns * self.panel.rows
        across, up = self.panel.grid()
        return [lg(across * up // elements), lg(comb(elements, self.beams))], [
            lg(k if rank == 1 else self.rows * self.bins),
            4 * (self.panel.polarisations - 1),
            lg(comb(self.subbands - 1, self.taps(rank) - 1)),
            lg(max(self.periods - 1, 1)),
        ]

    def length(self, rank, k):
        shared, own = self.widths(rank, k)
        layers = rank * (sum(own) + self.places(rank))
        return lg(min(rank, 2) * self.k0) + sum(shared) + layers + 7 * (k - rank)

    def longest(self, rank):
        if rank > 2 and (self.divisors[1] is None or rank > 2 * self.k0):
            return None
        return self.length(rank, min(min(rank, 2) * self.k0, rank * self.places(rank)))

    def priorities(self, taps):
        """Every (layer, bin, tap's index, row), in the order of the three lists."""

        def key(place):
            layer, tau, f, row = place
            n = taps[layer][f]
            return tau, f if self.bins > 1 else min(2 * n, 2 * (self.subbands - n) - 1), row, layer

        return sorted(np.ndindex(len(taps), self.bins, len(taps[0]), self.rows), key=key)

    def lists(self, fields, rank, k):
        """The values that the amplitudes and phases give, and the bitmaps' bits."""
        early, amplitudes, phases, bitmap = max(0, ceil(k / 2) - rank), [], [], []
        groups = (early, rank * self.places(rank) - k // 2), (k - rank - early, k // 2)
        for count, flags in groups:
            amplitudes += fields.several(count, 3)
            phases += fields.several(count, 4)
            bitmap += fields.several(flags, 1)
        return 2 ** ((np.array(amplitudes) - 7) / 2) * turn(np.array(phases) / 16), bitmap

    def basis(self, i11, i12):
        """By row and port."""
        panel = self.panel
        q1, q2 = divmod(i11, 4 if panel.rows > 1 else 1)
        chosen = subset(i12, panel.columns * panel.rows, self.beams)
        beams = [
            panel.beam(4 * (n % panel.columns) + q1, 4 * (n // panel.columns) + q2) for n in chosen
        ]
        return np.kron(np.eye(panel.polarisations), beams)

    def read_periods(self, bits, rank):
        fields, m = Fields(bits), self.taps(rank)
        k = fields.take(lg(min(rank, 2) * self.k0)) + 1
        shared, own = self.widths(rank, k)
        basis = self.basis(*map(fields.take, shared))
        i18, i23, i16, i110 = [fields.several(rank, width) for width in own]
        taps = [[0] + [1 + x for x in subset(each, self.subbands - 1, m - 1)] for each in i16]
        values, bitmap = self.lists(fields, rank, k)
        present = [place for place, bit in zip(self.priorities(taps), bitmap, strict=True) if bit]

        if rank == 1:
            strongest = [[place for place in present if place[2] == 0][i18[0]]]
        else:
            strongest = [(n, i // self.rows, 0, i % self.rows) for n, i in enumerate(i18)]
        c = np.zeros((rank, self.bins, m, self.rows), complex)
        for place, value in zip([p for p in present if p not in strongest], values, strict=True):
            c[place] = value
        for layer, tau, f, row in strongest:
            c[layer, tau, f, row] = 1
            weaker = np.arange(self.rows) // self.beams != row // self.beams
            c[layer, :, :, weaker] *= 2 ** ((i23[layer] - 15) / 4)

        y = turn(np.multiply.outer(taps, np.arange(self.subbands)) / self.subbands)
        bins = [[0, each + 1][: self.bins] for each in i110]
        z = turn(np.multiply.outer(bins, np.arange(self.periods)) / self.periods)
        w = basis.T @ np.einsum("lqfi,lft,lqs->stil", c, y, z)
        w[:, :, 0] += np.linalg.norm(w, axis=2) < 1e-6  # where the terms cancel
        return w / np.linalg.norm(w, axis=2, keepdims=True)

    def read(self, bits, rank):
        return self.read_periods(bits, rank)[0]
