"""A link's power, and the noise of a channel estimate."""

import numpy as np

from csilink.channel.measured import measured, measured_share


def mean_power(channels: np.ndarray) -> np.ndarray:
    """Per measured entry of (report, subband, rx, tx); 1 where the whole channel is zero."""
    # In float64, since the square of a weak link's entries is too small for float32.
    power = np.square(np.abs(channels), dtype=np.float64).mean(axis=(1, 2, 3))
    return np.where(power > 0, power / measured_share(channels), 1)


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
