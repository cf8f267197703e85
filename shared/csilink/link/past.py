"""Each UE's own state, and those of several as a codec takes them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from csilink.codecs.base import NO_STATE, Coded, Memory, Past
from csilink.formats.slot import Turn


class Recall(NamedTuple):
    """What one UE's report is coded against, as in `Past`."""

    state: np.ndarray
    age: int
    restart: bool

    @classmethod
    def of(
        cls, memory: Memory, state: np.ndarray | None, age: int, turn: Turn, refresh: int | None
    ) -> Self:
        """With blank layers for those that the state lacks, as it does when a rank is new."""
        if state is None or len(state) < turn.layers:
            known = [] if state is None else list(state)
            state = np.array(known + [memory.blank] * (turn.layers - len(known)))
        return cls(state, age, turn.restarts(refresh))

    @property
    def kind(self) -> tuple[int, bool]:
        """Those of one kind can be stacked."""
        return len(self.state), self.restart


class After(NamedTuple):
    """For each UE: any state that its report leaves, and the age of the one that it names."""

    states: list[np.ndarray | None]
    ages: list[int]

    @classmethod
    def none(cls, count: int) -> Self:
        return cls([None] * count, [NO_STATE] * count)

    def keep(self, rows: Sequence[int], coded: Coded) -> None:
        if coded.states is not None and coded.ages is not None:
            for row, state, age in zip(rows, coded.states, coded.ages.tolist(), strict=True):
                # A copy, so that a UE that stays away does not keep its whole batch alive.
                self.states[row], self.ages[row] = None if age == NO_STATE else state.copy(), age


def stacked(recalls: Sequence[Recall] | None, rows: Sequence[int]) -> Past | None:
    if recalls is None:
        return None
    states, ages, restarts = zip(*(recalls[row] for row in rows), strict=True)
    return Past(np.array(states), np.array(ages), restarts[0])
