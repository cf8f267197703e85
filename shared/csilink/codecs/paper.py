"""The paper's link (Liu, Ma and Tafazolli, arXiv 2409.13494): a quantised latent, then a pose."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from csilink.bits import Bits, field_width, pack, refuse, unpack
from csilink.codecs.base import Budget, Coded, Past
from csilink.codecs.checks import require_parameters, require_table
from csilink.codecs.columns import unit
from csilink.codecs.learned import LearnedCodec
from csilink.codecs.manifest import Manifest
from csilink.codecs.quantiser import dequantise, quantise
from csilink.poses.systems import SystemName, make_system


class Parameters(BaseModel):
    system: SystemName
    values: Annotated[int, Field(ge=1, le=1 << 16)]
    value_bits: Annotated[int, Field(ge=1, le=16)]


class PaperCodec(LearnedCodec):
    max_rank, thread_safe = 1, True

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        parameters = require_parameters(manifest.parameters, Parameters)
        subbands, ports = self.subbands, self.panel.ports
        benchmark = require_table(self.tables, "benchmark", np.float32, (subbands, ports))
        self._system = make_system(parameters.system, self.panel, benchmark)
        self._values, self._value_bits = parameters.values, parameters.value_bits
        parts, latent = (subbands, 2 * ports), (parameters.values,)
        self._encoder = self.network("encoder.onnx", parts, latent, limit=1)
        self._decoder = self.network("decoder.onnx", latent, parts)
        self._widths = [*[self._value_bits] * self._values, *map(field_width, self._system.counts)]

    def budget(self, rank: int) -> Budget:
        return Budget(*[sum(self._widths)] * 3)

    def write(
        self, vectors: np.ndarray, bits: int, effort: int, past: Past | None, decode: bool
    ) -> Coded:
        matrices, control = self._system.apply(vectors[:, 0])
        cells = quantise(self._encoder(matrices.view(np.float32)), self._value_bits)
        written = Bits.filling(pack(np.hstack([cells, control]), self._widths))
        return self.read(written, 1, None) if decode else Coded(written)

    def read(self, bits: Bits, rank: int, past: Past | None) -> Coded:
        self.check_length(bits.lengths[0], rank)
        cells, control = np.hsplit(unpack(bits.values, self._widths), [self._values])
        refuse(
            control >= self._system.counts,
            lambda row: (
                f"has control bits out of range: they say {control[row].tolist()}, and "
                f"must be under {list(self._system.counts)}"
            ),
        )
        matrices = self._decoder(dequantise(cells, self._value_bits)).view(np.complex64)
        return Coded(bits, unit(self._system.undo(matrices, control)[:, None]))
