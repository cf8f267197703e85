"""Where reports stand in a stream. A real BS knows all this from its configuration and the slot."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from csilink.channel.eigen import MAX_RANK
from csilink.errors import ReportError
from csilink.formats.per_report import compact, each, joined, picked
from csilink.options import MAX_EVERY, MAX_STEP

LONGEST_ID = 64
_Value = TypeVar("_Value")
_PerUe: TypeAlias = _Value | Annotated[list[_Value], Field(fail_fast=True)]
_Number = Annotated[int, Field(ge=0, le=MAX_STEP)]


class Turn(NamedTuple):
    """One UE's part in a step."""

    ue: int
    # The stream's step at which it joined, which tells it from an earlier UE with its ID.
    joined: int
    # How many earlier steps have named it.
    step: int
    # How many reports have been due, up to and with this step.
    reports: int
    due: bool
    # The steps from its last report that was due to its next.
    every: int
    # The largest rank that it has been allowed.
    layers: int

    def restarts(self, refresh: int | None) -> bool:
        """Whether both ends know that this report needs no earlier one."""
        return not ((self.reports - 1) % refresh if refresh else self.reports - 1)


# The fields of a slot that hold those of its turns, but for `ues`.
_COLUMNS = "joined", "steps", "reports", "due", "every", "layers"


class Slot(BaseModel):
    """`step` counts the sender's calls. `codec_id` is the pairing ID of the codec's single reports,
    `memory` says whether these are coded against earlier ones, and `check` whether they have a bit
    by which the BS can tell that it holds the right ones.

    The fields after `ues` are one value, or one for each UE. Those left out are as for UEs that
    have been in every step, and report as often as their codec can.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Annotated[str, Field(max_length=LONGEST_ID)]
    step: _Number
    codec_id: Annotated[str, Field(max_length=LONGEST_ID)]
    memory: bool = False
    check: bool = False
    refresh: Annotated[int, Field(ge=1, le=MAX_STEP)] | None = None
    ues: Annotated[list[_Number], Field(fail_fast=True)] = []
    joined: _PerUe[_Number] = 0
    steps: _PerUe[_Number] | None = None
    reports: _PerUe[_Number] | None = None
    due: _PerUe[bool] | None = None
    every: _PerUe[Annotated[int, Field(ge=1, le=MAX_EVERY)]] | None = None
    layers: _PerUe[Annotated[int, Field(ge=1, le=MAX_RANK)]]

    @model_validator(mode="after")
    def _one_for_each(self) -> Self:
        for name in _COLUMNS:
            if isinstance(values := getattr(self, name), list) and len(values) != len(self.ues):
                raise ValueError(f"{name} has {len(values)} values for {len(self.ues)} UEs")
        if self.check and not self.memory:
            raise ValueError("only reports with memory have a check")
        return self

    def at(self, step: int, turns: Sequence[Turn], **shared: Any) -> Self:
        """Another step of a sender's own stream, which needs no checking."""
        ues, *columns = map(list, zip(*turns, strict=True))
        own = zip(_COLUMNS, map(compact, columns), strict=True)
        return self.model_copy(update=dict(own, step=step, ues=ues, **shared))

    def of_format_2(self, pairing_id: str, count: int) -> Self:
        """There a stream was the same UEs in every step, and its ID alone told of a memory."""
        if later := self.model_fields_set - {"id", "step", "codec_id", "layers", "refresh"}:
            raise ReportError(f"A step of format 2 does not have {min(later)!r}.")
        fields = {"ues": list(range(count)), "memory": pairing_id != self.codec_id}
        return self.model_copy(update=fields)

    @property
    def shared(self) -> tuple[object, ...]:
        """What the parts of one step have in common."""
        return self.id, self.step, self.codec_id, self.memory, self.check, self.refresh

    def turns(self, periods: int) -> list[Turn]:
        """For a codec whose reports hold so many periods."""
        step, count = self.step, len(self.ues)
        usual = 0, step, step // periods + 1, step % periods == 0, periods, 1
        stated = self.joined, self.steps, self.reports, self.due, self.every, self.layers
        values: list[Any] = [
            one if own is None else own for own, one in zip(stated, usual, strict=True)
        ]
        columns = [each(value, count) for value in values]
        return list(map(Turn, self.ues, *columns))

    def part(self, rows: Iterable[int]) -> Self:
        columns = {name: picked(getattr(self, name), rows) for name in _COLUMNS}
        return self.model_copy(update={"ues": [self.ues[row] for row in rows], **columns})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        counts = [len(part.ues) for part in parts]
        columns = {name: joined([getattr(one, name) for one in parts], counts) for name in _COLUMNS}
        ues = [ue for part in parts for ue in part.ues]
        return parts[0].model_copy(update={"ues": ues, **columns})
