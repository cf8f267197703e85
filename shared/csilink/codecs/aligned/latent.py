"""The short form of a report: the first values of an autoencoder's latent, two bits each."""

import numpy as np

from csilink.bits import pack, unpack
from csilink.codecs.coding.delays import Delays, transform
from csilink.codecs.coding.effort import SearchPlan
from csilink.codecs.coding.gradient import first_target
from csilink.codecs.network import OnnxNetwork
from csilink.codecs.quantiser import dequantise, quantise
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import planar
from csilink.metrics import layer_sgcs

VALUE_BITS = 2


class LatentForm:
    """Takes and gives (report, 1, subband, beam). The networks know `count` coefficients."""

    def __init__(
        self, delays: Delays, encoder: OnnxNetwork, decoder: OnnxNetwork, count: int, values: int
    ) -> None:
        self._delays, self._encoder, self._decoder = delays, encoder, decoder
        self._count, self._values = count, values

    def encode(
        self, beams: np.ndarray, bits: int, search: SearchPlan
    ) -> tuple[np.ndarray, np.ndarray]:
        """The encoder's answer for each (report, candidate), greedily improved; if so, its SGCS."""
        shape, beams = beams.shape[:2], beams.reshape(-1, *beams.shape[2:])
        parts = leading_parts(self._delays, beams, self._count)
        cells = quantise(self._encoder(parts)[:, : bits // VALUE_BITS], VALUE_BITS)
        scores = np.zeros(len(cells))
        if search.moves:
            scores = layer_sgcs(beams, self._beams(cells))[:, 0]
            leaders = np.argsort(-scores.reshape(shape), kind="stable")[:, : search.finalists]
            for one in np.ravel(leaders + shape[1] * np.arange(shape[0])[:, None]):
                cells[one], scores[one] = self._improve(beams[one], cells[one], search.moves)
        return pack(cells, [VALUE_BITS] * cells.shape[1]).reshape(*shape, -1), scores.reshape(shape)

    def decode(self, bits: np.ndarray, rank: int) -> np.ndarray:
        return self._beams(unpack(bits, [VALUE_BITS] * (bits.shape[1] // VALUE_BITS)))

    def _beams(self, cells: np.ndarray) -> np.ndarray:
        latent = np.zeros((len(cells), self._values), np.float32)
        latent[:, : cells.shape[1]] = dequantise(cells, VALUE_BITS)
        return self._delays.to_subbands(self._decoder(latent).view(np.complex64)[:, None])

    def _improve(self, true: np.ndarray, cells: np.ndarray, moves: int) -> tuple[np.ndarray, float]:
        """Run the decoder on every move of one value by one cell, and take the best."""
        steps = np.eye(len(cells), dtype=np.int64)
        for _ in range(moves):
            moved = np.vstack([cells, cells + steps, cells - steps])
            moved = moved[((moved >= 0) & (moved < 1 << VALUE_BITS)).all(axis=1)]
            scores = layer_sgcs(true, self._beams(moved))[:, 0]
            cells = moved[scores.argmax()]
            if scores.argmax() == 0:
                break
        return cells, scores.max()


def leading_parts(delays: Delays, beams: np.ndarray, count: int) -> np.ndarray:
    """The encoder's input: the parts of the first coefficients, once beam 0 is real (EigJO)."""
    parts = np.empty((len(beams), 2 * count), np.float32)
    _leading_parts(delays, planar(beams.mT), parts)
    return parts


@kernel
def _leading_parts(delays: Delays, grids: np.ndarray, parts: np.ndarray) -> None:
    aligned, taps = np.empty_like(grids[0]), np.empty_like(grids[0])
    for report in range(len(grids)):
        first_target(grids[report], aligned)
        transform(delays.analysis, aligned, 0.0, taps)
        for index in range(parts.shape[1]):
            position, part = divmod(index, 2)
            parts[report, index] = taps[0, delays.beams[position], part, delays.taps[position]]
