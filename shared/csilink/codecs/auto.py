"""A learned codec that checks its own work, and falls back on a codebook where that does better."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from csilink.adaptation.header import Header
from csilink.codecs.base import Budget, Codec, Entry, Model, pairing_id
from csilink.codecs.batches import read
from csilink.codecs.codebooks.base import Codebook
from csilink.codecs.codebooks.names import codebooks
from csilink.errors import MalformedReportError, UnknownModelError
from csilink.formats.per_report import each
from csilink.formats.reports import Reports
from csilink.metrics import layer_sgcs
from csilink.panel import Panel

AUTO = "auto"
# Room for the longest codebook, however short the learned model's own reports are.
_LEAST_CEILING = 1024
# The choice of codebooks is part of what a stored report means, so these never grow.
_ONE_GEOMETRY_RELEASE, _ANY_GEOMETRY_RELEASE = 16, 19


def auto(model: Model) -> Model:
    """The `auto` form of a learned model."""
    if not model.learned:
        raise UnknownModelError(f"{AUTO} wraps a learned model, not {model.name}.")
    if model.panel and model.subbands:
        return AutoCodec(model.codec_for(model.panel, model.subbands), _ONE_GEOMETRY_RELEASE)
    return AutoModel(model)


def auto_entry(model: Model | Entry) -> Entry:
    meaning = f"auto, format 1: {model.pairing_id}"
    return Entry(f"{AUTO}:{model.name}", pairing_id(meaning), model.panel, model.subbands)


class AutoModel(Model):
    def __init__(self, learned: Model) -> None:
        self.wraps: Model = learned
        self.name, self.pairing_id, self.panel, self.subbands, *_ = auto_entry(learned)

    def bind(self, panel: Panel, subbands: int) -> Codec:
        return AutoCodec(self.wraps.codec_for(panel, subbands), _ANY_GEOMETRY_RELEASE)


class AutoCodec(Codec):
    """A report is one bit, 1 for the codebook, then the chosen codec's report, then zeros.

    The codebooks are those of the standard up to `release`.
    """

    def __init__(self, learned: Codec, release: int) -> None:
        self.wraps: Codec = learned
        self._release, self.nested = release, learned.nested
        self.name, self.pairing_id, *_ = auto_entry(learned)
        self.panel, self.subbands, self.max_rank = learned.panel, learned.subbands, learned.max_rank

    def budget(self, rank: int) -> Budget:
        least, default, most = self.wraps.budget(rank)
        return Budget(least + 1, max(least + 1, default), max(least + 1, most, _LEAST_CEILING))

    def codebook(self, bits: int, rank: int) -> Codec | None:
        """The best codebook whose longest report fits behind the first bit."""
        ranked = (book for book in self._codebooks if rank <= book.max_rank)
        return next((book for book in ranked if book.budget(rank).most < bits), None)

    def report_length(self, padded: str, rank: int) -> int:
        return len(padded)

    def example(self, bits: int) -> str:
        return f"0{self.wraps.example(self.wraps.check_options(bits - 1, 1, 0))}".ljust(bits, "0")

    def fallbacks(self, reports: Iterable[str]) -> int:
        if not isinstance(reports, Reports) or not reports.cqi:
            return sum(report.startswith("1") for report in reports)
        header, ranks = Header(reports.auto, reports.cqi), each(reports.most_rank, len(reports))
        rows = zip(reports, ranks, strict=True)
        return sum(report.startswith("1", header.width(self, rank)) for report, rank in rows)

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        rank, offers, scores = vectors.shape[1], [], []
        for codec in self._choices(bits, rank):
            own_bits = codec.check_options(bits - 1, rank, effort)
            offers.append(codec.encode(vectors, own_bits, effort))
            scores.append(np.nansum(layer_sgcs(vectors, read(codec, offers[-1], rank)), axis=1))
        chosen = enumerate(np.argmax(scores, axis=0))
        return [f"{choice}{offers[choice][row]}".ljust(bits, "0") for row, choice in chosen]

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        bits = len(reports[0])
        self.check_length(bits, rank)
        codecs = self._choices(bits, rank)
        # Each codec gets the reports that chose it, and empty ones in place of the others.
        inner = [[""] * len(reports) for _ in codecs]
        for row, report in enumerate(reports):
            choice, padded = int(report[0]), report[1:]
            if choice == len(codecs):
                raise MalformedReportError(row, f"chooses a codebook, but none fits {bits} bits")
            own = padded[: codecs[choice].budget(rank).most]
            length = codecs[choice].report_length(own, rank) or len(own)
            if "1" in padded[length:]:
                raise MalformedReportError(row, "is not filled out with zeros")
            inner[choice][row] = padded[:length]
        return np.sum([read(*pair, rank) for pair in zip(codecs, inner, strict=True)], axis=0)

    def _choices(self, bits: int, rank: int) -> list[Codec]:
        return [codec for codec in (self.wraps, self.codebook(bits, rank)) if codec]

    @cached_property
    def _codebooks(self) -> list[Codebook]:
        found = codebooks(self.panel, self.subbands, self._release)
        return sorted(found, key=lambda book: book.merit, reverse=True)
