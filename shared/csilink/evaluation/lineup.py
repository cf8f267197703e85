"""The rows of an evaluation: those asked for, then the baselines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from csilink.codecs.base import Codec, Model
from csilink.codecs.codebooks.doppler import rivals
from csilink.codecs.codebooks.names import codebooks
from csilink.errors import OptionError, is_whole, quote
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import CodecScheme, Precoders, Scheme, StoredScheme, distinct
from csilink.registry import load_model, shipped_names


class Lineup(NamedTuple):
    """`standard` gives the combination of each row that is standard eType II at its full length."""

    schemes: list[Scheme]
    asked: int
    standard: dict[int, int]

    def label(self, row: int) -> str:
        scheme = self.schemes[row]
        return f"{scheme.name}@{scheme.budget:g}"

    def find(self, row: str | int) -> int:
        """A row by its NAME, by NAME@BITS, or by its position from 0."""
        labels = [self.label(index) for index in range(len(self.schemes))]
        if is_whole(row) and 0 <= int(row) < len(labels):
            return int(row)
        found = [i for i, scheme in enumerate(self.schemes) if row in (scheme.name, labels[i])]
        if len(found) == 1:
            return found[0]
        choices = ", ".join(labels[index] for index in found) or ", ".join(labels)
        cause = "is the name of several rows" if found else "is not a row"
        raise OptionError(f"{quote(row)} {cause}. Give a position from 0, or one of {choices}.")


def line_up(
    setup: Setup,
    models: Sequence[Model] | None,
    budgets: Sequence[int | None],
    effort: int,
    precoders: Mapping[str, tuple[Precoders, float]],
    baselines: bool,
) -> Lineup:
    """Without `models`, all that are installed for this geometry and can meet the options.
    Budgets that none of the learned ones meets are an error.

    Over time a budget is for one period, and the baselines gain the single reports of each codec
    with memory, and the Doppler codebook.
    """
    geometry, rank = (setup.geometry.panel, setup.geometry.subbands), setup.rank
    options: dict[str, object] = {"rank": rank, "effort": effort}
    if setup.timing:
        options |= {"ahead": setup.timing.ahead, "refresh": setup.timing.refresh}

    def row(codec: Codec, bits: int | None, memory: bool = True) -> CodecScheme:
        every = codec.periods if setup.timing else 1
        bits = bits * every if bits and is_whole(bits) else bits
        return CodecScheme(codec, {**options, "bits": bits, "every": every}, memory)

    asked = [row(model.codec_for(*geometry), bits) for model in models or [] for bits in budgets]
    refusals: list[OptionError] = []
    for model in map(load_model, shipped_names(*geometry) if models is None else []):
        for bits in budgets if model.learned else [None]:
            try:
                asked.append(row(model.codec_for(*geometry), bits))
            except OptionError as refusal:
                if model.learned and bits is not None:
                    refusals.append(refusal)
    if refusals and not any(one.codec.learned for one in asked):
        raise refusals[0]
    asked = distinct(asked)
    counted = (setup.timing.ues, setup.timing.steps) if setup.timing else (len(setup.channels),)
    shape = *counted, geometry[1], geometry[0].ports, rank
    own = [StoredScheme(name, *entry, shape) for name, entry in precoders.items()]
    if not asked and not own:
        raise OptionError(
            f"No model here fits {geometry[0]}, {geometry[1]} subbands and these options."
        )

    usual = [
        book
        for book in [*codebooks(*geometry), *(rivals(*geometry) if setup.timing else [])]
        if book.baseline and rank <= book.max_rank
    ]
    remembering = [one for one in asked if setup.timing and one.codec.memory]
    added = [CodecScheme(one.codec, one.options, memory=False) for one in remembering]
    added += [row(book, None) for book in usual]
    added = distinct([*asked, *added])[len(asked) :] if baselines else []
    rows: list[Scheme] = [*asked, *own, *added]
    numbers = {row(book, None).key: book.combination for book in usual}
    standard = {
        place: combination
        for place, one in enumerate(rows)
        if isinstance(one, CodecScheme) and (combination := numbers.get(one.key))
    }
    return Lineup(rows, len(asked) + len(own), standard)
