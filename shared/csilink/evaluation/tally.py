"""Sums from which every figure follows, in memory that does not grow with the file."""

import numpy as np

from csilink.evaluation.curves import paired_gain, ratio
from csilink.evaluation.results import Timing
from csilink.evaluation.run import Scores
from csilink.metrics import mean_present

BINS = 10_000
# Scores are summed in up to so many stretches of the file.
_STRETCHES = 1024


class Tally:
    """Channels that are all zero are counted, and left out of everything else.

    `links` is the number of channels, or over time that of UEs, whose steps count as one sample.
    Schemes are judged by their `merit`: their SGCS, or with `auto` the rate that they get.
    """

    def __init__(
        self, schemes: int, rank: int, links: int, timing: Timing | None = None, auto: bool = False
    ) -> None:
        self._auto, self._adapted = auto, np.zeros((schemes + 1, 3))
        self._links, self._warm_up = links, timing.warm_up if timing else 0
        steps = timing.steps - timing.delay if timing else 1
        self._by_step, self._live_by_step = np.zeros((schemes, steps)), np.zeros(steps)
        self._by_stretch, self._live = np.zeros((_STRETCHES, schemes)), np.zeros(_STRETCHES, bool)
        self.channels = self.scored = self._groups = 0
        # For each layer, and last for each report's mean over its layers.
        self._sums = np.zeros((schemes, rank + 1))
        self.histograms = np.zeros((schemes, rank + 1, BINS), np.int64)
        self._bits, self.max_bits = np.zeros((2, schemes))
        self._single_user, self._zero_forcing = np.zeros((2, schemes + 1))

    def add(self, scores: Scores) -> None:
        means = mean_present(scores.sgcs, axis=2)
        live = ~np.isnan(means[0])
        step = scores.step or 0
        self._by_step[:, step] += means[:, live].sum(axis=1)
        self._live_by_step[step] += live.sum()
        if step < self._warm_up:
            return
        stretches = (scores.first + np.flatnonzero(live)) * _STRETCHES // self._links
        merits = means
        if scores.adapted is not None:
            self._adapted += scores.adapted[:, live].sum(axis=1)
            merits = scores.adapted[:-1, :, -1]
        np.add.at(self._by_stretch, stretches, merits[:, live].T)
        self._live[stretches] = True
        self.channels, self.scored = self.channels + len(live), self.scored + int(live.sum())
        values = np.concatenate([scores.sgcs, means[..., None]], axis=2)
        self._sums += np.nansum(values, axis=1)
        scheme, _, layer = present = np.nonzero(~np.isnan(values))
        bins = np.minimum(values[present] * BINS, BINS - 1).astype(int)
        np.add.at(self.histograms, (scheme, layer, bins), 1)
        self._bits += scores.bits[:, live].sum(axis=1)
        self.max_bits = np.maximum(self.max_bits, scores.bits.max(axis=1))
        if scores.single_user is not None and scores.zero_forcing is not None:
            self._single_user += scores.single_user.sum(axis=1)
            self._zero_forcing += scores.zero_forcing.sum(axis=1)
            self._groups += scores.zero_forcing.shape[1]

    @property
    def sgcs(self) -> np.ndarray:
        """(scheme, layer + 1); NaN for a layer that no channel has."""
        return ratio(self._sums, self.histograms.sum(axis=2))

    @property
    def adapted(self) -> np.ndarray:
        """The means of `Scores.adapted`."""
        return ratio(self._adapted, self.scored)

    @property
    def merit(self) -> np.ndarray:
        return self.adapted[:-1, -1] if self._auto else self.sgcs[:, -1]

    @property
    def over_time(self) -> np.ndarray:
        """Mean SGCS (scheme, step)."""
        return ratio(self._by_step, self._live_by_step)

    @property
    def fifth_percentile(self) -> np.ndarray:
        below = self.histograms.cumsum(axis=2)
        bins = (below < 0.05 * below[..., -1:]).sum(axis=2)
        return np.where(below[..., -1], (bins + 0.5) / BINS, np.nan)

    @property
    def mean_bits(self) -> np.ndarray:
        return ratio(self._bits, self.scored)

    @property
    def single_user(self) -> np.ndarray:
        return ratio(self._single_user, self.scored)

    @property
    def zero_forcing(self) -> np.ndarray:
        return ratio(self._zero_forcing, self._groups)

    def gain(self, scheme: int, reference: int) -> tuple[float, float]:
        """As `paired_gain`, in merit."""
        ours, theirs = self._by_stretch[self._live][:, [scheme, reference]].T
        return paired_gain(ours, theirs)
