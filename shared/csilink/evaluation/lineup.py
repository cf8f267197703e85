"""The rows of an evaluation: those asked for, then the baselines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from csilink.codecs.base import Model
from csilink.codecs.codebooks.doppler import rivals
from csilink.codecs.codebooks.names import codebooks
from csilink.errors import OptionError, is_whole, quote
from csilink.evaluation.candidates import SchemeMaker
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import AnyScheme, CodecScheme, Precoders, SrsScheme, StoredScheme
from csilink.groups import groups
from csilink.panel import Panel
from csilink.registry import load_model, shipped_names


class Row(NamedTuple):
    """It shows the best of the schemes that it `tried`, each within `budget` bits a step."""

    name: str
    budget: float
    tried: tuple[int, ...]

    @property
    def label(self) -> str:
        return f"{self.name}@{self.budget:g}"


class Lineup:
    """The schemes to run, each once, and the rows that choose among them. The first were `asked`.

    `standard` are the schemes of standard eType II at its full length, which draw its curve.
    Over time, `equal` has those that it tries within a budget.
    """

    def __init__(self) -> None:
        self.schemes: list[AnyScheme] = []
        self.rows: list[Row] = []
        self.asked, self.standard = 0, tuple[int, ...]()
        self.equal: dict[float, tuple[int, ...]] = {}
        self._places: dict[object, int] = {}

    def enter(self, schemes: Sequence[AnyScheme]) -> tuple[int, ...]:
        """Their places among those to run."""
        for scheme in schemes:
            if self._places.setdefault(scheme.key, len(self.schemes)) == len(self.schemes):
                self.schemes.append(scheme)
        return tuple(self._places[scheme.key] for scheme in schemes)

    def add(self, name: str, budget: float, tried: Sequence[AnyScheme]) -> None:
        """A row, unless there is the same one already."""
        row = Row(name, budget, self.enter(tried))
        if tried and row not in self.rows:
            self.rows.append(row)

    def find(self, row: str | int) -> int:
        """A row by its NAME, by NAME@BITS, or by its position from 0."""
        if is_whole(row) and 0 <= int(row) < len(self.rows):
            return int(row)
        found = [place for place, one in enumerate(self.rows) if row in (one.name, one.label)]
        if len(found) == 1:
            return found[0]
        choices = ", ".join(self.rows[place].label for place in found or range(len(self.rows)))
        cause = "is the name of several rows" if found else "is not a row"
        raise OptionError(f"{quote(row)} {cause}. Give a position from 0, or one of {choices}.")


def line_up(
    setup: Setup,
    models: Sequence[Model] | None,
    budgets: Sequence[float | None],
    effort: int,
    precoders: Mapping[str, tuple[Precoders, float]],
    baselines: bool,
) -> Lineup:
    """Without `models`, all that are installed for this geometry and can meet the options.

    Over time, the baselines have the same budgets as the rows asked for: the single reports of
    each codec with memory, and each family of codebooks at its best.
    """
    panel, subbands = geometry = setup.geometry.panel, setup.geometry.subbands
    timing = setup.timing
    candidates = SchemeMaker(setup, effort)
    coded = _asked(candidates, models, budgets, geometry)
    counted = (timing.ues, timing.steps) if timing else (len(setup.channels),)
    shape = *counted, subbands, panel.ports, setup.rank
    own = [[StoredScheme(name, *entry, shape, setup.auto)] for name, entry in precoders.items()]
    if not coded and not own:
        raise OptionError(f"No model here fits {panel}, {subbands} subbands and these options.")
    usual = [*codebooks(*geometry), *(rivals(*geometry) if timing else [])]
    usual = [
        book for book in usual if book.baseline and (setup.auto or setup.rank <= book.max_rank)
    ]
    etype2, lineup = [book for book in usual if book.combination], Lineup()

    asked: list[Sequence[AnyScheme]] = [*coded, *own]
    if setup.srs:
        asked += [[SrsScheme()], *(list(map(SrsScheme, tried)) for tried in coded)]
    for tried in asked:
        lineup.add(tried[0].name, _budget(tried), tried)
    lineup.asked = len(lineup.rows)
    if baselines and timing:
        for tried in coded:
            if (codec := tried[0].codec).memory:
                budget = _budget(tried)
                lineup.add(f"{codec.name}-single", budget, candidates.single(codec, budget))
        # Of all that is installed, the codebooks run at their own lengths, and get no rivals there.
        leaders = [_budget(tried) for tried in coded if models or tried[0].codec.learned]
        for family, members in groups(book.family for book in usual):
            for budget in [*leaders, *map(_budget, own)]:
                equal = candidates.of_family([usual[member] for member in members], budget)
                lineup.add(family, budget, equal)
                if usual[members[0]].combination:
                    lineup.equal[budget] = lineup.enter(equal)
    elif baselines:
        for book in usual:
            (whole,) = candidates.whole(book)
            lineup.add(whole.name, whole.budget, [whole])
    curve = [scheme for book in etype2 for scheme in candidates.whole(book)]
    if not baselines:
        keys = {scheme.key for scheme in lineup.schemes}
        curve = [scheme for scheme in curve if scheme.key in keys and not timing]
    lineup.standard = lineup.enter(curve)
    return lineup


def _budget(tried: Sequence[AnyScheme]) -> float:
    return max(scheme.budget for scheme in tried)


def _asked(
    candidates: SchemeMaker,
    models: Sequence[Model] | None,
    budgets: Sequence[float | None],
    geometry: tuple[Panel, int],
) -> list[list[CodecScheme]]:
    """Of all installed models, some may refuse a budget, as long as a learned one meets one."""
    if models is not None:
        codecs = [model.codec_for(*geometry) for model in models]
        return [candidates.asked(codec, bits) for codec in codecs for bits in budgets]
    rows, refusals = [], []
    for model in map(load_model, shipped_names(*geometry)):
        for bits in budgets if model.learned else [None]:
            try:
                rows.append(candidates.asked(model.codec_for(*geometry), bits))
            except OptionError as refusal:
                if model.learned and bits is not None:
                    refusals.append(refusal)
    if refusals and not any(first.codec.learned for first, *_ in rows):
        raise refusals[0]
    return rows
