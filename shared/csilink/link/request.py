"""A caller's options for some reports, checked against a codec."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from csilink.channel.noise import mean_power
from csilink.codecs.base import Budget, Codec
from csilink.errors import OptionError, counted, is_whole, quote
from csilink.formats.header import Header
from csilink.formats.per_report import PerReport, compact
from csilink.formats.reports import Reports
from csilink.options import MAX_STEP, OPTIONS, Option

_NUMBERS = int, float, np.integer, np.floating


class Request:
    """`each` has an array for each option that was given, with one value a report.

    `bits` and `rank` are always there. The bits count the header too, and are no more than the
    codec can use. Under the rank "auto", `rank` is the most that the UE may choose. A request for
    no reports keeps one row, so that it still states its options. An SNR that is still to be found
    is NaN.
    """

    def __init__(self, header: Header, effort: int, each: dict[str, np.ndarray]) -> None:
        self.header, self.effort, self.each = header, effort, each
        self._choices: dict[tuple[Header, int, int], dict[int, int]] = {}

    @classmethod
    def checked(cls, codec: Codec, count: int, options: Mapping[str, Any]) -> Self:
        """From those of `csilink.options`. How the channels lie is not looked at here."""
        given = checked_options(options, count)
        return cls._met(codec, count, _header(given), given)

    @classmethod
    def of(cls, codec: Codec, reports: Reports) -> Self:
        """What reports state beside their bits, at the BS."""
        codec.check_rank(reports.layers)
        stated = {"bits": reports.bits, "rank": reports.rank, "max_rank": reports.max_rank}
        return cls._met(codec, len(reports), reports.header, checked_options(stated))

    @classmethod
    def _met(cls, codec: Codec, count: int, header: Header, given: Mapping[str, Any]) -> Self:
        rows = max(count, 1)
        each = {
            name: np.full(rows, value)
            for name, value in given.items()
            if OPTIONS[name].each and value not in ("auto", [])
        }
        if given.get("denoise_snr_db") == "auto":
            each["denoise_snr_db"] = np.full(rows, np.nan)
        caps = np.minimum(each.pop("max_rank", codec.max_rank), codec.max_rank)
        ranks = np.full(rows, caps if header.auto else each.get("rank", 1))
        asked = each["bits"].tolist() if "bits" in each else [None] * rows
        pairs = list(zip(asked, ranks.tolist(), strict=True))
        met = {pair: _budget(codec, header, *pair) for pair in dict.fromkeys(pairs)}
        each["bits"], each["rank"] = np.array([met[pair] for pair in pairs]), ranks.astype(np.int64)
        return cls(header, given.get("effort", 0), each)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Of one `kind`."""
        first = parts[0]
        each = {name: np.concatenate([one.each[name] for one in parts]) for name in first.each}
        return cls(first.header, first.effort, each)

    def __getitem__(self, rows: range | list[int]) -> "Request":
        """For some of its reports, in rising order."""
        if len(rows) in (0, len(self.pairs)):
            return self
        each = {name: values[rows] for name, values in self.each.items()}
        return Request(self.header, self.effort, each)

    @cached_property
    def kind(self) -> Hashable:
        """Requests of one kind can be joined, whatever their values."""
        return self.header, self.effort, frozenset(self.each)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Each report's bits and rank."""
        return list(zip(self.each["bits"].tolist(), self.each["rank"].tolist(), strict=True))

    @cached_property
    def stated(self) -> tuple[PerReport, PerReport]:
        """The bits and the rank, as reports state them."""
        return compact(self.each["bits"].tolist()), compact(self.each["rank"].tolist())

    @cached_property
    def layers(self) -> int:
        """The largest rank."""
        return max(rank for _, rank in self.pairs)

    @cached_property
    def longest(self) -> int:
        """The largest budget."""
        return max(self.pairs)[0]

    def values(self, name: str, default: Any) -> list[Any]:
        """An option's, or the default, for each report."""
        return self.each[name].tolist() if name in self.each else [default] * len(self.pairs)

    def choices(self, codec: Codec, header: Header, left: int, cap: int) -> dict[int, int]:
        """The ranks that a report may have with so many bits behind its header, and their budgets.

        A stream's check comes out of the codec's own bits, and so makes no budget too small.
        """
        if (asked := (header, left, cap)) not in self._choices:
            budgets = {rank: codec.budget(rank) for rank in header.ranks(cap)}
            self._choices[asked] = {
                rank: min(left, most)
                for rank, (least, _, most) in budgets.items()
                if least <= left + header.check
            }
        return self._choices[asked]

    @cached_property
    def finds_snr(self) -> bool:
        """Whether that of the estimates is still to be found."""
        return bool(np.isnan(self.each.get("denoise_snr_db", 0)).any())

    def for_estimates(self, snr_db: Sequence[float] | np.ndarray) -> "Request":
        """With the SNR that was found for each, where it was "auto"."""
        if not self.finds_snr:
            return self
        return Request(self.header, self.effort, self.each | {"denoise_snr_db": np.array(snr_db)})

    def noise(self, estimates: np.ndarray) -> np.ndarray | None:
        """Each report's noise power, in the units of its estimate.

        estimates: complex64 (report, frequency, rx, tx), before any denoising.
        """
        if "snr_db" not in self.each:
            return self.each.get("noise_power")
        return np.multiply(mean_power(estimates), self._noise_shares)

    @cached_property
    def _noise_shares(self) -> np.ndarray:
        # An estimate holds its own noise's power too.
        own = 10 ** (-self.each.get("denoise_snr_db", np.inf) / 10)
        return np.asarray(10 ** (-self.each["snr_db"] / 10) / (1 + own))


