"""The beam-aligned models."""

import numpy as np

from . import coder, folder, pairing
from .columns import unit_columns
from .fields import Fields, lg
from .interval import Interval
from .panel import Panel
from .paper import latents


class Aligned:
    def __init__(self, path, manifest):
        self.panel, self.subbands = Panel.named(manifest["panel"]), manifest["subbands"]
        self.pairing_id, self.parameters = pairing.of_folder(manifest), manifest["parameters"]
        self.decoder = folder.network(path / "decoder.onnx")
        self.polisher = folder.network(path / "polisher.onnx")
        self.tables = folder.tables(path / "tables.npz")
        places = len(self.tables["taps"])
        self.tables["local_start"] = np.zeros((2, places, 16), np.int64)
        self.tables["local_heads"] = np.zeros((2, places, 2, 16), np.int64)

    def short(self, fields, budget):
        lengths = self.parameters["latent_lengths"]
        count = max(n for n in lengths if 2 * n <= budget)
        first = self.decoder([np.pad(latents(fields, count, 2), (0, max(lengths) - count))])
        return np.pad(first, [(0, 0), (0, len(self.tables["taps"]) - first.shape[1])])

    def long(self, body, rank):
        c = coder.coefficients(Interval(body), self.tables, rank, dither=False)
        first = c[:, : self.parameters["coefficients"]]
        squeezed = first / np.sqrt(np.where(first, abs(first), 1))
        energy = np.log1p((abs(c) ** 2).sum(1, keepdims=True)) / 2 - 2
        first += self.polisher(np.hstack([folder.parts(squeezed), np.eye(4)[:rank], energy]))
        return c

    def read(self, bits, rank):
        panel, tables = self.panel, self.tables
        across, up = panel.grid()
        width = lg(panel.polarisations * across * up)
        if rank == 1 and len(bits) < self.parameters["coded_from"]:
            fields = Fields(bits)
            c, pose = self.short(fields, len(bits) - width), fields.take(width)
        else:
            c, pose = self.long(bits[:-width], rank), int(bits[-width:], 2)
        number, swapped = divmod(pose, panel.polarisations)

        laid = np.zeros((rank, self.subbands, panel.ports), complex)
        laid[:, tables["taps"], tables["rows"]] = c
        x = np.sqrt(self.subbands) * np.einsum("tkb,ltb->lkb", tables["delay"], laid)
        v = (x @ tables["spatial"].conj().T).reshape(rank, self.subbands, panel.polarisations, -1)
        v = np.roll(v * panel.beam(*divmod(number, up)), swapped, axis=2)
        return unit_columns(v.reshape(x.shape))
