"""The universal model, and its codec for one geometry."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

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
# The first `STREAM_FILE` of a model whose streams were trained again.
FORMER_FILE = "former-stream.npz"
# Of a geometry's tables, those of its streams included.
_CELL_BYTES = 10_000


class Streams(NamedTuple):
    """What decides the meaning of a model's streams. `meaning` spells it out for the pairing ID."""

    tables: Mapping[str, np.ndarray]
    settled: int
    meaning: str


class UniversalModel(LearnedModel):
    """Without `STREAM_FILE`, which the pairing ID leaves out, a stream is single reports."""

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        if self.subbands and self.subbands > MAX_SUBBANDS:
            raise ModelError(f"It states {self.subbands} subbands, and can take {MAX_SUBBANDS}.")
        check_tables(self.tables)
        self.post_filter = self.network("polisher.onnx", (patches.INPUTS,), (patches.OUTPUTS,))
        self.streams = None
        if STREAM_FILE in contents:
            meaning = f"{manifest.files[STREAM_FILE]}, settled at {state.SETTLED}"
            self.streams = Streams(self._stream_tables(STREAM_FILE), state.SETTLED, meaning)

    @cached_property
    def former(self) -> Self:
        """The same model with the streams of format 2, whose count never settled."""
        former, file = copy.copy(self), self.former_file
        digest = self.manifest.files[file]
        former.streams = Streams(self._stream_tables(file), state.MOST_COUNTED, digest)
        return former

    @property
    def former_file(self) -> str:
        return FORMER_FILE if FORMER_FILE in self.contents else STREAM_FILE

    def bind(self, panel: Panel, subbands: int) -> Codec:
        return UniversalCodec(self, Binding(self.tables, panel, subbands))

    def _stream_tables(self, file: str) -> Mapping[str, np.ndarray]:
        check_stream(tables := unpack_tables(self.contents[file]))
        return tables


class UniversalCodec(ArrayCodec):
    learned = thread_safe = True

    def __init__(self, model: UniversalModel, binding: Binding) -> None:
        self._model, self.binding = model, binding
        self._single = SingleCoder(binding, model.post_filter)
        self.max_rank = min(MAX_RANK, binding.grid.ports)
        self.table_bytes = _CELL_BYTES * binding.grid.cells

    @cached_property
    def memory(self) -> Memory | None:
        if not self._model.streams:
            return None
        meaning = f"streams of {self.pairing_id} by {self._model.streams.meaning}"
        return Memory(pairing_id(meaning), state.blank(1, 1, self.binding.grid.cells)[0, 0])

    @property
    def former(self) -> Codec | None:
        return self.memory and self._model.former.codec_for(self.panel, self.subbands)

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
        assert self._model.streams
        return StreamCoder(self._single, self._model.streams.tables, self._model.streams.settled)
