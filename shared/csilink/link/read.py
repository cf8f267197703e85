"""From reports to what they say. A single report is a stream's step with no past."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from csilink.bits import Bits
from csilink.channel.correction import Correction
from csilink.channel.observation import Geometry
from csilink.channel.ports import permutation
from csilink.codecs.base import Codec
from csilink.cores import stop_if_abandoned
from csilink.errors import MalformedReportError, PairingError, quote
from csilink.formats.header import Fields
from csilink.formats.reports import Reports
from csilink.groups import groups, put, take
from csilink.link.past import Outcome, Recall, alike_rows, outcomes, stacked
from csilink.link.request import Request

_AT_ONCE = 256


class _Bodies(NamedTuple):
    """The codec's own bits of some rows, which are of one rank."""

    rows: list[int]
    rank: int
    bits: Bits


class Reader(NamedTuple):
    """How to read the reports of a request. Those of format 1 have not `stated` their budget.

    A header counts `subbands`, of which a stream's `codec` may hold several periods.
    """

    codec: Codec
    request: Request
    subbands: int
    stated: bool
    correction: Correction | None = None

    @classmethod
    def of(cls, codec: Codec, reports: Reports, held: Mapping[str, Geometry] = {}) -> Self:
        """`held` has the corrected geometry of each of the BS's calibrations, by its ID."""
        request, own = Request.of(codec, reports), (reports.stream and codec.span) or codec
        correction = None if reports.calibration is None else _correction(codec, reports, held)
        return cls(own, request, codec.subbands, reports.bits is not None, correction)

    def part(self, rows: range) -> "Reader":
        request = self.request[rows]
        return self if request is self.request else self._replace(request=request)

    def read(
        self, reports: Sequence[str], layers: int, recalls: Sequence[Recall] | None = None
    ) -> tuple[np.ndarray, Fields, dict[int, Outcome]]:
        """Columns (report, layer, subband, tx), zero past a report's rank; and all else."""
        found: dict[int, Outcome] = {}
        fields = self._blank(len(reports))
        shape, parts = (len(reports), layers, self.codec.subbands, self.codec.panel.ports), []
        for rows, rank, bits in self._split(reports, fields, recalls):
            stop_if_abandoned()
            try:
                coded = self.codec.read(bits, rank, stacked(recalls, rows))
            except MalformedReportError as error:
                raise self._behind_header(error).among(rows) from None
            assert coded.columns is not None
            found |= outcomes(recalls, rows, rank, coded)
            own = self.correction.restored(coded.columns) if self.correction else coded.columns
            parts.append((rows, own))
        if parts and parts[0][1].shape == shape:
            return parts[0][1], fields, found
        columns = np.zeros(shape, np.complex64)
        for rows, some in parts:
            put(columns[:, : some.shape[1]], rows, some)
        return columns, fields, found

    def fields(self, reports: Sequence[str]) -> Fields:
        """Each report's rank and CQIs, without decoding it."""
        list(self._split(reports, fields := self._blank(len(reports)), None))
        return fields

    def _blank(self, count: int) -> Fields:
        return self.request.header.blank(self.request.each["rank"][:count], self.subbands)

    def _split(
        self, reports: Sequence[str], fields: Fields, recalls: Sequence[Recall] | None
    ) -> Iterator[_Bodies]:
        """Put the headers in `fields`, and give the rest of all reports that are not empty."""
        codec, header, lengths = self.codec, self.request.header, list(map(len, reports))
        keys: Sequence[tuple[int, ...]] = self.request.pairs[: len(reports)]
        if not codec.mixed_lengths and len(set(lengths)) > 1:
            keys = [(*pair, length) for pair, length in zip(keys, lengths, strict=True)]
        for (budget, cap, *_), rows in alike_rows(
            keys, recalls, None if all(lengths) else lengths, _AT_ONCE
        ):
            width = header.width(cap, self.subbands)
            _require_lengths(
                lengths, rows, width, budget if self.stated else codec.budget(cap).most
            )
            try:
                bits = Bits.of([reports[row] for row in rows])
            except MalformedReportError as error:
                raise error.among(rows) from None
            if not width:
                yield self._fitting(reports, 0, budget, _Bodies(rows, cap, bits))
                continue
            for whole, own in zip(
                fields, header.read(cap, self.subbands, bits.values), strict=True
            ):
                if whole is not None and own is not None:
                    put(whole, rows, own)
            budgets = self.request.choices(codec, header, budget - width, cap)
            for rank, some in groups(take(fields.rank, rows).tolist()):
                bodies = _Bodies([rows[row] for row in some], rank, bits.take(some).after(width))
                if rank not in budgets:
                    allowed = f"where its cap and {budget} bits allow {list(budgets)}"
                    raise MalformedReportError(bodies.rows[0], f"indicates rank {rank}, {allowed}")
                yield self._fitting(reports, width, budgets[rank], bodies)

    def _fitting(self, reports: Sequence[str], width: int, budget: int, bodies: _Bodies) -> _Bodies:
        """Refuse a body that was padded or cut. The first of each length stands for them all."""
        rows, rank, (_, lengths) = bodies
        for length in dict.fromkeys(lengths) if self.stated else ():
            row = rows[lengths.index(length)]
            padded = reports[row][width : width + budget].ljust(budget, "0")
            expected = self.codec.report_length(padded, rank)
            if length > budget or expected not in (None, length):
                fitting = "which is over" if expected in (None, length) else f"not {expected}, for"
                raise self._behind_header(_wrong_length(row, length, fitting, budget))
        return bodies

    def _behind_header(self, error: MalformedReportError) -> MalformedReportError:
        behind = ", behind its header" if any(self.request.header) else ""
        return MalformedReportError(error.position or 0, error.cause + behind)


def _correction(codec: Codec, reports: Reports, held: Mapping[str, Geometry]) -> Correction:
    own = held.get(reports.calibration or "")
    if own is None or own.correction is None:
        others = f": it has {', '.join(held)}" if held else ""
        raise PairingError(
            f"These reports were written with the calibration {quote(reports.calibration)}, which "
            f"this decoder lacks{others}. Give it that file too (calibration=, --calibration)."
        )
    stated = codec.panel, codec.subbands
    if (own.panel, own.subbands) != stated or own.order != permutation(reports.ports, codec.panel):
        raise PairingError(
            f"These reports name the calibration {own.correction.id}, but not its panel, its "
            "subbands or its port order."
        )
    return own.correction


def _require_lengths(lengths: list[int], rows: list[int], width: int, budget: int) -> None:
    for row in rows:
        if not width < (length := lengths[row]) <= budget:
            raise _wrong_length(row, length, "which is over" if length > budget else "for", budget)


def _wrong_length(row: int, length: int, fitting: str, budget: int) -> MalformedReportError:
    cause = f"has the wrong length: {length} bits, {fitting} its budget of {budget}"
    return MalformedReportError(row, cause)
