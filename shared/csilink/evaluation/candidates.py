"""The ways to spend a budget of bits a step: short reports often, or long ones seldom."""

import math
from bisect import bisect
from collections.abc import Sequence
from numbers import Real
from typing import Any

from csilink.codecs.base import Budget, Codec
from csilink.errors import OptionError, counted, quote
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import CodecScheme
from csilink.formats.header import Header
from csilink.groups import groups
from csilink.link.request import whole_budget

# Of a codebook's combinations, the best for a report's bits is the longest that fits whole, or one
# of the next two with fewer coefficients. Still longer ones spend the bits on their bitmaps.
_NEAREST = 3


class SchemeMaker:
    """Makes schemes for a setup. Without its `timing`, there is only one period."""

    def __init__(self, setup: Setup, effort: int) -> None:
        self._timing, self._rank = setup.timing, setup.rank
        self._header = Header(auto=True, cqi="wideband") if setup.auto else Header()
        self._options: dict[str, Any] = {"rank": setup.rank, "effort": effort}
        if setup.auto:
            # Each link's own noise comes with its channel.
            self._options |= {"rank": "auto", "max_rank": setup.rank, "noise_power": 1}
        if timing := setup.timing:
            self._options |= {"ahead": timing.ahead, "refresh": timing.refresh}

    def asked(self, codec: Codec, budget: float | None) -> list[CodecScheme]:
        """At least one. Its default bits are for its own period."""
        if not (timing := self._timing):
            return [self._scheme(codec, budget, 1)]
        if budget is None:
            budget = self._scheme(codec, None, codec.periods).budget
        if not isinstance(budget, Real) or isinstance(budget, bool) or not math.isfinite(budget):
            raise OptionError(f"bits takes a number, not {quote(budget)}.")
        periods = [timing.every] if timing.every else self._periods(codec) or [codec.periods]
        if found := self._at(codec, budget, periods):
            return found
        raise OptionError(
            f"{codec.name} cannot meet a budget of {budget:g} bits a step. Its shortest report has "
            f"{self._budget(codec).least} bits, and the longest period here is "
            f"{counted(periods[-1], 'step')}."
        )

    def single(self, codec: Codec, budget: float) -> list[CodecScheme]:
        """Without its memory."""
        return self._at(codec, budget, self._periods(codec), memory=False)

    def whole(self, book: Codec) -> list[CodecScheme]:
        """At its full length."""
        return [self._scheme(book, None, every) for every in self._periods(book)]

    def of_family(self, books: Sequence[Codec], budget: float) -> list[CodecScheme]:
        """Those that can be the best of these combinations."""
        lowest, found = self._header.ranks(self._rank)[0], []
        for _, members in groups(book.periods for book in books):
            alike = sorted((books[n] for n in members), key=lambda book: self._budget(book).most)
            lengths = [self._budget(book).most for book in alike]
            # At a lower rank, longer combinations fit whole.
            shortest = sorted(self._budget(book, lowest).most for book in alike)
            for every in self._periods(alike[0]):
                fitting = bisect(lengths, bits := _bits(budget, every))
                first = max(0, min(fitting - 1, len(alike) - _NEAREST))
                for book in alike[first : max(bisect(shortest, bits) - 1, 0) + _NEAREST]:
                    found += self._at(book, budget, [every])
                if bits >= lengths[-1]:
                    break
        return found

    def _at(
        self, codec: Codec, budget: float, periods: Sequence[int], memory: bool = True
    ) -> list[CodecScheme]:
        """At each period whose bits make a report, until a longer one would buy no more."""
        (least, _, most), found = self._budget(codec), []
        for every in periods:
            if (bits := _bits(budget, every)) >= least:
                found.append(self._scheme(codec, bits, every, memory))
            if bits >= most:
                break
        return found

    def _budget(self, codec: Codec, cap: int | None = None) -> Budget:
        most = min(self._rank, codec.max_rank) if self._header.auto else self._rank
        return whole_budget(codec, self._header, cap or most)

    def _periods(self, codec: Codec) -> list[int]:
        return [n for n in self._timing.periods if n >= codec.periods] if self._timing else [1]

    def _scheme(
        self, codec: Codec, bits: float | None, every: int, memory: bool = True
    ) -> CodecScheme:
        return CodecScheme(codec, self._options | {"bits": bits, "every": every}, memory)


def _bits(budget: float, every: int) -> int:
    """A report's. Rounding must not take a bit from a budget such as 100 / 3."""
    return math.floor(budget * every + 1e-6)
