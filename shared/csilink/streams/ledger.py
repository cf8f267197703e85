"""What the UEs know of the states that the BS holds.

A report always refers to its UE's newest state that is not known to be missing. A state is missing
if its report was lost, or referred to a missing one. So the BS needs only its latest state.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

LATEST_NACK = 8
NEVER = -1


class _Step(NamedTuple):
    """For each UE: its state after the step, the step that it came from, and whether it counts."""

    number: int
    states: np.ndarray
    parents: np.ndarray
    held: np.ndarray


class Ledger:
    def __init__(self, blank: np.ndarray) -> None:
        self._recent: deque[_Step] = deque()
        # Each UE's newest state that no NACK can reach any more, and its step.
        self._settled, self._settled_at = blank, np.full(len(blank), NEVER)

    def references(self, step: int, max_age: int) -> tuple[np.ndarray, np.ndarray]:
        """The states to code this step against, and their ages: 0 where there is none."""
        if self._recent and self._recent[-1].held.all():
            return self._recent[-1].states, np.ones(len(self._settled), np.int64)
        states, steps = np.empty_like(self._settled), self._settled_at.copy()
        wanting = np.ones(len(steps), bool)
        for past in reversed(self._recent):
            if (found := wanting & past.held).any():
                states[found], steps[found] = past.states[found], past.number
                wanting &= ~found
        states[wanting] = self._settled[wanting]
        return states, np.where((steps == NEVER) | (step - steps > max_age), 0, step - steps)

    def add(self, step: int, states: np.ndarray, ages: np.ndarray, sent: np.ndarray) -> None:
        self._recent.append(_Step(step, states, np.where(ages, step - ages, NEVER), sent))
        if len(self._recent) > LATEST_NACK + 1:
            number, states, _, held = self._recent.popleft()
            if held.all():
                self._settled = states
            else:
                self._settled[held] = states[held]
            self._settled_at[held] = number

    def lost(self, mask: np.ndarray, ago: int) -> None:
        if ago >= len(self._recent):
            # The states since may all rest on that one, and none from before it is left.
            self.forget(mask)
            return
        first, *later = list(self._recent)[-1 - ago :]
        missing = {first.number: mask}
        first.held[mask] = False
        for past in later:
            broken = np.any([some & (past.parents == at) for at, some in missing.items()], axis=0)
            past.held[broken], missing[past.number] = False, broken

    def forget(self, mask: np.ndarray) -> None:
        self._settled_at[mask] = NEVER
        for past in self._recent:
            past.held[mask] = False
