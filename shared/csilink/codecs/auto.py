"""A learned codec that checks its own work, and falls back on a codebook where that does better."""

import copy
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from csilink.bits import Bits
from csilink.codecs.base import (
    NO_STATE,
    ArrayCodec,
    Budget,
    Codec,
    Coded,
    Entry,
    Memory,
    Model,
    Past,
    pairing_id,
)
from csilink.codecs.codebooks.base import Codebook
from csilink.codecs.codebooks.names import codebooks
from csilink.errors import MalformedReportError, UnknownModelError
from csilink.formats.per_report import each
from csilink.formats.reports import Reports
from csilink.groups import groups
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
    return Entry(f"{AUTO}:{model.name}", _auto_id(model.pairing_id), model.panel, model.subbands)


def _auto_id(wrapped_id: str) -> str:
    return pairing_id(f"auto, format 1: {wrapped_id}")


class AutoModel(Model):
    def __init__(self, learned: Model) -> None:
        self.wraps: Model = learned
        self.name, self.pairing_id, self.panel, self.subbands, *_ = auto_entry(learned)

    def bind(self, panel: Panel, subbands: int) -> Codec:
        return AutoCodec(self.wraps.codec_for(panel, subbands), _ANY_GEOMETRY_RELEASE)


class AutoCodec(ArrayCodec):
    """A report is one bit, 1 for the codebook, then the chosen codec's report, then zeros.

    The codebooks are those of the standard up to `release`. In a stream the learned codec
    keeps its memory, which a codebook's report leaves as it is.
    """

    def __init__(self, learned: Codec, release: int) -> None:
        self.wraps: Codec = learned
        self._release, self.nested, self.thread_safe = release, learned.nested, learned.thread_safe
        self.name, self.pairing_id, *_ = auto_entry(learned)
        self.panel, self.subbands, self.max_rank = learned.panel, learned.subbands, learned.max_rank

    @property
    def memory(self) -> Memory | None:
        own = self.wraps.memory
        return own and own._replace(pairing_id=_auto_id(own.pairing_id))

    @property
    def former(self) -> Codec | None:
        if not (wraps := self.wraps.former):
            return None
        former = copy.copy(self)
        former.wraps = wraps
        return former

    def budget(self, rank: int) -> Budget:
        least, default, most = self.wraps.budget(rank)
        return Budget(least + 1, max(least + 1, default), max(least + 1, most, _LEAST_CEILING))

    def codebook(self, bits: int, rank: int) -> Codec | None:
        """The best codebook whose longest report fits behind the first bit."""
        ranked = (book for book in self._codebooks if rank <= book.max_rank)
        return next((book for book in ranked if book.budget(rank).most < bits), None)

    def report_length(self, padded: str, rank: int) -> int:
        return len(padded)

    def fallbacks(self, reports: Iterable[str]) -> int:
        if not isinstance(reports, Reports):
            return sum(report.startswith("1") for report in reports)
        header, caps = reports.header, each(reports.most_rank, len(reports))
        rows = zip(reports, caps, strict=True)
        return sum(report.startswith("1", header.width(cap, self.subbands)) for report, cap in rows)

    def write(
        self, vectors: np.ndarray, bits: int, effort: int, past: Past | None, decode: bool
    ) -> Coded:
        rank, offers = vectors.shape[1], []
        for codec, own_past in zip(self._choices(bits, rank), (past, None), strict=False):
            own_bits = min(bits - 1, codec.budget(rank).most)
            offers.append(codec.write(vectors, own_bits, effort, own_past, True))
        columns = np.array([offer.columns for offer in offers])
        chosen = np.nansum(layer_sgcs(vectors, columns), axis=2).argmax(axis=0)
        values = np.zeros((len(vectors), bits), np.uint8)
        for choice, rows in groups(chosen.tolist()):
            own = offers[choice].bits.values
            values[rows, 0], values[rows, 1 : 1 + own.shape[1]] = choice, own[rows]
        _, _, states, ages = offers[0]
        ages = None if ages is None else np.where(chosen, NO_STATE, ages)
        return Coded(Bits.filling(values), columns[chosen, np.arange(len(chosen))], states, ages)

    def read(self, bits: Bits, rank: int, past: Past | None) -> Coded:
        count, length = bits.values.shape
        if not past:
            self.check_length(length, rank)
        codecs, bodies, kinds = self._choices(length, rank), bits.after(1), []
        for row, (choice, padded) in enumerate(zip(bits.values[:, 0], bodies.text(), strict=True)):
            if choice == len(codecs):
                raise MalformedReportError(row, f"chooses a codebook, but none fits {length} bits")
            own = padded[: codecs[choice].budget(rank).most]
            kinds.append((choice, codecs[choice].report_length(own, rank) or len(own)))
            if "1" in padded[kinds[-1][1] :]:
                raise MalformedReportError(row, "is not filled out with zeros")
        columns = np.empty((count, rank, self.subbands, self.panel.ports), np.complex64)
        states, ages = past and past.states.copy(), np.full(count, NO_STATE)
        for (choice, own_length), rows in groups(kinds):
            own_past = past.take(rows) if past and not choice else None
            try:
                coded = codecs[choice].read(
                    Bits.filling(bodies.values[rows, :own_length]), rank, own_past
                )
            except MalformedReportError as error:
                raise error.among(rows) from None
            columns[rows] = coded.columns
            if own_past and states is not None:
                states[rows], ages[rows] = coded.states, coded.ages
        return Coded(bits, columns, states, ages)

    def _choices(self, bits: int, rank: int) -> list[Codec]:
        return [codec for codec in (self.wraps, self.codebook(bits, rank)) if codec]

    @cached_property
    def _codebooks(self) -> list[Codebook]:
        found = [one for one in codebooks(self.panel, self.subbands, self._release) if one.fallback]
        return sorted(found, key=lambda book: book.merit, reverse=True)
