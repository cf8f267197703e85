"""What a UE knows of the states that the BS holds.

A report always refers to its UE's newest state that is not known to be missing. A state is missing
if its report was lost, or referred to a missing one. So the BS needs only its latest state.
"""

from collections import deque
from dataclasses import dataclass

from csilink.link.past import State

LATEST_NACK = 8
# No report goes back further. So a UE that is wrong about the BS starts afresh within so many.
MAX_AGE = LATEST_NACK + 2
# Nor does it go back to a state on which so many reports have failed.
_MOST_FAILURES = 3


@dataclass(slots=True)
class _Kept:
    state: State
    parent: int | None
    failures: int = 0


class Ledger:
    """Reports are numbered from 1, and `reports` is the last one's number."""

    def __init__(self) -> None:
        self.reports = 0
        self._kept: dict[int, _Kept] = {}
        # The UE's own steps at which its last reports were due.
        self._steps: deque[int] = deque(maxlen=MAX_AGE)

    def reference(self) -> tuple[State | None, int]:
        """The state to code the next report against, and its age: 0 where there is none."""
        for number in reversed(self._kept):
            return self._kept[number].state, self.reports + 1 - number
        return None, 0

    def add(self, step: int, state: State | None, age: int, restart: bool) -> None:
        """A report, which names the state of that age and may leave a new one."""
        self.reports += 1
        self._steps.append(step)
        self._kept.pop(self.reports - MAX_AGE, None)
        if state is not None:
            self._kept[self.reports] = _Kept(state, self.reports - age if age else None)
        elif restart:
            # It must not go back to a state which this report was to replace.
            self.forget()

    def lost(self, step: int) -> None:
        """A NACK for one of the UE's steps. Where no report was due, none was lost."""
        if step in self._steps:
            number = self.reports + 1 - len(self._steps) + self._steps.index(step)
            if report := self._kept.get(number):
                self._remove(number)
                if parent := self._kept.get(report.parent or 0):
                    parent.failures += 1
                    if parent.failures == _MOST_FAILURES:
                        self.forget()
        elif self.reports > len(self._steps) and step < self._steps[0]:
            # The states since may all rest on that one, and none from before it is left.
            self.forget()

    def forget(self) -> None:
        self._kept.clear()

    def _remove(self, lost: int) -> None:
        missing = {lost}
        for number, kept in list(self._kept.items()):
            if number in missing or kept.parent in missing:
                missing.add(number)
                del self._kept[number]
