"""Type I, single-panel, mode 1 and Rel-19's modes A and B: TS 38.214 5.2.2.2.1 and 1a."""

import numpy as np

from .fields import Fields, lg
from .panel import Panel, turn


def second_beams(panel, rank):
    """(k₁, k₂) for each i1,3, in steps of O: tables 5.2.2.2.1-3 and 1a-3."""
    _, n1, n2 = panel
    if rank == 1:
        return [(0, 0)]
    if panel.ports > 32:
        return [(0, 0), (1, 0), (0, 1), (2, 0)] if rank == 2 else [(1, 0), (0, 1), (1, 1), (2, 0)]
    if n2 == 1:
        return [(k, 0) for k in range(min(n1, 4))]
    return [(0, 0), (1, 0), (0, 1), (1, 1) if n1 == n2 else (2, 0)]


class TypeI:
    beams = coefficients = 0

    def __init__(self, panel, subbands):
        """`panel` is of two polarisations."""
        self.panel, self.subbands = panel, subbands

    def widths(self, rank):
        """Of i1,1, i1,2, i1,3 and each i2."""
        across, up = self.panel.grid()
        if rank > 2 and self.panel.ports <= 32:
            return lg(across // 2), lg(up), 2, 1
        return lg(across), lg(up), lg(len(second_beams(self.panel, rank))), 2 if rank == 1 else 1

    def longest(self, rank):
        *wideband, each = self.widths(rank)
        return None if rank > 2 and self.panel.ports < 16 else sum(wideband) + each * self.subbands

    def read(self, bits, rank):
        panel, fields, (*wideband, each) = self.panel, Fields(bits), self.widths(rank)
        m1, m2, i13 = map(fields.take, wideband)
        i2 = np.zeros(self.subbands)
        for first in (0, 1):
            i2[first::2] = fields.several(len(i2[first::2]), each)
        if rank > 2 and self.panel.ports <= 32:
            half = Panel(2, panel.columns // 2, panel.rows).beam(m1, m2)
            pair = [np.concatenate([half, sign * turn(i13 / 8) * half]) for sign in (1, -1)]
        else:
            k1, k2 = second_beams(panel, rank)[i13]
            pair = [panel.beam(m1, m2), panel.beam(m1 + 4 * k1, m2 + 4 * k2)]
        upper = np.transpose((2 * pair)[:rank]) * np.ones((self.subbands, 1, 1))
        signs = [1, -1] if rank == 2 else [1, 1, -1, -1][:rank]
        lower = upper * signs * turn(i2 / 4)[:, None, None]
        return np.concatenate([upper, lower], 1) / np.sqrt(panel.ports)


class ModeB:
    def __init__(self, panel, subbands):
        self.panel, self.subbands = panel, subbands

    def longest(self, rank):
        return 4 + rank * (lg(self.panel.ports // 2) + 2 * self.subbands)

    def read(self, bits, rank):
        panel, fields = self.panel, Fields(bits)
        q1, q2 = divmod(fields.take(4), 4)
        beams = []
        for _ in range(rank):
            n2, n1 = divmod(panel.ports // 2 - 1 - fields.take(lg(panel.ports // 2)), panel.columns)
            beams.append(panel.beam(4 * n1 + q1, 4 * n2 + q2))
        precoder = np.zeros((self.subbands, panel.ports, rank), complex)
        for subband in [*range(0, self.subbands, 2), *range(1, self.subbands, 2)]:
            for layer, beam in enumerate(beams):
                precoder[subband, :, layer] = np.append(beam, turn(fields.take(2) / 4) * beam)
        return precoder / np.sqrt(panel.ports)
