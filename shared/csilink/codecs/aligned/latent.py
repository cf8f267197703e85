"""The short form of a report: the first values of an autoencoder's latent, two bits each."""

import numpy as np

from csilink.bits import pack, unpack
from csilink.channel.metrics import layer_sgcs
from csilink.codecs.aligned.basis import Basis
from csilink.codecs.network import Network
from csilink.codecs.quantiser import dequantise, quantise

VALUE_BITS = 2


class LatentForm:
    """Takes and gives (report, 1, subband, row). The networks know `count` coefficients."""

    def __init__(
        self, basis: Basis, encoder: Network, decoder: Network, count: int, values: int
    ) -> None:
        self._basis, self._encoder, self._decoder = basis, encoder, decoder
        self._count, self._values = count, values

    def encode(self, rows: np.ndarray, bits: int, rounds: int) -> np.ndarray:
        """uint8 (report, bit): the encoder's answer, after `rounds` of greedy improvement."""
        parts = self._basis.analyse(rows[:, 0], self._count).view(np.float32)
        cells = quantise(self._encoder(parts)[:, : bits // VALUE_BITS], VALUE_BITS)
        if rounds:
            for report in range(len(cells)):
                cells[report] = self._improve(rows[report, 0], cells[report], rounds)
        return pack(cells, [VALUE_BITS] * cells.shape[1])

    def decode(self, bits: np.ndarray, rank: int) -> np.ndarray:
        return self._rows(unpack(bits, [VALUE_BITS] * (bits.shape[1] // VALUE_BITS)))[:, None]

    def _rows(self, cells: np.ndarray) -> np.ndarray:
        latent = np.zeros((len(cells), self._values), np.float32)
        latent[:, : cells.shape[1]] = dequantise(cells, VALUE_BITS)
        return self._basis.synthesise(self._decoder(latent).view(np.complex64))

    def _improve(self, true: np.ndarray, cells: np.ndarray, rounds: int) -> np.ndarray:
        """Run the decoder on every move of one value by one cell, and take the best."""
        steps = np.eye(len(cells), dtype=np.int64)
        for _ in range(rounds):
            moved = np.vstack([cells, cells + steps, cells - steps])
            moved = moved[((moved >= 0) & (moved < 1 << VALUE_BITS)).all(axis=1)]
            best = layer_sgcs(true, self._rows(moved)).argmax()
            if best == 0:
                break
            cells = moved[best]
        return cells
