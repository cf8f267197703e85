"""UniversalNet+ (Liu, Ma and Tafazolli, arXiv 2409.13494): a quantised latent, then two shifts."""

from collections.abc import Mapping, Sequence

import numpy as np

from csilink.bits import field_width, from_text, pack, refuse, require_length, to_text, unpack
from csilink.codecs.base import Budget
from csilink.codecs.learned import LearnedCodec
from csilink.columns import unit
from csilink.manifest import Manifest
from csilink.poses.shifts import ShiftPose
from csilink.quantiser import dequantise, quantise


class PaperCodec(LearnedCodec):
    max_rank = 1

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        self._pose = ShiftPose(self.tables["benchmark"])
        self._value_bits: int = manifest.parameters["value_bits"]
        self._shift_counts = self.subbands, self.panel.ports
        self._widths = [self._value_bits] * manifest.parameters["values"]
        self._widths += map(field_width, self._shift_counts)

    def budget(self, rank: int) -> Budget:
        return Budget(*[sum(self._widths)] * 3)

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        standard, shifts = self._pose.apply(vectors[:, 0])
        cells = quantise(self.encoder(standard.view(np.float32)), self._value_bits)
        return to_text(pack(np.hstack([cells, shifts]), self._widths))

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        require_length(reports, sum(self._widths))
        fields = unpack(from_text(reports), self._widths)
        cells, shifts = fields[:, :-2], fields[:, -2:]
        refuse(
            (shifts >= self._shift_counts).any(axis=1),
            lambda row: (
                "has control bits out of range: the shifts {} and {}, where there are "
                "{} delays and {} angles".format(*shifts[row], *self._shift_counts)
            ),
        )
        standard = self.decoder(dequantise(cells, self._value_bits)).view(np.complex64)
        return unit(self._pose.undo(standard, shifts)[:, None])
