"""A panel and its beams."""

from typing import NamedTuple

import numpy as np


def turn(x):
    return np.exp(2j * np.pi * x)


class Panel(NamedTuple):
    polarisations: int
    columns: int
    rows: int

    @classmethod
    def named(cls, name):
        columns, rows = name.removesuffix("-dualpol").split("x")
        return cls(2 if name.endswith("-dualpol") else 1, int(columns), int(rows))

    def __str__(self):
        return f"{self.columns}x{self.rows}" + "-dualpol" * (self.polarisations - 1)

    @property
    def ports(self):
        return self.polarisations * self.columns * self.rows

    def grid(self, oversampling=4):
        """O₁N₁ and O₂N₂."""
        return tuple(n * oversampling if n > 1 else 1 for n in (self.columns, self.rows))

    def beam(self, m1, m2, oversampling=4):
        """Over the ports of one polarisation."""
        across, up = self.grid(oversampling)
        column, row = np.indices((self.columns, self.rows))
        return turn(m1 * column / across + m2 * row / up).ravel()
