"""Which UEs a sender's last calls named, so that a NACK can name a call's rows."""

from collections import deque
from typing import NamedTuple

import numpy as np

# So many rows are kept, and never fewer runs than this. A run counts as so many rows at least.
_MOST_ROWS, _LEAST_RUNS, _RUN_ROWS = 1 << 16, 16, 64


class _Run(NamedTuple):
    """Calls in a row that name the same UEs, with each one's own step at the first."""

    first: int
    ues: np.ndarray
    steps: np.ndarray


class Calls:
    def __init__(self) -> None:
        self.count, self._rows = 0, 0
        self._runs: deque[_Run] = deque()

    @property
    def nbytes(self) -> int:
        return 16 * self._rows

    def add(self, ues: list[int], steps: list[int]) -> None:
        if not self._runs or self.back(0) != (ues, [step - 1 for step in steps]):
            self._runs.append(_Run(self.count, np.array(ues), np.array(steps)))
            self._rows += max(len(ues), _RUN_ROWS)
            while self._rows > _MOST_ROWS and len(self._runs) > _LEAST_RUNS:
                self._rows -= max(len(self._runs.popleft().ues), _RUN_ROWS)
        self.count += 1

    def back(self, ago: int) -> tuple[list[int], list[int]] | None:
        """The UEs of the call so many before the last, and their own steps, if that is kept."""
        call = self.count - 1 - ago
        for first, ues, steps in reversed(self._runs):
            if first <= call:
                return ues.tolist(), [step + call - first for step in steps.tolist()]
        return None
