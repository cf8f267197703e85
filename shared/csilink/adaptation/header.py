"""The fields in front of a codec's own bits: rank indicator, CQI, and each subband's offset."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from csilink.bits import field_width
from csilink.codecs.base import Codec
from csilink.codecs.batches import Request, require_bits
from csilink.errors import MalformedReportError, OptionError, is_whole, quote
from csilink.formats.packets import Cqi
from csilink.formats.per_report import PerReport, PerReportLike, each, per_report
from csilink.formats.reports import Reports

CQI_BITS, OFFSET_BITS, TOP_CQI = 4, 2, 15
# Table 5.2.2.1-1: a subband lies 0, 1, 2 or more, or −1 or less above the wideband CQI.
_OFFSETS = np.array([0, 1, 2, -1])


class Parts(NamedTuple):
    """Reports taken apart. `bodies` are the codec's own bits, with their `bits` and `rank`."""

    bodies: Sequence[str]
    bits: PerReport
    rank: PerReport
    cqi: np.ndarray | None = None
    subband_cqi: np.ndarray | None = None

    def ranks(self) -> np.ndarray:
        return np.fromiter(each(self.rank, len(self.bodies)), np.int64)


class Header(NamedTuple):
    """Which fields reports have. With `auto`, a request's rank is the most that the UE may choose.

    A request's bits count the header too.
    """

    auto: bool = False
    cqi: Cqi | None = None

    def width(self, codec: Codec, rank: int) -> int:
        offsets = OFFSET_BITS * codec.subbands if self.cqi == "subband" else 0
        return (field_width(rank) if self.auto else 0) + (CQI_BITS if self.cqi else 0) + offsets

    def choices(self, codec: Codec, bits: int, rank: int) -> dict[int, int]:
        """The ranks that a report of these options may have, each with the codec's own budget."""
        left = bits - self.width(codec, rank)
        budgets = {own: codec.budget(own) for own in range(1 if self.auto else rank, rank + 1)}
        return {own: min(left, most) for own, (least, _, most) in budgets.items() if least <= left}

    def request(
        self, codec: Codec, count: int, bits: PerReportLike | None, rank: PerReportLike, effort: int
    ) -> Request:
        """As `Request.checked`, with room for the header."""
        if not self.cqi:
            return Request.checked(codec, count, bits, rank, effort)
        ranks = per_report(rank, count, "rank")
        budgets = None if bits is None else per_report(bits, count, "bits")
        return Request.met(partial(self._met, codec), count, budgets, ranks, effort)

    def _met(self, codec: Codec, bits: int | None, rank: int, effort: int) -> int:
        codec.check_options(None, rank, effort)
        ranks, width = range(1 if self.auto else rank, rank + 1), self.width(codec, rank)
        least, defaults, most = zip(*map(codec.budget, ranks), strict=True)
        if bits is None:
            return width + max(defaults)
        if not is_whole(bits) or bits < width + least[0]:
            fields = f"{'the rank indicator and ' if ranks[1:] else ''}the {self.cqi} CQI"
            raise OptionError(
                f"{codec.name} cannot meet a budget of {quote(bits)} bits. At rank {ranks[0]} it "
                f"needs {width + least[0]}, of which {width} are for {fields}."
            )
        return min(bits, width + max(most))

    def write(
        self, most: int, rank: int, cqi: np.ndarray, subband_cqi: np.ndarray | None
    ) -> list[str]:
        """The headers of reports of one rank, for which the UE was allowed up to `most`."""
        indicator = f"{rank - 1:0{field_width(most)}b}" if self.auto and most > 1 else ""
        headers = [f"{indicator}{value:0{CQI_BITS}b}" for value in cqi.tolist()]
        if subband_cqi is None:
            return headers
        codes = np.array(["00", "01", "10", "11"])[np.clip(subband_cqi - cqi[:, None], -1, 2)]
        return [header + "".join(row) for header, row in zip(headers, codes.tolist(), strict=True)]

    def split(self, codec: Codec, reports: Sequence[str], request: Request) -> Parts:
        """Take the headers off. An empty report has CQI 0, and indicates rank 0."""
        if not self.cqi:
            return Parts(reports, request.bits, request.rank)
        count = len(reports)
        options = list(zip(each(request.bits, count), each(request.rank, count), strict=True))
        ranks = [0 if self.auto else most for _, most in options]
        known = {o: (self.width(codec, o[1]), self.choices(codec, *o)) for o in set(options)}
        bodies, budgets = list(reports), [0] * count
        cqi, offsets = np.zeros(count, np.int64), np.zeros((count, codec.subbands), np.int64)
        for position, (report, (bits, most)) in enumerate(zip(reports, options, strict=True)):
            if not report:
                continue
            require_bits(position, report)
            width, choices = known[bits, most]
            if not width < len(report) <= bits:
                cause = f"has the wrong length: {len(report)} bits, for its budget of {bits}"
                raise MalformedReportError(position, cause)
            start = field_width(most) if self.auto else 0
            rank = int(report[:start] or "0", 2) + 1 if self.auto else most
            if rank not in choices:
                cause = (
                    f"indicates rank {rank}, where its cap and {bits} bits allow {list(choices)}"
                )
                raise MalformedReportError(position, cause)
            bodies[position], budgets[position], ranks[position] = (
                report[width:],
                choices[rank],
                rank,
            )
            cqi[position] = int(report[start : start + CQI_BITS], 2)
            if codes := range(start + CQI_BITS, width, OFFSET_BITS):
                offsets[position] = [int(report[at : at + OFFSET_BITS], 2) for at in codes]
        by_subband = None
        if self.cqi == "subband":
            by_subband = np.clip(cqi[:, None] + _OFFSETS[offsets], 0, TOP_CQI)
        return Parts(bodies, budgets, ranks, cqi, by_subband)


def split(codec: Codec, reports: Reports) -> Parts:
    """Check what reports state beside their bits, and read their ranks and CQIs."""
    header = Header(reports.auto, reports.cqi)
    request = header.request(codec, len(reports), reports.bits, reports.most_rank, 0)
    return header.split(codec, reports.bitstrings, request)
