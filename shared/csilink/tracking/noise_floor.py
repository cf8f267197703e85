"""Find an estimate's noise in the estimate itself: it is all that its weakest coefficients hold."""

import math
from statistics import NormalDist

import numpy as np

from csilink.channel.measured import measured
from csilink.kernels.jit import kernel
from csilink.options import MOST_SNR_DB, EstimationSnr
from csilink.panel import Panel
from csilink.tracking.denoise import normalised
from csilink.tracking.klt import analyse, fit_bases

# The noise is read at the higher quantile, which is steadier. Where the channel reaches down to
# that one, the lower one shows it, and caps the reading at so many times its own.
_QUANTILES, _CAP = np.array([0.1, 0.4]), 1.5
_DEVIATIONS = np.array([NormalDist().inv_cdf(quantile) for quantile in _QUANTILES])
# With fewer beams times taps, a channel fills them all, and is taken as exact.
_FEWEST = 16
# An estimate that looks like noise alone is taken to be at this SNR.
_LEAST_SNR = 0.1


def estimation_snr_db(
    channels: np.ndarray, panel: Panel, told: np.ndarray | EstimationSnr
) -> np.ndarray:
    """Each estimate's SNR in an entry: as it is `told`, or found where that is "auto" or NaN.

    channels: finite complex64 (report, frequency, rx, tx), in the panel's port order.
    """
    levels = np.full(len(channels), np.nan if isinstance(told, str) else told, float)
    for link in np.flatnonzero(np.isnan(levels)):
        levels[link] = _found_db(channels[link, measured(channels[link])], panel)
    return levels


def _found_db(channel: np.ndarray, panel: Panel) -> float:
    """The quantiles of noise alone, a mean of n powers, are near (1 − 1/9n + z / 3√n)³."""
    if len(channel) * panel.elements < _FEWEST:
        return MOST_SNR_DB
    unit = normalised(channel[None])[0].reshape(len(channel), -1, panel.elements)
    powers, branches = np.sort(_powers(unit, panel.rows), axis=None), unit.shape[1]
    expected = (1 - 1 / (9 * branches) + _DEVIATIONS / (3 * np.sqrt(branches))) ** 3
    low, high = powers[(_QUANTILES * len(powers)).astype(int)] / expected
    share = max(min(high, _CAP * low), 1e-6)
    # Among few coefficients, a low floor may well be the channel's own.
    share *= share / (share + max(1 - share, 0) ** 2 * 2 / len(powers))
    return min(10 * math.log10(max(1 / share - 1, _LEAST_SNR)), MOST_SNR_DB)


@kernel
def _powers(channel: np.ndarray, rows: int) -> np.ndarray:
    """(tap, beam): each coefficient's mean power over the branches, in units of an entry's."""
    coefficients = analyse(fit_bases(channel, rows), channel)
    taps, (frequencies, branches, beams) = len(coefficients), channel.shape
    powers = np.zeros((taps, beams))
    for tap in range(taps):
        for branch in range(branches):
            for part in range(2):
                for beam in range(beams):
                    value = coefficients[tap, branch, part, beam]
                    powers[tap, beam] += value * value * taps / (frequencies * branches)
    return powers
