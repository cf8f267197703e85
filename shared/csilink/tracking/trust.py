"""Score a UE's predictions against holding as their periods come, and trust them accordingly.

No model of the channel is assumed here, so this catches whatever the predictor's model misses.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csilink.channel.eigen import eigenvectors

# Predictions so many periods ahead are tried at one estimate in so many while the past is young.
_HORIZONS = {1: 1, 4: 1, 16: 4}
# From so many periods on, at one in so many.
_YOUNG, _TRIAL_STEPS = 16, 4
MOST_TRIALS = sum(horizon // steps for horizon, steps in _HORIZONS.items())
# A trial whose period had no estimate is scored by one that is up to this share of it late.
_LATE = 0.5
# Each score makes those before it count this much less.
_FORGETTING = 0.9
# Differences in SGCS that sum to less than this prove nothing.
_NEGLIGIBLE = 0.02
# Evidence is counted in standard deviations. At this much against it, a prediction is not used.
_REFUTED = 0.5
# Gains that swing are luck as often as not, so a full record must be so many deviations ahead.
_PROOF = 1.0
# Until it has scores of its own, a horizon is taken to gain this much less than the one before it.
_HANDICAP = 0.02


class Trial(NamedTuple):
    """precoders: (2, frequency, tx), the held ones and those predicted for the period `due`."""

    horizon: int
    due: int
    precoders: np.ndarray


@dataclass
class Record:
    """Fading sums of one horizon's gains in SGCS over holding, and the prior's weight."""

    gains: float = 0.0
    squares: float = 0.0
    prior: float = 1.0

    def add(self, gain: float) -> None:
        self.gains = self.gains * _FORGETTING + gain
        self.squares = self.squares * _FORGETTING**2 + gain**2
        self.prior *= _FORGETTING

    def mean(self) -> float:
        return self.gains * (1 - _FORGETTING) / (1 - self.prior)


class Trust:
    """How much of a prediction to use in place of the held channel, from 0 to 1."""

    def __init__(self) -> None:
        self._period = self._estimates = 0
        self._trials: list[Trial] = []
        self._records = {horizon: Record() for horizon in _HORIZONS}
        self._shares = self._weigh()

    def of(self, ahead: float) -> float:
        """Straight between the horizons' shares, and level beyond them."""
        share = self._shares[0]
        for (near, before), (far, after) in pairwise(zip(_HORIZONS, self._shares, strict=True)):
            if ahead > near:
                share = (
                    after
                    if ahead >= far
                    else before + (after - before) * (ahead - near) / (far - near)
                )
        return share

    def update(
        self,
        periods: int,
        length: int,
        estimate: np.ndarray,
        forecast: Callable[[list[int]], np.ndarray],
    ) -> None:
        """Score the trials that are due, and start new ones.

        estimate: (frequency, rx, tx), which came after `periods` and ends a past of this `length`.
        forecast: gives the channel at some aheads, on the same frequencies.
        """
        self._period, self._estimates = self._period + periods, self._estimates + 1
        self._trials = [t for t in self._trials if t.due + t.horizon * _LATE >= self._period]
        due = [trial for trial in self._trials if trial.due <= self._period]
        new = [
            horizon
            for horizon, steps in _HORIZONS.items()
            if self._estimates % (steps if length < _YOUNG else _TRIAL_STEPS) == 0
            and (length > 1 or horizon == 1)
        ]
        if not due and not new:
            return
        channels = [estimate[None], forecast([0, *new])] if new else [estimate[None]]
        truth, *precoders = eigenvectors(np.concatenate(channels))[:, 0]
        self._trials = [trial for trial in self._trials if trial.due > self._period] + [
            Trial(horizon, self._period + horizon, np.array([precoders[0], predicted]))
            for horizon, predicted in zip(new, precoders[1:], strict=True)
        ]
        for trial in due:
            held, predicted = _sgcs(trial.precoders, truth).tolist()
            if self._estimates == 2:
                # The first trial had nothing to predict from. But no good prediction moves further
                # from the held precoders than the channel has just done.
                predicted = min(held, float(_sgcs(precoders[1], precoders[0])))
            self._records[trial.horizon].add(predicted - held)
        if due:
            self._shares = self._weigh()

    def _weigh(self) -> list[float]:
        """Each horizon's share. It also bears all evidence against the shorter ones."""
        shares, expected, against = [], 0.0, 0.0
        for record in self._records.values():
            deviation = (record.squares + _NEGLIGIBLE**2) ** 0.5
            against = min(against + (record.gains + record.prior * expected) / deviation, 0)
            unproven = record.gains - _PROOF * (1 - record.prior) * record.squares**0.5
            shares.append(max(1 + min(against, unproven / deviation) / _REFUTED, 0))
            expected = (record.mean() if record.prior < 1 else expected) - _HANDICAP
        return shares


def _sgcs(precoders: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of unit precoders (..., frequency, tx)."""
    overlaps = np.vecdot(truth, precoders)
    return np.asarray(np.vecdot(overlaps, overlaps).real / len(truth))
