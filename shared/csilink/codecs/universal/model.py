"""The universal model, and its codec for one geometry."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from csilink.bits import Bits
from csilink.channel.eigen import MAX_RANK
from csilink.channel.subbands import MAX_SUBBANDS
from csilink.codecs.base import ArrayCodec, Budget, Codec, Coded, Memory, Past, pairing_id
from csilink.codecs.coding.coder import DEFAULT_LAYER_BITS, LEAST_LAYER_BITS
from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import Manifest, unpack_tables
from csilink.codecs.universal import patches
from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.check import check_stream, check_tables
from csilink.codecs.universal.single import SingleCoder
from csilink.codecs.universal.stream import state
from csilink.codecs.universal.stream.coder import StreamCoder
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


class UniversalCodec(ArrayCodec):
    learned = thread_safe = True

    def __init__(self, model: UniversalModel, binding: Binding) -> None:
        self._model, self.binding = model, binding
        self._single = SingleCoder(binding, model.post_filter)
        self.max_rank = min(MAX_RANK, binding.grid.ports)
        self.table_bytes = _CELL_BYTES * binding.grid.cells

    @cached_property
    def memory(self) -> Memory | None:
        if self._model.stream_tables is None:
            return None
        meaning = f"streams of {self.pairing_id} by {self._model.manifest.files[STREAM_FILE]}"
        return Memory(pairing_id(meaning), state.blank(1, 1, self.binding.grid.cells)[0, 0])

    def budget(self, rank: int) -> Budget:
        least = self.binding.pose.bits + LEAST_LAYER_BITS * rank
        return Budget(least, DEFAULT_LAYER_BITS * rank, MAX_BITS)

    def report_length(self, padded: str, rank: int) -> int:
        return len(padded)

    def write(
        self, vectors: np.ndarray, bits: int, effort: int, past: Past | None, decode: bool
    ) -> Coded:
        if past:
            return self._stream.write(vectors, bits, effort, past, decode)
        written = self._single.best(vectors, bits, effort)
        columns = self._single.read_bits(written, vectors.shape[1]) if decode else None
        return Coded(Bits.filling(written), columns)

    def read(self, bits: Bits, rank: int, past: Past | None) -> Coded:
        if past:
            return self._stream.read(bits.values, rank, past)
        self.check_length(bits.lengths[0], rank)
        return Coded(bits, self._single.read_bits(bits.values, rank))

    @cached_property
    def _stream(self) -> StreamCoder:
        assert self._model.stream_tables is not None
        return StreamCoder(self._single, self._model.stream_tables)
