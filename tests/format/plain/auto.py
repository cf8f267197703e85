"""`auto`: a learned model or a codebook, report by report."""

from . import pairing
from .codebooks import codebooks
from .universal import Universal


class Auto:
    def __init__(self, model):
        self.model, self.panel, self.subbands = model, model.panel, model.subbands
        if isinstance(model, Universal):
            unbound = pairing.of_auto(pairing.of_folder(model.manifest))
            self.pairing_id = pairing.on_geometry(unbound, self.panel, self.subbands)
            left_out = ("doppler",)
        else:
            self.pairing_id = pairing.of_auto(model.pairing_id)
            left_out = ("doppler", "etype2") if self.panel.ports > 32 else ("doppler",)
        left_out += ("type1",) * (self.panel.ports > 32)
        every = codebooks(self.panel, self.subbands)
        self.codebooks = [each for each in every if not each.name.startswith(left_out)]

    def codebook(self, bits, rank):
        fitting = [c for c in self.codebooks if 0 < (c.inner.longest(rank) or 0) <= bits]
        return max(fitting, key=lambda c: (c.inner.beams, c.inner.coefficients, c.inner.longest(1)))

    def read(self, bits, rank):
        if bits[0] == "0":
            return self.model.read(bits[1:], rank)
        codebook = self.codebook(len(bits) - 1, rank)
        return codebook.read(bits[1 : 1 + codebook.inner.longest(rank)], rank)