def whole_budget(codec: Codec, header: Header, cap: int) -> Budget:
    """The codec's, over the ranks that a report may have, and with its header."""
    codec.check_rank(cap)
    width = header._replace(check=False).width(cap, codec.subbands)
    least, defaults, most = zip(*map(codec.budget, header.ranks(cap)), strict=True)
    return Budget(width + least[0], width + max(defaults), width + max(most))


def checked_options(options: Mapping[str, Any], count: int | None = None) -> dict[str, Any]:
    """Those that are not None, as far as they can be checked without a codec."""
    return {
        name: _checked(name, OPTIONS[name], value, count)
        for name, value in options.items()
        if value is not None and OPTIONS[name].kind is not str
    }


def require_known(options: Mapping[str, Any], kind: Any, what: str) -> None:
    """Refuse a name that this class of `csilink.options` does not have."""
    if not options.keys() <= (known := kind.__optional_keys__):
        unknown = quote(min(options.keys() - known))
        raise OptionError(
            f"{unknown} is no option of {what}. Those are {', '.join(sorted(known))}."
        )


def _checked(name: str, option: Option, value: Any, count: int | None) -> Any:
    if isinstance(value, str) and value in option.words:
        return value
    plain = value.tolist() if hasattr(value, "tolist") else value
    if option.kind is bool:
        if not isinstance(plain, bool):
            raise OptionError(f"{name} takes True or False, not {quote(value)}.")
        return plain
    several = option.each and isinstance(plain, list | tuple | range)
    if several and count not in (None, len(plain)):
        raise OptionError(f"{name} has {len(plain)} values for {counted(count or 0, 'report')}.")
    (least, most), whole = option.bounds, option.kind is int
    for one in plain if several else [plain]:
        number = is_whole(one) or (
            not whole and isinstance(one, _NUMBERS) and type(one) is not bool
        )
        if not (option.kind and number):
            kinds = ["a whole number" if whole else "a number"] if option.kind else []
            takes = " or ".join([*kinds, *(f'"{word}"' for word in option.words)])
            raise OptionError(f"{name} takes {takes}, not {quote(one)}.")
        if not least <= one <= most:
            span = f"from {least:g} " + ("up" if most in (math.inf, MAX_STEP) else f"to {most:g}")
            raise OptionError(f"{name} lies {span}, not {quote(one)}.")
    assert option.kind
    return [option.kind(one) for one in plain] if several else option.kind(plain)


def _header(given: Mapping[str, Any]) -> Header:
    auto, told = given.get("rank") == "auto", given.keys() & {"snr_db", "noise_power"}
    if "max_rank" in given and not auto:
        raise OptionError('max_rank caps rank="auto", and cannot go with a fixed rank.')
    if (auto or "cqi" in given) and not told:
        wish = 'rank="auto"' if auto else "A CQI"
        raise OptionError(f"{wish} depends on the noise. Give snr_db (--snr-db) or noise_power.")
    if len(told) > 1:
        raise OptionError("Give snr_db or noise_power, and not both.")
    return Header(auto, given.get("cqi", "wideband") if told else None, given.get("monitor", False))


def _budget(codec: Codec, header: Header, bits: int | None, cap: int) -> int:
    """The bits that a report may take."""
    if not (width := header._replace(check=False).width(cap, codec.subbands)):
        return codec.check_options(bits, cap)
    ranks, (least, default, most) = header.ranks(cap), whole_budget(codec, header, cap)
    if bits is None:
        return default
    if bits < least:
        names = "rank indicator" * bool(ranks[1:]), header.cqi and f"{header.cqi} CQI"
        fields = " and ".join(f"the {n}" for n in (*names, "quality" * header.monitor) if n)
        raise OptionError(
            f"{codec.name} cannot meet a budget of {quote(bits)} bits. At rank {ranks[0]} it "
            f"needs {least}, of which {width} are for {fields}."
        )
    return min(bits, most)
