"""What a UE knows of the states that the BS holds.

A report always refers to its UE's newest state that is not known to be missing. A state is missing
if its report was lost, or referred to a missing one. So the BS needs only its latest state.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

LATEST_NACK = 8
# No report goes back further. So a UE that is wrong about the BS starts afresh within so many.
MAX_AGE = LATEST_NACK + 2


class _Kept(NamedTuple):
    state: np.ndarray
    parent: int | None


class Ledger:
    """Reports are numbered from 1, and `reports` is the last one's number."""

    def __init__(self) -> None:
        self.reports = 0
        self._kept: dict[int, _Kept] = {}
        # The UE's own steps at which its last reports were due.
        self._steps: deque[int] = deque(maxlen=MAX_AGE)

    def reference(self) -> tuple[np.ndarray | None, int]:
        """The state to code the next report against, and its age: 0 where there is none."""
        for number in reversed(self._kept):
            return self._kept[number].state, self.reports + 1 - number
        return None, 0

    def add(self, step: int, state: np.ndarray | None, age: int, restart: bool) -> None:
        """A report, which names the state of that age and may leave a new one."""
        self.reports += 1
        self._steps.append(step)
        self._kept.pop(self.reports - MAX_AGE, None)
        if state is not None:
            self._kept[self.reports] = _Kept(state, self.reports - age if age else None)
        elif restart:
            # It must not go back to a state which this report was to replace.
            self._kept.clear()

    def lost(self, step: int) -> None:
        """A NACK for one of the UE's steps. Where no report was due, none was lost."""
        if step in self._steps:
            missing = {self.reports + 1 - len(self._steps) + self._steps.index(step)}
            for number, (_, parent) in list(self._kept.items()):
                if number in missing or parent in missing:
                    missing.add(number)
                    del self._kept[number]
        elif self.reports > len(self._steps) and step < self._steps[0]:
            # The states since may all rest on that one, and none from before it is left.
            self._kept.clear()
