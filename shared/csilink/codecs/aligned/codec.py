"""A beam-aligned report: its short or its long form, then the pose."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from csilink.bits import from_text, pack, refuse, to_text, unpack
from csilink.channel.eigen import MAX_RANK
from csilink.channel.metrics import layer_sgcs
from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.check import Parameters, check_tables
from csilink.codecs.aligned.coded import CodedForm
from csilink.codecs.aligned.context import Context
from csilink.codecs.aligned.latent import VALUE_BITS, LatentForm
from csilink.codecs.base import Budget
from csilink.codecs.checks import require_parameters
from csilink.codecs.columns import orthonormal
from csilink.codecs.learned import LearnedCodec
from csilink.errors import MalformedReportError
from csilink.formats.manifest import Manifest
from csilink.poses.beams import BeamPose

MAX_BITS = 1024
DEFAULT_LAYER_BITS = 45
LEAST_LAYER_BITS = 12


class Heat(NamedTuple):
    """One stage of a search: how many of the best poses go on, and each form's rounds on them."""

    poses: int
    latent_rounds: int
    coded_rounds: int


# Each effort starts with effort 0's report, and gives it up only for a better one.
HEATS = {1: [Heat(3, 0, 0), Heat(1, 3, 32)], 2: [Heat(48, 0, 4), Heat(12, 6, 60), Heat(3, 6, 400)]}


class AlignedCodec(LearnedCodec):
    """At rank 1, a budget under `coded_from` takes the short form. All others take the long one."""

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        parameters = require_parameters(manifest.parameters, Parameters)
        check_tables(self.tables, parameters, self.panel.ports, self.subbands)
        self.max_rank = min(MAX_RANK, self.panel.ports)
        self._pose = BeamPose(self.panel)
        self._basis = self.tables_as(Basis)
        context = self.tables_as(Context)
        count, lengths = parameters.coefficients, parameters.latent_lengths
        parts, latent = (2 * count,), (max(lengths),)
        encoder = self.network("encoder.onnx", parts, latent, limit=1)
        decoder = self.network("decoder.onnx", latent, parts)
        polisher = self.network("polisher.onnx", (2 * count + MAX_RANK + 1,), parts)
        self._latent = LatentForm(self._basis, encoder, decoder, count, max(lengths))
        self._coded = CodedForm(self._basis, context, polisher, count)
        self.coded_from = parameters.coded_from
        self.short_lengths = [VALUE_BITS * values + self._pose.bits for values in lengths]

    def budget(self, rank: int) -> Budget:
        least = self.short_lengths[0] if rank == 1 else self._pose.bits + LEAST_LAYER_BITS * rank
        return Budget(least, max(least, DEFAULT_LAYER_BITS * rank), MAX_BITS)

    def report_length(self, padded: str, rank: int) -> int:
        return self._length(len(padded), rank)

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        length = self._length(bits, vectors.shape[1])
        best = self._write(vectors, self._pose.choose(vectors)[:, 0], length, Heat(1, 0, 0))
        if effort:
            best = self._search(vectors, best, HEATS[effort])
        return to_text(best)

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        length, (least, _, most) = len(reports[0]), self.budget(rank)
        if not least <= length <= most or self._length(length, rank) != length:
            short = [
                str(bits) for bits in self.short_lengths if bits < self.coded_from and rank == 1
            ]
            legal = ", ".join([*short, f"{self.coded_from if short else least} to {most}"])
            cause = f"has the wrong length: {length} bits, where rank {rank} takes {legal}"
            raise MalformedReportError(0, cause)
        return self._read(from_text(reports), rank)

    def _length(self, bits: int, rank: int) -> int:
        if self._form(bits, rank) is self._coded:
            return bits
        return max((length for length in self.short_lengths if length <= bits), default=bits)

    def _form(self, bits: int, rank: int) -> LatentForm | CodedForm:
        return self._latent if rank == 1 and bits < self.coded_from else self._coded

    def _write(self, vectors: np.ndarray, poses: np.ndarray, length: int, heat: Heat) -> np.ndarray:
        form = self._form(length, vectors.shape[1])
        rounds = heat.latent_rounds if form is self._latent else heat.coded_rounds
        rows = self._basis.to_rows(self._pose.apply(vectors, poses))
        body = form.encode(rows, length - self._pose.bits, rounds)
        return np.hstack([body, pack(poses[:, None], [self._pose.bits])])

    def _read(self, bits: np.ndarray, rank: int) -> np.ndarray:
        body = bits.shape[1] - self._pose.bits
        poses = unpack(bits[:, body:], [self._pose.bits])[:, 0]
        refuse(
            poses >= self._pose.count,
            lambda row: f"has control bits out of range: pose {poses[row]} of {self._pose.count}",
        )
        rows = self._form(bits.shape[1], rank).decode(bits[:, :body], rank)
        return orthonormal(self._pose.undo(self._basis.to_ports(rows), poses))

    def _search(self, vectors: np.ndarray, best: np.ndarray, heats: list[Heat]) -> np.ndarray:
        """Try nearby poses too, each a new draw of the quantiser's errors, and refine the best."""
        best_scores = self._scores(vectors, best)
        entrants = self._pose.choose(vectors, heats[0].poses)
        for heat in heats:
            entrants = entrants[:, : heat.poses]
            scores = np.empty(entrants.shape)
            for lane, poses in enumerate(entrants.T):
                bits = self._write(vectors, poses, best.shape[1], heat)
                scores[:, lane] = self._scores(vectors, bits)
                better = scores[:, lane] > best_scores
                best[better], best_scores[better] = bits[better], scores[better, lane]
            entrants = np.take_along_axis(entrants, np.argsort(-scores, kind="stable"), axis=1)
        return best

    def _scores(self, vectors: np.ndarray, bits: np.ndarray) -> np.ndarray:
        """What the BS would make of these bits, summed over the layers that the channel has."""
        scores: np.ndarray = np.nansum(layer_sgcs(vectors, self._read(bits, vectors.shape[1])), 1)
        return scores
