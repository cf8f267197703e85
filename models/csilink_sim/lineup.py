"""The rows of a simulation: the models that were asked for, the codebooks, and the bounds."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from csilink.channel.observation import Geometry
from csilink.codecs.base import Codec, Model
from csilink.codecs.codebooks.base import Codebook
from csilink.codecs.codebooks.doppler import rivals
from csilink.codecs.codebooks.names import codebooks
from csilink.evaluation.schemes import CodecScheme, SrsScheme
from csilink_sim.feedback import UNQUANTISED, Feedback, Ideal
from csilink_sim.settings import RunSettings

DEFAULT_BITS = 32, 64, 128
PERIODS = 1, 2, 4, 8, 16
# Without a search: kinds of codebook, and every how many periods they report. Six beams give
# zero-forcing far more than four, but the standard has them only from 32 ports, and up to rank 2.
_SIX_BEAMS = ("etype2-c8", 8), ("etype2-c8", 4), ("etype2-c8", 2), ("doppler4-c9", 4)
_FOUR_BEAMS = ("etype2-c6", 8), ("etype2-c6", 4), ("etype2-c6", 2), ("doppler4-c7", 4)
# A search tries codebooks whose longest report is within these multiples of the model's bits.
_LEAST_SHARE, _MOST_SHARE = 0.5, 6
_TRUE = Ideal("perfect, delayed", true=True), Ideal("perfect, no delay", true=True, instant=True)


class CellRow(NamedTuple):
    """A model's `budget` is that of one period. Rows of one name and budget differ in `every`."""

    scheme: Feedback
    role: Literal["model", "baseline", "srs", "bound"]
    budget: int | None = None


class Contest(NamedTuple):
    """Who takes part. With `search`, they try each of the `periods`."""

    bits: Sequence[int]
    baselines: bool
    search: bool
    every: int | None
    periods: Sequence[int]
    true_bounds: bool

    def rows(
        self, models: Sequence[Model], geometry: Geometry, settings: RunSettings
    ) -> list[CellRow]:
        """A codebook gets its own most bits, unless `bits` are given and no model is learned."""
        any_learned, asked, books = any(one.learned for one in models), [], []
        for model in models:
            codec = model.codec_for(geometry.panel, geometry.subbands)
            if any_learned and isinstance(codec, Codebook):
                books.append(_scheme(codec, settings, every=self.every))
            else:
                for bits in self.bits or (DEFAULT_BITS if model.learned else (None,)):
                    asked += self._spending(codec, bits, settings)
        if self.baselines and self.search:
            budgets = [row.budget for row in asked if row.budget]
            low, high = _LEAST_SHARE * min(budgets), _MOST_SHARE * max(budgets)
            books += [
                one
                for book in _standard(geometry)
                for every in self._periods(book)
                if low <= (one := _scheme(book, settings, every=every)).budget <= high
                or (every == 1 and one.budget < low)
            ]
        elif self.baselines:
            books += usual_rivals(geometry, settings, self.periods[-1])
        unique = {row.scheme.key: row for row in reversed(asked)}
        rows = [*reversed(unique.values())]
        for one in books:
            if unique.setdefault(one.key, row := CellRow(one, "baseline", one.bits)) is row:
                rows.append(row)
        if settings.tdd:
            rows = _with_srs(rows)
        return rows + [CellRow(one, "bound") for one in (UNQUANTISED, *_TRUE * self.true_bounds)]

    def _spending(self, codec: Codec, bits: int | None, settings: RunSettings) -> list[CellRow]:
        """So many bits a period, at each period until a longer one would buy no more."""
        rows = []
        for every in [self.every] if self.every else self._periods(codec):
            one = _scheme(codec, settings, bits=bits and bits * every, every=every)
            rows.append(CellRow(one, "model", bits or one.bits))
            if bits and one.bits < bits * every:
                break
        return rows

    def _periods(self, codec: Codec) -> list[int]:
        """A report of several periods is tried as it is, and stretched to twice their time."""
        own = codec.periods
        tried = [n for n in self.periods if own == 1 or n in (own, 2 * own)]
        return tried if self.search and tried else [own]


def _with_srs(rows: Sequence[CellRow]) -> list[CellRow]:
    """The models alone, every report fused with the SRS, and the SRS alone."""
    fused = [
        row._replace(scheme=SrsScheme(row.scheme))
        for row in rows
        if isinstance(row.scheme, CodecScheme)
    ]
    return [*(row for row in rows if row.role == "model"), *fused, CellRow(SrsScheme(), "srs")]


def usual_rivals(geometry: Geometry, settings: RunSettings, longest: int) -> list[CodecScheme]:
    """Type I, and a few of the others at periods that suit them."""
    six = geometry.panel.ports >= 32 and settings.max_rank <= 2
    return [
        _scheme(book, settings, every=max(min(every, longest), book.periods))
        for kind, every in (("type1", 1), *(_SIX_BEAMS if six else _FOUR_BEAMS))
        for book in _standard(geometry)
        if book.name.startswith(kind)
    ]


def load_reference(geometry: Geometry, settings: RunSettings) -> Feedback:
    """The scheme whose load is the one that was asked for: the richest usual eType II."""
    usual = reversed(usual_rivals(geometry, settings, 1))
    return next((one for one in usual if one.name.startswith("etype2")), UNQUANTISED)


def _standard(geometry: Geometry) -> list[Codebook]:
    shape = geometry.panel, geometry.subbands
    books = (book for book in codebooks(*shape) if book.name.startswith(("type1", "etype2")))
    return [*books, *rivals(*shape)]


def _scheme(codec: Codec, settings: RunSettings, **own: Any) -> CodecScheme:
    options = {"rank": "auto", "max_rank": settings.max_rank, "noise_power": 1}
    return CodecScheme(codec, options | {"effort": settings.effort, "ahead": settings.ahead} | own)
