"""Find an estimate's noise in the estimate itself: it is all that its weakest coefficients hold."""

from statistics import NormalDist

import numpy as np

from csilink.kernels.jit import kernel
from csilink.options import MOST_SNR_DB
from csilink.tracking.algebra import nth_largest

# The noise is read at the higher quantile, which is steadier. Where the channel reaches down to
# that one, the lower one shows it, and caps the reading at so many times its own.
_QUANTILES, _CAP = np.array([0.1, 0.4]), 1.5
_DEVIATIONS = np.array([NormalDist().inv_cdf(quantile) for quantile in _QUANTILES])
# With fewer beams times taps, a channel fills them all, and is taken as exact.
_FEWEST = 16
# An estimate that looks like noise alone is taken to be at this SNR.
_LEAST_SNR = 0.1


@kernel
def found_snr_db(powers: np.ndarray, frequencies: int, branches: int, beams: int) -> float:
    """From the powers (tap, padded beam) of an estimate at unit power, each the branches' mean.

    The quantiles of noise alone, a mean of n powers, are near (1 − 1/9n + z / 3√n)³.
    """
    if frequencies * beams < _FEWEST:
        return float(MOST_SNR_DB)
    cells, share = len(powers) * beams, np.inf
    for index, cap in enumerate((_CAP, 1.0)):
        expected = (1 - 1 / (9 * branches) + _DEVIATIONS[index] / (3 * np.sqrt(branches))) ** 3
        level = nth_largest(powers, beams, cells - int(_QUANTILES[index] * cells))
        share = min(share, cap * level * len(powers) / frequencies / expected)
    share = max(share, 1e-6)
    # Among few coefficients, a low floor may well be the channel's own.
    share *= share / (share + max(1 - share, 0) ** 2 * 2 / cells)
    return float(min(10 * np.log10(max(1 / share - 1, _LEAST_SNR)), MOST_SNR_DB))
