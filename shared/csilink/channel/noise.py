"""A link's power, and the noise of a channel estimate."""

import math

import numpy as np

from csilink.channel.eigen.layers import energy
from csilink.channel.measured import measured
from csilink.kernels.jit import kernel


def mean_power(channels: np.ndarray) -> np.ndarray:
    """Per measured entry of (report, subband, rx, tx); 1 where the whole channel is zero."""
    entries = np.ascontiguousarray(channels).reshape(
        *channels.shape[:2], math.prod(channels.shape[2:])
    )
    parts = entries.view(entries.dtype.char.lower())
    # A read-only view of every input, so that one compiled form serves memory maps too.
    parts.setflags(write=False)
    return _mean_power(parts)


@kernel
def _mean_power(parts: np.ndarray) -> np.ndarray:
    powers = np.empty(len(parts))
    for report in range(len(parts)):
        summed, count = 0.0, 0
        for frequency in range(parts.shape[1]):
            # In float64, since the square of a weak link's entries is too small for float32.
            own = energy(parts[report, frequency])
            summed, count = summed + own, count + (own > 0)
        powers[report] = 2 * summed / (count * parts.shape[2]) if count else 1.0
    return powers


def unit_power(channels: np.ndarray) -> np.ndarray:
    """Each channel at a `mean_power` of 1."""
    return (channels * mean_power(channels)[:, None, None, None] ** -0.5).astype(np.complex64)


def estimate(
    channels: np.ndarray, snr_db: float | np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Channels at unit power, plus white noise at an SNR per entry: one for all, or one each."""
    noise = rng.standard_normal((*channels.shape, 2), np.float32).view(np.complex64)[..., 0]
    deviation = np.sqrt(10 ** (-np.asarray(snr_db, np.float32) / 10) / 2)
    return unit_power(channels) + noise * (deviation * measured(channels).T).T[:, :, None, None]
