"""Sums from which every figure follows, in memory that does not grow with the file."""

import numpy as np

from csilink.channel.metrics import mean_present
from csilink.evaluation.results import Timing
from csilink.evaluation.run import Scores

BINS = 10_000
_Z_95 = 1.96


class Tally:
    """Channels that are all zero are counted, and left out of everything else.

    Over time, a UE's steps are far from independent, so intervals take their sum as one sample.
    """

    def __init__(self, schemes: int, rank: int, timing: Timing | None = None) -> None:
        self._timing, self._samples = timing, 0
        self._steps = timing.steps - timing.delay if timing else 0
        self._by_step, self._live_by_step = np.zeros((schemes, self._steps)), np.zeros(self._steps)
        self.channels = self.scored = self._groups = 0
        # For each layer, and last for each report's mean over its layers.
        self._sums = np.zeros((schemes, rank + 1))
        self.histograms = np.zeros((schemes, rank + 1, BINS), np.int64)
        self._products = np.zeros((schemes, schemes))
        self._bits, self.max_bits = np.zeros((2, schemes))
        self._single_user, self._zero_forcing = np.zeros((2, schemes + 1))

    def add(self, scores: Scores) -> None:
        means = mean_present(scores.sgcs, axis=2)
        live = ~np.isnan(means[0])
        samples = np.nan_to_num(means)
        if self._timing and scores.step is not None:
            self._by_step[:, scores.step] += samples.sum(axis=1)
            self._live_by_step[scores.step] += live.sum()
            if scores.step < self._timing.warm_up:
                return
            if scores.step == self._timing.warm_up:
                self._by_ue, self._seen = np.zeros_like(samples), np.zeros_like(live)
            self._by_ue, self._seen = self._by_ue + samples, self._seen | live
            samples = self._by_ue[:, self._seen & (scores.step == self._steps - 1)]
        else:
            samples = samples[:, live]
        self._products += samples @ samples.T
        self._samples += samples.shape[1]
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
        return _ratio(self._sums, self.histograms.sum(axis=2))

    @property
    def over_time(self) -> np.ndarray:
        """Mean SGCS (scheme, step)."""
        return _ratio(self._by_step, self._live_by_step)

    @property
    def fifth_percentile(self) -> np.ndarray:
        below = self.histograms.cumsum(axis=2)
        bins = (below < 0.05 * below[..., -1:]).sum(axis=2)
        return np.where(below[..., -1], (bins + 0.5) / BINS, np.nan)

    @property
    def mean_bits(self) -> np.ndarray:
        return _ratio(self._bits, self.scored)

    @property
    def single_user(self) -> np.ndarray:
        return _ratio(self._single_user, self.scored)

    @property
    def zero_forcing(self) -> np.ndarray:
        return _ratio(self._zero_forcing, self._groups)

    def gain(self, scheme: int, reference: int) -> tuple[float, float]:
        """The ratio of two mean scores less 1, and half its 95% interval, paired by sample.

        By the delta method, the ratio r varies as the mean of (scheme - r · reference) does.
        """
        means = self.sgcs[:, -1]
        ratio = _ratio(means[scheme], means[reference])
        weights, pair = np.array([1, -ratio]), np.ix_([scheme, reference], [scheme, reference])
        variance = _ratio(max(weights @ self._products[pair] @ weights, 0), self._samples - 1)
        return float(ratio - 1), float(
            _Z_95 * _ratio(np.sqrt(variance * self._samples), self._sums[reference, -1])
        )


def _ratio(above: np.ndarray | float, below: np.ndarray | float) -> np.ndarray:
    return np.divide(above, np.where(np.asarray(below) > 0, below, np.nan))
