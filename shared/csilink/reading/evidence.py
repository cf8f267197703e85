"""What the numbers themselves say of how they were read."""

import math

import numpy as np

from csilink.channel.channels import Channels
from csilink.reading.stored import Stored, boxes

_SAMPLED_RUNS, _RUN, _LEADING_NUMBERS = 4, 8, 1 << 16
# Eigenvectors may have been stored in half precision.
_NORM_TOLERANCE = 2e-3
# Fewer numbers, or fewer different ones, may be a made-up channel such as all ones.
_LEAST_NUMBERS, _LEAST_DIFFERENT = 256, 16
_LEAST_TAPS, _EARLY_SHARE = 8, 0.7


def sample(channels: Channels) -> np.ndarray:
    """A few channels from all over the file, without those that are all zero or not finite."""
    runs = min(_SAMPLED_RUNS, channels.chunk_reports)
    run = min(_RUN, channels.chunk_reports // runs)
    starts = range(0, len(channels), max(run, -(-len(channels) // runs)))
    some = np.concatenate([channels.read(at, min(at + run, len(channels))) for at in starts])
    return some[np.isfinite(some).all(axis=(1, 2, 3)) & some.any(axis=(1, 2, 3))]


def leading_numbers(stored: Stored) -> np.ndarray:
    first = boxes(stored.shape, 0, min(math.prod(stored.shape), _LEADING_NUMBERS))
    return np.concatenate([[], *(stored.read(box).ravel() for box in first)])


def has_unit_rows(values: np.ndarray) -> bool:
    """Whether each vector over the ports has unit norm, or is zero."""
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(values, axis=-1)
    return bool(norms.any() and np.all(abs(norms[norms != 0] - 1) < _NORM_TOLERANCE))


def has_one_sign(numbers: np.ndarray) -> bool:
    """Magnitudes have, and mostly their decibels. A channel's parts lie around 0."""
    numbers = numbers[np.isfinite(numbers) & (numbers != 0)]
    if len(numbers) < _LEAST_NUMBERS or numbers.min() < 0 < numbers.max():
        return False
    return len(np.unique(numbers)) >= _LEAST_DIFFERENT


def mirroring(values: np.ndarray) -> float:
    """The mean correlation of a channel's spectrum over delay and angle with its mirror image.

    A real array's spectrum is its own image, and so is much of that of two real arrays which were
    taken for real and imaginary parts: 0.4 or more. A path has no image, and noise gives 0.
    """
    _, frequencies, _, ports = values.shape
    bins = np.arange(frequencies * ports).reshape(frequencies, ports)
    images = np.roll(bins[::-1, ::-1], 1, axis=(0, 1))
    paired = bins != images
    if not (len(values) and paired.any()):
        return 0.0
    power = np.sum(abs(np.fft.fft2(_scaled(values), axes=(1, 3))) ** 2, axis=2)
    power = power.reshape(len(values), -1)
    power -= power[:, bins[paired]].mean(axis=1, keepdims=True)
    own, image = power[:, bins[paired]], power[:, images[paired]]
    return float(np.mean(np.vecdot(own, image) / np.vecdot(own, own).clip(min=1e-12)))


def looks_like_taps(values: np.ndarray) -> bool:
    """Whether the first quarter of the frequencies has most of the power, as early delays have."""
    if not len(values) or values.shape[1] < _LEAST_TAPS:
        return False
    power = np.sum(abs(_scaled(values)) ** 2, axis=(2, 3))
    return bool(np.mean(power[:, : power.shape[1] // 4].sum(1) / power.sum(1)) > _EARLY_SHARE)


def _scaled(values: np.ndarray) -> np.ndarray:
    return (values / abs(values).max(axis=(1, 2, 3), keepdims=True)).astype(np.complex128)
