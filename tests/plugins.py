"""A user's own model, for any geometry."""

import numpy as np

from csilink.bits import from_text, pack, to_text, unpack
from csilink.codecs.base import Budget, Codec, Model, pairing_id

PORT_BITS = 8


class PortsCodec(Codec):
    """The strongest port of each layer, then zeros up to the budget."""

    max_rank = 2

    def budget(self, rank):
        return Budget(PORT_BITS * rank, 12 * rank, 2048)

    def report_length(self, padded, rank):
        return len(padded)

    def encode(self, vectors, bits, effort):
        ports = abs(vectors).sum(axis=2).argmax(axis=2)
        texts = to_text(pack(ports, [PORT_BITS] * vectors.shape[1]))
        return [text.ljust(bits, "0") for text in texts]

    def decode(self, reports, rank):
        bits = from_text([report.ljust(PORT_BITS * rank, "0") for report in reports])
        ports = unpack(bits, [PORT_BITS] * rank) % self.panel.ports
        columns = np.eye(self.panel.ports, dtype=np.complex64)[ports]
        return columns[:, :, None].repeat(self.subbands, axis=2)


class Ports(Model):
    name, pairing_id, learned = "ports", pairing_id("ports, format 1"), True

    def __init__(self):
        self.bound = []

    def bind(self, panel, subbands):
        self.bound.append((panel, subbands))
        return PortsCodec()
