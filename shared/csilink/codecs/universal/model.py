"""The universal model, and its codec for one geometry."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from csilink.bits import from_text, to_text
from csilink.channel.eigen import MAX_RANK
from csilink.channel.subbands import MAX_SUBBANDS
from csilink.codecs.base import Budget, Codec, pairing_id
from csilink.codecs.coding.coder import DEFAULT_LAYER_BITS, LEAST_LAYER_BITS
from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import Manifest, unpack_tables
from csilink.codecs.memory import Memory
from csilink.codecs.universal import patches
from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.check import check_stream, check_tables
from csilink.codecs.universal.single import SingleCoder
from csilink.codecs.universal.stream.memory import UniversalMemory
from csilink.errors import ModelError
from csilink.panel import Panel

MAX_BITS = 2048
STREAM_FILE = "stream.npz"
# Of a geometry's tables, those of its streams included.
_CELL_BYTES = 10_000


class UniversalModel(LearnedModel):
    """Without `STREAM_FILE`, which the pairing ID leaves out, a stream is single reports."""

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        if self.subbands and self.subbands > MAX_SUBBANDS:
            raise ModelError(f"It states {self.subbands} subbands, and can take {MAX_SUBBANDS}.")
        check_tables(self.tables)
        self.post_filter = self.network("polisher.onnx", (patches.INPUTS,), (patches.OUTPUTS,))
        self.stream_tables = None
        if STREAM_FILE in contents:
            self.stream_tables = unpack_tables(contents[STREAM_FILE])
            check_stream(self.stream_tables)

    def bind(self, panel: Panel, subbands: int) -> Codec:
        return UniversalCodec(self, Binding(self.tables, panel, subbands))


class UniversalCodec(Codec):
    learned = True

    def __init__(self, model: UniversalModel, binding: Binding) -> None:
        self._model, self.binding, self._single = (
            model,
            binding,
            SingleCoder(binding, model.post_filter),
        )
        self.max_rank = min(MAX_RANK, binding.grid.ports)
        self.table_bytes = _CELL_BYTES * binding.grid.cells

    @cached_property
    def memory(self) -> Memory | None:
        if self._model.stream_tables is None:
            return None
        meaning = f"streams of {self.pairing_id} by {self._model.manifest.files[STREAM_FILE]}"
        return UniversalMemory(self._single, self._model.stream_tables, pairing_id(meaning))

    def budget(self, rank: int) -> Budget:
        least = self.binding.pose.bits + LEAST_LAYER_BITS * rank
        return Budget(least, DEFAULT_LAYER_BITS * rank, MAX_BITS)

    def report_length(self, padded: str, rank: int) -> int:
        return len(padded)

    def example(self, bits: int) -> str:
        return ("01" * bits)[:bits]

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        return to_text(self._single.best(vectors, bits, effort))

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        self.check_length(len(reports[0]), rank)
        return self._single.read_bits(from_text(reports), rank)
