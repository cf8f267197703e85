"""Some links from all over a file, which are enough to judge its array by."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from csilink.calibration.fit import covariances
from csilink.channel.channels import Channels
from csilink.channel.subbands import offsets

MOST_LINKS = 256
_COVARIANCE_ENTRIES, _LEAST_RUNS, _RUN, _MOST_TRIES = 1 << 21, 10, 8, 8
# Of one link, and of all together.
_USUAL_FREQUENCIES, _MOST_FREQUENCIES = 40, 320
# Two covariances with this correlation are of one place.
_ALIKE = 0.95


class Sample(NamedTuple):
    """links: complex64 (link, frequency, rx, tx) of unit norm, at these `offsets` in the band."""

    links: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, channels: Channels, most: int = MOST_LINKS) -> Self:
        """A few measured frequencies of each link that `runs` gives."""
        measured = [run.any(axis=(2, 3)) for run in runs(channels, most)]
        kept = _frequencies(np.concatenate(measured)) if measured else np.arange(0)
        parts = [run[:, kept] for run in runs(channels, most)]
        links = np.concatenate(parts or [np.zeros((0, 0, *channels.shape[2:]), np.complex64)])
        norms = np.sqrt(np.square(abs(links)).sum(axis=(1, 2, 3), keepdims=True))
        return cls(links / np.where(norms > 0, norms, 1), offsets(channels.shape[1])[kept])


def runs(channels: Channels, most: int = MOST_LINKS) -> Iterator[np.ndarray]:
    """Links whose largest entry is made 1. Those that are all zero or not finite are left out."""
    most = min(most, _COVARIANCE_ENTRIES // channels.shape[3] ** 2)
    # Neighbours are quick to read together, but a UE's next step shows nothing new.
    run = 1 if channels.steps else min(_RUN, channels.chunk_reports)
    stride = max(run, len(channels) // max(_LEAST_RUNS, most // run))
    for start in range(0, len(channels), stride):
        # Gaps may come at the very stride.
        for first in range(start, min(start + stride, len(channels)), run)[:_MOST_TRIES]:
            rows = channels.read(first, min(first + run, len(channels)))
            with np.errstate(all="ignore"):
                rows = (rows / abs(rows).max(axis=(1, 2, 3), keepdims=True)).astype(np.complex64)
            if len(live := rows[np.isfinite(rows).all(axis=(1, 2, 3))]):
                yield live
                break


def _frequencies(measured: np.ndarray) -> np.ndarray:
    """Evenly among those that are `measured`, bool (link, frequency), and some of each link's."""
    found, usual = np.flatnonzero(measured.any(axis=0)), np.median(measured.sum(axis=1))
    stride = math.ceil(max(usual / _USUAL_FREQUENCIES, len(found) / _MOST_FREQUENCIES))
    # Links may lie on combs of their own, and those repeat at multiples of 2 and 3.
    while usual < 0.6 * len(found) and math.gcd(stride, 6) > 1:
        stride += 1
    return found[::stride]


def shapes(links: np.ndarray) -> np.ndarray:
    """Covariances (link, tx · tx) of norm 1 or 0, without the diagonal, where the noise is."""
    flat = covariances(links).reshape(len(links), -1)
    flat[:, :: links.shape[3] + 1] = 0
    norms = np.linalg.norm(flat, axis=1, keepdims=True)
    return flat / np.where(norms > 0, norms, 1)


def places(flat: np.ndarray) -> np.ndarray:
    """Number links by their `shapes`, from 0 up. Symbols or snapshots of one share a number."""
    alike = abs(flat @ flat.conj().T) > _ALIKE
    first, alike = np.arange(len(flat)), np.tril(alike, -1)
    for link in np.flatnonzero(alike.any(axis=1)):
        # The first link of a place stands for it, so that a UE's long walk is several places.
        first[link] = next((one for one in np.flatnonzero(alike[link]) if first[one] == one), link)
    return np.unique(first, return_inverse=True)[1]
