"""Which codebooks a geometry has, and their names and ports."""

import numpy as np

from . import pairing
from .etype2 import ETypeII
from .fields import lg
from .panel import Panel
from .type1 import ModeB, TypeI

# (N₁, N₂) of TS 38.214 table 5.2.2.2.1-2, and those that Rel-19 adds.
REL15 = [(2, 1), (2, 2), (4, 1), (3, 2), (6, 1), (4, 2), (8, 1), (4, 3), (6, 2), (12, 1)]
REL15 += [(4, 4), (8, 2), (16, 1)]
REL19 = [(8, 3), (6, 4), (16, 2), (8, 4), (16, 4), (8, 8)]


class Beam:
    beams = coefficients = 0

    def __init__(self, panel, subbands):
        self.panel, self.subbands = panel, subbands

    def longest(self, rank):
        across, up = self.panel.grid()
        return lg(across * up) if rank == 1 else None

    def read(self, bits, rank):
        beam = self.panel.beam(*divmod(int(bits, 2), self.panel.grid()[1]))
        return np.tile(beam[:, None], (self.subbands, 1, 1)) / np.sqrt(self.panel.ports)


class Codebook:
    """A codebook by its name, in the panel's port order."""

    def __init__(self, family, inner, panel):
        self.inner, self.panel, self.subbands = inner, panel, inner.subbands
        self.name = f"{family}-{panel}" + f"-sb{self.subbands}" * (self.subbands != 13)
        self.pairing_id = pairing.of_codebook(self.name)
        self.periods = getattr(inner, "periods", 1)
        ports = np.arange(panel.ports).reshape(inner.panel)
        self.ports = (ports if inner.panel == panel else np.hstack(ports)).ravel()

    def read_periods(self, bits, rank):
        return self.inner.read_periods(bits, rank)[:, :, self.ports]

    def read(self, bits, rank):
        return self.inner.read(bits, rank)[:, self.ports]


def combinations(ports, total):
    """Those that the standard allows on so many ports."""
    return range(1, 1 + (2 if ports <= 4 else total - 2 if ports < 32 else total))


def codebooks(panel, subbands):
    if not 3 <= subbands <= 19:
        return []
    found, ports = {}, panel.ports
    dual = panel if panel.polarisations == 2 else Panel(2, panel.columns, panel.rows // 2)
    is_standard = dual.ports == ports and dual[1:] in REL15 + REL19
    is_binary = panel.columns > 1 and ports in (4, 8, 16, 32, 64)
    if panel.polarisations == 1 and (is_standard or is_binary):
        found["beam"] = Beam(panel, subbands)
        for c in combinations(ports, 8):
            found[f"adapted-etype2-c{c}"] = ETypeII(panel, subbands, c)
    if is_standard:
        found["type1"] = TypeI(dual, subbands)
        if dual[1:] in REL19:
            found["type1b"] = ModeB(dual, subbands)
        for c in combinations(ports, 8):
            found[f"etype2-c{c}"] = ETypeII(dual, subbands, c)
        for c in combinations(ports, 9):
            for periods in (2, 4, 8):
                found[f"doppler{periods}-c{c}"] = ETypeII(dual, subbands, c, periods)
    return [Codebook(family, inner, panel) for family, inner in found.items()]
