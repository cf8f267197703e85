"""Run a codec on batches as they come: with empty reports, and with mixed ranks and budgets."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from csilink.channel.observation import Observation
from csilink.codecs.base import Codec
from csilink.cores import stop_if_abandoned
from csilink.errors import MalformedReportError, ModelError, quote
from csilink.formats.per_report import PerReport, PerReportLike, each, largest, part, per_report

_NOT_A_BIT = re.compile("[^01]")
# By effort: few enough reports that an interrupted search ends soon.
_SEARCHED_AT_ONCE = {1: 128, 2: 32}


class Request(NamedTuple):
    """Options that a codec can meet."""

    bits: PerReport
    rank: PerReport
    effort: int

    @classmethod
    def checked(
        cls, codec: Codec, count: int, bits: PerReportLike | None, rank: PerReportLike, effort: int
    ) -> Self:
        """A caller's options for `count` reports. Without `bits`, each rank has its default."""
        if type(rank) is int and (bits is None or type(bits) is int):
            return cls(codec.check_options(bits, rank, effort), rank, effort)
        ranks = per_report(rank, count, "rank")
        budgets = None if bits is None else per_report(bits, count, "bits")
        return cls.met(codec.check_options, count, budgets, ranks, effort)

    @classmethod
    def met(
        cls,
        check: Callable[[int | None, int, int], int],
        count: int,
        budgets: PerReport | None,
        ranks: PerReport,
        effort: int,
    ) -> Self:
        """With the bits that `check` allows for each budget, rank and effort."""
        if not isinstance(ranks, list) and not isinstance(budgets, list):
            return cls(check(budgets, ranks, effort), ranks, effort)
        asked = [None] * count if budgets is None else each(budgets, count)
        pairs = list(zip(asked, each(ranks, count), strict=True))
        met = {pair: check(*pair, effort) for pair in dict.fromkeys(pairs)}
        return cls([met[pair] for pair in pairs], ranks, effort)

    def part(self, start: int, stop: int) -> "Request":
        if type(self.bits) is int and type(self.rank) is int:
            return self
        return Request(part(self.bits, start, stop), part(self.rank, start, stop), self.effort)


def write(codec: Codec, observation: Observation, request: Request) -> list[str]:
    """One report for each channel; the empty one where it is all zero.

    The observation has as many layers as the largest rank.
    """
    (bits, rank, effort), vectors = request, observation.vectors
    count, gains = len(vectors), observation.values
    if type(bits) is int and type(rank) is int and np.count_nonzero(gains) == gains.size:
        return encode(codec, vectors, bits, effort)
    live = gains[:, 0].max(axis=1).tolist()
    groups, reports = defaultdict(list), [""] * count
    for position, options in enumerate(zip(each(bits, count), each(rank, count), strict=True)):
        if live[position]:
            groups[options].append(position)
    for (bits, rank), positions in groups.items():
        written = encode(codec, vectors[positions, :rank], bits, effort)
        for position, report in zip(positions, written, strict=True):
            reports[position] = report
    return reports


def read(
    codec: Codec,
    reports: Sequence[str],
    rank: PerReport,
    bits: PerReport | None = None,
    layers: int | None = None,
) -> np.ndarray:
    """Reports to columns (report, layer, subband, tx), which are zero past a report's rank.

    A length that does not fit its budget, `bits`, is refused.
    """
    fills_layers = layers in (None, rank)
    if type(rank) is int and not isinstance(bits, list) and fills_layers and _are_alike(reports):
        return np.array(_decode(codec, list(reports), rank, bits), np.complex64, order="C")
    count, groups = len(reports), defaultdict(list)
    budgets = [None] * count if bits is None else each(bits, count)
    rows = zip(reports, each(rank, count), budgets, strict=True)
    for position, (report, own_rank, budget) in enumerate(rows):
        require_bits(position, report)
        if report:
            groups[0 if codec.mixed_lengths else len(report), own_rank, budget].append(position)
    shape = count, layers or largest(rank), codec.subbands, codec.panel.ports
    columns = np.zeros(shape, np.complex64)
    for (_, own_rank, budget), positions in groups.items():
        try:
            decoded = _decode(codec, [reports[at] for at in positions], own_rank, budget)
        except MalformedReportError as error:
            raise MalformedReportError(positions[error.position], error.cause) from None
        columns[positions, :own_rank] = decoded
    return columns


def _decode(codec: Codec, alike: list[str], rank: int, budget: int | None) -> np.ndarray:
    if budget is not None:
        lengths = list(map(len, alike))
        for position in map(lengths.index, dict.fromkeys(lengths)):
            _require_fit(codec, position, alike[position], rank, budget)
    decoded = codec.decode(alike, rank)
    if decoded.shape != (expected := (len(alike), rank, codec.subbands, codec.panel.ports)):
        raise ModelError(f"{codec.name} decoded to the shape {decoded.shape}, not {expected}.")
    return decoded


def _are_alike(reports: Sequence[str]) -> bool:
    """Whether they are bits, and of one length above zero."""
    joined = "".join(reports)
    one_length = 0 < len(joined) == len(reports) * max(map(len, reports))
    return one_length and not _NOT_A_BIT.search(joined)


def require_bits(position: int, report: str) -> None:
    if stray := _NOT_A_BIT.search(report):
        cause = f"has the character {quote(stray[0])} at {stray.start()}; only 0 and 1 are bits"
        raise MalformedReportError(position, cause)


def encode(codec: Codec, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
    """`codec.encode`, held to its budget."""
    step = _SEARCHED_AT_ONCE.get(effort, len(vectors))
    reports = []
    for start in range(0, len(vectors), step):
        stop_if_abandoned()
        reports += codec.encode(vectors[start : start + step], bits, effort)
    if len(reports) != len(vectors) or max(map(len, reports)) > bits:
        raise ModelError(f"{codec.name} did not write one report of at most {bits} bits a channel.")
    return reports


def _require_fit(codec: Codec, position: int, report: str, rank: int, bits: int) -> None:
    length, expected = len(report), codec.report_length(report[:bits].ljust(bits, "0"), rank)
    if length > bits or expected not in (None, length):
        fitting = f"not {expected}, for" if expected not in (None, length) else "which is over"
        cause = f"has the wrong length: {length} bits, {fitting} its budget of {bits}"
        raise MalformedReportError(position, cause)
