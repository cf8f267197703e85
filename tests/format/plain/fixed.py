"""The models of one geometry. They decode a body to (layer, subband, port)."""

import numpy as np

from .coder import Body, coefficients, lg, unit_columns
from .folders import beam, directions, panel_sides


def cells(bits, width):
    numbers = np.array([int(bits[at : at + width], 2) for at in range(0, len(bits), width)])
    return (2 * numbers + 1) / 2**width - 1


def dft(size):
    return np.exp(-2j * np.pi * np.outer(range(size), range(size)) / size) / np.sqrt(size)


class Paper:
    def __init__(self, folder):
        self.folder = folder

    def decode(self, bits, rank):
        (matrix,) = self.folder.run("decoder.onnx", [cells(bits[:36], 6)])
        matrix = np.roll(matrix, (-int(bits[36:40], 2), -int(bits[40:], 2)), axis=(0, 1))
        vectors = dft(len(matrix)) @ matrix @ dft(32).conj().T
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True))[None]


class Aligned:
    def __init__(self, folder):
        self.folder, self.parameters = folder, folder.manifest["parameters"]
        self.tables = folder.tables()
        self.places = len(self.tables["taps"])
        self.tables["local_start"] = np.zeros((2, self.places, 16), int)
        self.tables["local_heads"] = np.zeros((2, self.places, 2, 16), int)

    def decode(self, bits, rank):
        polarisations, columns, rows = panel_sides(self.folder.manifest["panel"])
        pose_bits = lg(polarisations * directions(columns, 4) * directions(rows, 4))
        number, swapped = divmod(int(bits[-pose_bits:], 2), polarisations)
        is_short = rank == 1 and len(bits) < self.parameters["coded_from"]
        values = self.short(bits[:-pose_bits]) if is_short else self.long(bits[:-pose_bits], rank)

        delay, taps, beams = (self.tables[name] for name in ("delay", "taps", "rows"))
        x = np.zeros((rank, *delay.shape[1:]), complex)
        for value, tap, b in zip(values.T, taps, beams, strict=True):
            x[:, :, b] += np.sqrt(len(delay)) * np.outer(value, delay[tap, :, b])
        halves = (x @ self.tables["spatial"].conj().T).reshape(rank, len(delay), polarisations, -1)
        halves = halves * beam(columns, rows, *divmod(number, directions(rows, 4)), 4)
        return unit_columns((halves[:, :, ::-1] if swapped else halves).reshape(x.shape))

    def short(self, bits):
        latent = np.zeros((1, max(self.parameters["latent_lengths"])))
        latent[0, : len(bits) // 2] = cells(bits, 2)
        values = np.zeros((1, self.places), complex)
        values[:, : self.parameters["coefficients"]] = self.folder.run("decoder.onnx", latent)
        return values

    def long(self, bits, rank):
        values = coefficients(Body(bits), self.tables, rank, dither=False)
        first = values[:, : self.parameters["coefficients"]]
        rooted = first / np.sqrt(np.where(first, abs(first), 1))
        energy = np.log1p((abs(values) ** 2).sum(axis=1, keepdims=True)) / 2 - 2
        first += self.folder.run(
            "polisher.onnx", np.c_[rooted.view(float), np.eye(rank, 4), energy]
        )
        return values
