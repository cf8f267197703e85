"""Type I single-panel (TS 38.214, 5.2.2.2.1 and 1a), searched exhaustively."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from csilink.bits import Bits, field_width, pack, refuse, unpack
from csilink.codecs.base import Budget
from csilink.codecs.codebooks.base import Codebook, standard_panel
from csilink.codecs.codebooks.type1_words import codewords
from csilink.panel import LARGE_SIDES, Panel
from csilink.poses.beams import OVERSAMPLING


class _TypeI(Codebook):
    """A report is the wideband fields, then i2 of the even subbands and of the odd ones."""

    def __init__(self, kind: str, panel: Panel, subbands: int) -> None:
        super().__init__(kind, panel, subbands)
        standard = standard_panel(panel)
        assert standard is not None
        self._sides = standard.columns, standard.rows
        # On Rel-19's panels, nothing else of the standard is as short.
        self.baseline = self._sides in LARGE_SIDES
        self.fallback, self.max_rank = not self.baseline, 4 if panel.ports >= 16 else 2
        self._sent_order = np.argsort(np.arange(subbands) % 2, kind="stable")

    @abstractmethod
    def _ranges(self, rank: int) -> tuple[list[int], list[int]]:
        """How many values each wideband field has, and each field of a subband."""

    @abstractmethod
    def _search(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The wideband fields (report, field), and the others (report, subband, field)."""

    @abstractmethod
    def _columns(self, wideband: np.ndarray, phases: np.ndarray, rank: int) -> np.ndarray: ...

    def budget(self, rank: int) -> Budget:
        return Budget(*[sum(self._layouts[rank][1])] * 3)

    def choose(self, vectors: np.ndarray, bits: int, effort: int) -> Bits:
        wideband, phases = self._search(vectors)
        fields = np.hstack([wideband, phases[:, self._sent_order].reshape(len(vectors), -1)])
        return Bits.filling(pack(fields, self._layouts[vectors.shape[1]][1]))

    def columns(self, bits: Bits, rank: int) -> np.ndarray:
        ranges, widths = self._layouts[rank]
        fields = unpack(bits.of_length(sum(widths)), widths)
        wideband, phases = fields[:, : len(ranges)], fields[:, len(ranges) :]
        refuse(
            wideband >= ranges,
            lambda row: f"has a reserved value among i1 = {wideband[row].tolist()}",
        )
        phases = phases.reshape(len(phases), self.subbands, -1)
        return self._columns(wideband, phases.take(self._sent_order.argsort(), axis=1), rank)

    @cached_property
    def _layouts(self) -> dict[int, tuple[np.ndarray, list[int]]]:
        """By rank, the ranges of the wideband fields and the widths of all."""
        ranges = {rank: self._ranges(rank) for rank in range(1, self.max_rank + 1)}
        return {
            rank: (np.array(wideband), list(map(field_width, wideband + each * self.subbands)))
            for rank, (wideband, each) in ranges.items()
        }


class TypeI(_TypeI):
    """Codebook mode 1, or Rel-19's mode A. The wideband fields are i1,1, i1,2 and i1,3."""

    thread_safe = True
    nested = False

    def __init__(self, panel: Panel, subbands: int) -> None:
        super().__init__("type1", panel, subbands)

    def _ranges(self, rank: int) -> tuple[list[int], list[int]]:
        words = codewords(self.panel, rank)
        return [*words.grid, len(words.patterns)], [words.patterns.shape[1]]

    def _search(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = codewords(self.panel, vectors.shape[1])
        best = words.gains(vectors).reshape(len(vectors), -1).argmax(axis=1)
        shifts, beams = np.divmod(best, len(words.beams))
        wideband = np.column_stack([*np.divmod(beams, words.grid[1]), shifts])
        return wideband, words.phases(vectors, beams, shifts)[..., None]

    def _columns(self, wideband: np.ndarray, phases: np.ndarray, rank: int) -> np.ndarray:
        words, (across, up, shifts) = codewords(self.panel, rank), wideband.T
        return words.columns(across * words.grid[1] + up, shifts, phases[..., 0])


class TypeIModeB(_TypeI):
    """Rel-19's mode B: each layer is a codeword of rank 1, on a beam of one rotation of the grid.

    The wideband fields are i1,1, as O2·q1 + q2, and each layer's i1,2. A subband has each one's i2.
    """

    thread_safe = True

    def __init__(self, panel: Panel, subbands: int) -> None:
        super().__init__("type1b", panel, subbands)
        columns, rows = self._sides
        # The grid's number of each i1,1 and i1,2, which is N1·N2 − 1 − (N1·n2 + n1).
        shape = columns, OVERSAMPLING, rows, OVERSAMPLING
        numbers = np.arange(np.prod(shape)).reshape(shape).transpose(1, 3, 2, 0)
        self._numbers = numbers.reshape(OVERSAMPLING**2, -1)[:, ::-1]

    def _ranges(self, rank: int) -> tuple[list[int], list[int]]:
        rotations, beams = self._numbers.shape
        return [rotations, *[beams] * rank], [4] * rank

    def _search(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words, (reports, rank, subbands, ports) = codewords(self.panel, 1), vectors.shape
        layers = vectors.reshape(-1, 1, subbands, ports)
        gains = words.gains(layers).reshape(reports, rank, -1)[..., self._numbers]
        rotations = gains.max(axis=3).sum(axis=1).argmax(axis=1)
        wideband = np.column_stack([rotations, gains[np.arange(reports), :, rotations].argmax(2)])
        phases = words.phases(layers, *self._beams(wideband))
        return wideband, phases.reshape(reports, rank, subbands).mT

    def _columns(self, wideband: np.ndarray, phases: np.ndarray, rank: int) -> np.ndarray:
        each = phases.mT.reshape(-1, self.subbands)
        layers = codewords(self.panel, 1).columns(*self._beams(wideband), each)
        return layers.reshape(len(wideband), rank, self.subbands, -1)

    def _beams(self, wideband: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The beam of every report's every layer, and the one i1,3 that rank 1 has."""
        beams = self._numbers[wideband[:, :1], wideband[:, 1:]].ravel()
        return beams, np.zeros_like(beams)
