"""CsiNet's form of a channel: 32 angles by 32 delays, with 0.5 added to each part."""

from dataclasses import replace

import numpy as np

from csilink.channel.channels import Channels
from csilink.errors import ChannelError

SHAPE = (2, 32, 32)
_OFFSET = 0.5 + 0.5j
# CsiNet's own scoring pads the delays to so many, and keeps so many bins of their FFT.
_FFT_SIZE, _FREQUENCIES = 257, 125
_LEAST_VALUES, _OFFSET_TOLERANCE = 256, 0.1


def has_offset(values: np.ndarray) -> bool:
    """Whether all parts lie in [0, 1], around 0.5. A channel's lie around 0."""
    parts = np.stack([values.real, values.imag])
    inside = values.size >= _LEAST_VALUES and np.all((parts >= 0) & (parts <= 1))
    return bool(inside and abs(values.mean() - _OFFSET) < _OFFSET_TOLERANCE)


def to_channels(sparse: Channels) -> Channels:
    """From (report, delay, rx, angle) to frequencies and ports."""
    reports, delays, rx, angles = sparse.shape
    if delays > _FFT_SIZE:
        raise ChannelError(f"CsiNet's form has up to {_FFT_SIZE} delays, not {delays}.")

    def read(start: int, stop: int) -> np.ndarray:
        by_frequency = np.fft.fft(sparse.read(start, stop) - _OFFSET, _FFT_SIZE, axis=1)
        return np.fft.ifft(by_frequency[:, :_FREQUENCIES], axis=3)

    return replace(sparse, shape=(reports, _FREQUENCIES, rx, angles), read=read)
