"""The floor beside every result: one oversampled wideband beam, and nothing else."""

import numpy as np

from csilink.bits import Bits, field_width, pack, refuse, unpack
from csilink.codecs.base import Budget
from csilink.codecs.codebooks.base import Codebook
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid


class OneBeam(Codebook):
    thread_safe = True
    max_rank, baseline = 1, True

    def __init__(self, panel: Panel, subbands: int) -> None:
        super().__init__("beam", panel, subbands)
        self._grid = BeamGrid(panel)
        self._bits = field_width(len(self._grid))

    def budget(self, rank: int) -> Budget:
        return Budget(self._bits, self._bits, self._bits)

    def choose(self, vectors: np.ndarray, bits: int, effort: int) -> Bits:
        return Bits.filling(pack(self._grid.power(vectors).argmax(axis=1)[:, None], [self._bits]))

    def columns(self, bits: Bits, rank: int) -> np.ndarray:
        beams = unpack(bits.of_length(self._bits), [self._bits])[:, 0]
        refuse(beams >= len(self._grid), lambda row: f"names beam {beams[row]}, which is reserved")
        columns = self._grid.beams[beams] * self.panel.ports**-0.5
        return columns[:, None, None].repeat(self.subbands, axis=2)
