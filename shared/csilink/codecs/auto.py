"""A learned codec that checks its own work, and falls back on a codebook where that does better."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from csilink.channel.metrics import layer_sgcs
from csilink.codecs.base import Budget, Codec, pairing_id
from csilink.codecs.batches import decode_bitstrings
from csilink.codecs.codebooks.etype2 import ETypeII
from csilink.codecs.codebooks.names import codebook_names, find_codebook
from csilink.errors import MalformedReportError
from csilink.formats.reports import MAX_BITS

AUTO = "auto"


class AutoCodec(Codec):
    """A report is one bit, 1 for the codebook, then the chosen codec's report, then zeros."""

    def __init__(self, learned: Codec) -> None:
        self._learned = learned
        self.name, self.pairing_id = f"{AUTO}:{learned.name}", auto_id(learned.pairing_id)
        self.panel, self.subbands, self.max_rank = learned.panel, learned.subbands, learned.max_rank

    def budget(self, rank: int) -> Budget:
        least, default, _ = self._learned.budget(rank)
        return Budget(least + 1, max(least + 1, default), MAX_BITS)

    def codebook(self, bits: int, rank: int) -> Codec | None:
        """The best codebook whose longest report fits behind the first bit."""
        ranked = (book for book in self._codebooks if rank <= book.max_rank)
        return next((book for book in ranked if book.budget(rank).most < bits), None)

    def report_length(self, padded: str, rank: int) -> int:
        return len(padded)

    def fallbacks(self, reports: Iterable[str]) -> int:
        return sum(report.startswith("1") for report in reports)

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        rank, offers, scores = vectors.shape[1], [], []
        for codec in self._choices(bits, rank):
            offers.append(
                codec.encode(vectors, codec.check_options(bits - 1, rank, effort), effort)
            )
            columns = decode_bitstrings(codec, offers[-1], rank)
            scores.append(np.nansum(layer_sgcs(vectors, columns), axis=1))
        chosen = enumerate(np.argmax(scores, axis=0))
        return [f"{choice}{offers[choice][row]}".ljust(bits, "0") for row, choice in chosen]

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        bits, (least, _, most) = len(reports[0]), self.budget(rank)
        if not least <= bits <= most:
            cause = f"has the wrong length: {bits} bits, where rank {rank} takes {least} to {most}"
            raise MalformedReportError(0, cause)
        codecs = self._choices(bits, rank)
        # Each codec gets the reports that chose it, and empty ones in place of the others.
        inner = [[""] * len(reports) for _ in codecs]
        for row, report in enumerate(reports):
            choice, padded = int(report[0]), report[1:]
            if choice == len(codecs):
                raise MalformedReportError(row, f"chooses a codebook, but none fits {bits} bits")
            length = codecs[choice].report_length(padded, rank)
            if "1" in padded[length:]:
                raise MalformedReportError(row, "is not filled out with zeros")
            inner[choice][row] = padded[:length]
        parts = [decode_bitstrings(*pair, rank) for pair in zip(codecs, inner, strict=True)]
        return np.sum(parts, axis=0)

    def _choices(self, bits: int, rank: int) -> list[Codec]:
        return [codec for codec in (self._learned, self.codebook(bits, rank)) if codec]

    @cached_property
    def _codebooks(self) -> list[Codec]:
        found = map(find_codebook, codebook_names(self.panel, self.subbands))
        return sorted((book for book in found if book), key=_merit, reverse=True)


def auto_id(learned_id: str) -> str:
    return pairing_id(f"auto, format 1: {learned_id}")


def _merit(codebook: Codec) -> tuple[int, int, int]:
    """More beams first, then more coefficients for each polarisation, then more bits."""
    if not isinstance(codebook, ETypeII):
        return 0, 0, codebook.budget(1).most
    layout = codebook.layouts[1]
    return layout.beams, 2 * layout.layer_limit // layout.polarisations, codebook.budget(1).most
