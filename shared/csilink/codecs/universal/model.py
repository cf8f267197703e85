"""The universal model, and its codec for one geometry."""

from collections.abc import Mapping, Sequence

import numpy as np

from csilink.bits import from_text, to_text
from csilink.channel.eigen import MAX_RANK
from csilink.codecs.base import Budget, Codec
from csilink.codecs.coding.coder import DEFAULT_LAYER_BITS, LEAST_LAYER_BITS
from csilink.codecs.coding.effort import QUICK, Search, best_reports
from csilink.codecs.columns import orthonormal
from csilink.codecs.learned import LearnedModel
from csilink.codecs.network import Network
from csilink.codecs.universal import patches
from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.check import check_tables
from csilink.errors import MalformedReportError
from csilink.formats.manifest import Manifest
from csilink.panel import Panel

MAX_BITS = 2048


class UniversalModel(LearnedModel):
    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        check_tables(self.tables)
        self._polisher = self.network("polisher.onnx", (patches.INPUTS,), (patches.OUTPUTS,))

    def bind(self, panel: Panel, subbands: int) -> Codec:
        return UniversalCodec(Binding(self.tables, panel, subbands), self._polisher)


class UniversalCodec(Codec):
    """A report is one number, which holds the pose and every layer, and fills its budget."""

    learned = True

    def __init__(self, binding: Binding, polisher: Network) -> None:
        self.binding, self._polisher = binding, polisher
        grid = binding.grid
        self.max_rank = min(MAX_RANK, grid.cells // grid.subbands)

    def budget(self, rank: int) -> Budget:
        least = self.binding.pose.bits + LEAST_LAYER_BITS * rank
        return Budget(least, DEFAULT_LAYER_BITS * rank, MAX_BITS)

    def report_length(self, padded: str, rank: int) -> int:
        return len(padded)

    def example(self, bits: int) -> str:
        return "01" * (bits // 2) + "0" * (bits % 2)

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        return to_text(best_reports(self, vectors, bits, QUICK, effort))

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        length, (least, _, most) = len(reports[0]), self.budget(rank)
        if not least <= length <= most:
            cause = f"{length} bits, where rank {rank} takes {least} to {most}"
            raise MalformedReportError(0, f"has the wrong length: {cause}")
        return self.read_bits(from_text(reports), rank)

    def write_bits(
        self, vectors: np.ndarray, length: int, search: Search
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.binding.search(vectors, length, search)

    def read_bits(self, bits: np.ndarray, rank: int) -> np.ndarray:
        bound = self.binding
        header, values, _ = bound.coder.read(bits, rank)
        polished = bound.patches.correct(values, self._polisher(bound.patches.gather(values)))
        grids = bound.coder.delays.to_grids(polished)
        return orthonormal(bound.pose.undo(grids, header, bound.grid.subbands))
