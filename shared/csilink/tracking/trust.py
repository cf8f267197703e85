"""Score a UE's predictions against holding as their periods come, and trust them accordingly.

No model of the channel is assumed here, so this catches whatever the predictor's model misses.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from csilink.channel.eigen import eigenvectors

Forecast = Callable[[list[int]], np.ndarray]

# Predictions are tried at these numbers of periods, one of each at a time.
HORIZONS = (1, 4, 16)
# After so many periods, only one estimate in so many starts trials.
_YOUNG, _TRIAL_STEPS = 16, 4
# Each score makes those before it count this much less.
_FORGETTING = 0.9
# Differences in SGCS that sum to less than this prove nothing.
_NEGLIGIBLE = 0.02
# Evidence is counted in standard deviations. At this much against it, a prediction is not used.
_REFUTED = 0.5
# A horizon inherits all evidence against the one before it, and this share of that in its favour.
_INHERITED = 0.5


class Trial(NamedTuple):
    """precoders: (2, frequency, tx), the held ones and those predicted for the period `due`."""

    due: int
    precoders: np.ndarray


class Trust:
    """How much of a prediction to use in place of the held channel, from 0 to 1."""

    def __init__(self) -> None:
        self._period = self._estimates = 0
        self._trials: dict[int, Trial] = {}
        self._gains, self._squares = dict.fromkeys(HORIZONS, 0.0), dict.fromkeys(HORIZONS, 0.0)
        self._shares = np.ones(len(HORIZONS))

    def of(self, aheads: np.ndarray) -> np.ndarray:
        return np.interp(aheads, HORIZONS, self._shares)

    def update(self, periods: int, count: int, estimate: np.ndarray, forecast: Forecast) -> None:
        """Score the trials that are due, and start new ones.

        estimate: (frequency, rx, tx), which came after `periods` and ends a past of `count`.
        forecast: gives the channels at some aheads, like the estimate.
        """
        self._period, self._estimates = self._period + periods, self._estimates + 1
        due = [horizon for horizon, trial in self._trials.items() if trial.due <= self._period]
        new = [horizon for horizon in HORIZONS if horizon in due or horizon not in self._trials]
        if count == 1:
            new = new[:1]
        elif count > _YOUNG and self._estimates % _TRIAL_STEPS:
            new = []
        if not due and not new:
            return
        channels = [estimate[None], forecast([0, *new])] if new else [estimate[None]]
        truth, *precoders = eigenvectors(np.concatenate(channels))[:, 0]
        for horizon in due:
            held, predicted = _sgcs(self._trials.pop(horizon).precoders, truth)
            if self._estimates == 2 and new:
                # The first trial had nothing to predict from. But no good prediction moves further
                # from the held precoders than the channel has just done.
                predicted = min(held, float(_sgcs(precoders[1], precoders[0])))
            self._add(horizon, float(predicted - held))
        for index, horizon in enumerate(new, 1):
            both = np.array([precoders[0], precoders[index]])
            self._trials[horizon] = Trial(self._period + horizon, both)

    def _add(self, horizon: int, gain: float) -> None:
        self._gains[horizon] = self._gains[horizon] * _FORGETTING + gain
        self._squares[horizon] = self._squares[horizon] * _FORGETTING**2 + gain**2
        inherited = 0.0
        for index, each in enumerate(HORIZONS):
            evidence = inherited + self._gains[each] / (self._squares[each] + _NEGLIGIBLE**2) ** 0.5
            self._shares[index] = min(max(1 + evidence / _REFUTED, 0), 1)
            inherited = min(evidence, _INHERITED * evidence)


def _sgcs(precoders: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of unit precoders (..., frequency, tx)."""
    overlaps = (precoders * truth.conj()).sum(axis=-1)
    return (abs(overlaps) ** 2).sum(axis=-1) / len(truth)
