"""A beam-aligned report: its short or its long form, then the pose."""

from collections.abc import Mapping

import numpy as np

from csilink.bits import Bits, pack, refuse, unpack
from csilink.channel.eigen import MAX_RANK
from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.check import AlignedParameters, check_tables
from csilink.codecs.aligned.coded import CodedForm
from csilink.codecs.aligned.latent import VALUE_BITS, LatentForm
from csilink.codecs.aligned.tables import stored_context
from csilink.codecs.base import Budget, Coded, Past
from csilink.codecs.checks import require_parameters
from csilink.codecs.coding.coder import DEFAULT_LAYER_BITS, LEAST_LAYER_BITS, Coder
from csilink.codecs.coding.effort import SearchPlan, best_reports
from csilink.codecs.coding.search import Round, rounds
from csilink.codecs.columns import orthonormal
from csilink.codecs.learned import LearnedCodec
from csilink.codecs.manifest import Manifest
from csilink.codecs.products import times
from csilink.errors import MalformedReportError
from csilink.poses.beams import BeamPose

MAX_BITS = 1024
QUICK = SearchPlan(screened=1, rounds=rounds(Round(candidates=1, soft_passes=3, passes=2, paths=2)))


class AlignedCodec(LearnedCodec):
    """At rank 1, a budget under `coded_from` takes the short form. All others take the long one."""

    thread_safe = True

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        parameters = require_parameters(manifest.parameters, AlignedParameters)
        check_tables(self.tables, parameters, self.panel.ports, self.subbands)
        self.max_rank = min(MAX_RANK, self.panel.ports)
        self._pose = BeamPose(self.panel)
        basis = self.tables_as(Basis)
        self._to_beams, self._to_ports = basis.transforms()
        coder = Coder(stored_context(self.tables), basis.delays())
        count, lengths = parameters.coefficients, parameters.latent_lengths
        parts, latent = (2 * count,), (max(lengths),)
        encoder = self.network("encoder.onnx", parts, latent, limit=1)
        decoder = self.network("decoder.onnx", latent, parts)
        post_filter = self.network("polisher.onnx", (2 * count + MAX_RANK + 1,), parts)
        self._latent = LatentForm(coder.delays, encoder, decoder, count, max(lengths))
        self._coded = CodedForm(coder, post_filter, count)
        self.coded_from = parameters.coded_from
        self.short_lengths = [VALUE_BITS * values + self._pose.bits for values in lengths]

    def budget(self, rank: int) -> Budget:
        least = self.short_lengths[0] if rank == 1 else self._pose.bits + LEAST_LAYER_BITS * rank
        return Budget(least, max(least, DEFAULT_LAYER_BITS * rank), MAX_BITS)

    def report_length(self, padded: str, rank: int) -> int:
        return self._length(len(padded), rank)

    def write(
        self, vectors: np.ndarray, bits: int, effort: int, past: Past | None, decode: bool
    ) -> Coded:
        length = self._length(bits, vectors.shape[1])
        written = Bits.filling(best_reports(self, vectors, length, QUICK, effort))
        return self.read(written, vectors.shape[1], None) if decode else Coded(written)

    def read(self, bits: Bits, rank: int, past: Past | None) -> Coded:
        length, (least, _, most) = bits.lengths[0], self.budget(rank)
        if not least <= length <= most or self._length(length, rank) != length:
            short = [str(n) for n in self.short_lengths if self._form(n, rank) is self._latent]
            legal = ", ".join([*short, f"{self.coded_from if short else least} to {most}"])
            cause = f"has the wrong length: {length} bits, where rank {rank} takes {legal}"
            raise MalformedReportError(0, cause)
        return Coded(bits, self.read_bits(bits.values, rank))

    def _length(self, bits: int, rank: int) -> int:
        if self._form(bits, rank) is self._coded:
            return bits
        return max((length for length in self.short_lengths if length <= bits), default=bits)

    def _form(self, bits: int, rank: int) -> LatentForm | CodedForm:
        return self._latent if rank == 1 and bits < self.coded_from else self._coded

    def write_bits(
        self, vectors: np.ndarray, length: int, search: SearchPlan
    ) -> tuple[np.ndarray, np.ndarray]:
        poses = self._pose.choose(vectors, search.candidates)
        form = self._form(length, vectors.shape[1])
        posed = self._pose.apply(vectors.repeat(poses.shape[1], axis=0), poses.ravel())
        beams = times(posed, self._to_beams).reshape(*poses.shape, *vectors.shape[1:])
        body, scores = form.encode(beams, length - self._pose.bits, search)
        control = pack(poses.reshape(-1, 1), [self._pose.bits]).reshape(*poses.shape, -1)
        return np.concatenate([body, control], axis=2), scores

    def read_bits(self, bits: np.ndarray, rank: int) -> np.ndarray:
        body = bits.shape[1] - self._pose.bits
        poses = unpack(bits[:, body:], [self._pose.bits])[:, 0]
        refuse(
            poses >= self._pose.count,
            lambda row: f"has control bits out of range: pose {poses[row]} of {self._pose.count}",
        )
        beams = self._form(bits.shape[1], rank).decode(bits[:, :body], rank)
        return orthonormal(self._pose.undo(times(beams, self._to_ports), poses))
