"""A frequency that is all zero was not measured, as between a pilot comb's teeth or in a guard."""

import numpy as np


def measured(channels: np.ndarray) -> np.ndarray:
    """bool (..., frequency), of channels (..., frequency, rx, tx)."""
    first = channels[..., 0, 0] != 0
    return (
        first if np.count_nonzero(first) == first.size else np.asarray(channels.any(axis=(-2, -1)))
    )


def measured_share(channels: np.ndarray) -> np.ndarray:
    """Of each report's frequencies; 1 where the whole channel is zero."""
    counts = measured(channels).sum(axis=1)
    return np.where(counts, counts / channels.shape[1], 1.0)
