"""A link's own beams and taps: the bases in which its channel has few strong coefficients.

Rays are stationary over frequency and along a panel's sides, so each of the three covariances is
Toeplitz. Averaging its diagonals leaves far less noise in it than the samples' covariance has.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from csilink.panel import Panel

# Past this size the KLT of a Toeplitz matrix is nearly the DFT, which needs no decomposition.
_LARGEST_KLT = 32
# A lag that fewer pairs share is less certain, and is weighted by this power of their share.
_TAPER = 0.5


class Bases(NamedTuple):
    """Unitary (link, frequency, tap), or None for the DFT; and (link, element, beam).

    Channels are (link, frequency, ..., tx), and their coefficients (link, tap, branch, beam). A
    branch is one polarisation at one receive antenna, and at one time if there are several.
    """

    taps: np.ndarray | None
    beams: np.ndarray

    @classmethod
    def of(cls, channels: np.ndarray, panel: Panel) -> Self:
        links, frequencies = channels.shape[:2]
        by_element = channels.reshape(links, -1, panel.elements)
        sides = panel.columns, panel.rows
        covariance = (by_element.mT @ by_element.conj()).reshape(links, *sides, *sides)
        across = _eigenvectors(covariance.trace(axis1=2, axis2=4))
        up = _eigenvectors(covariance.trace(axis1=1, axis2=3))
        beams = across[:, :, None, :, None] * up[:, None, :, None, :]
        taps = None
        if frequencies <= _LARGEST_KLT:
            by_frequency = channels.reshape(links, frequencies, -1)
            taps = _eigenvectors(by_frequency @ by_frequency.conj().mT)
        return cls(taps, beams.reshape(links, panel.elements, panel.elements))

    @classmethod
    def blank(cls, links: int, frequencies: int, panel: Panel) -> Self:
        """Zeros, to be filled in."""
        taps = None
        if frequencies <= _LARGEST_KLT:
            taps = np.zeros((links, frequencies, frequencies), np.complex64)
        return cls(taps, np.zeros((links, panel.elements, panel.elements), np.complex64))

    def analyse(self, channels: np.ndarray) -> np.ndarray:
        return self.to_taps(self.to_beams(channels))

    def synthesise(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse of `analyse`, as (link, frequency, branch, element)."""
        links, beams = len(coefficients), coefficients.shape[3]
        mixed = self.to_frequencies(coefficients).reshape(links, -1, beams)
        return (mixed @ self.beams.mT).reshape(coefficients.shape)

    def to_beams(self, channels: np.ndarray) -> np.ndarray:
        """The first half of `analyse`: (link, frequency, branch, beam)."""
        (links, frequencies), elements = channels.shape[:2], self.beams.shape[1]
        mixed = channels.reshape(links, -1, elements) @ self.beams.conj()
        return mixed.reshape(links, frequencies, -1, elements)

    def to_taps(self, values: np.ndarray) -> np.ndarray:
        if self.taps is None:
            return np.fft.ifft(values, axis=1, norm="ortho")
        return (self.taps.conj().mT @ values.reshape(*values.shape[:2], -1)).reshape(values.shape)

    def to_frequencies(self, values: np.ndarray) -> np.ndarray:
        if self.taps is None:
            return np.fft.fft(values, axis=1, norm="ortho")
        return (self.taps @ values.reshape(*values.shape[:2], -1)).reshape(values.shape)


def _eigenvectors(covariance: np.ndarray) -> np.ndarray:
    """Of the Toeplitz matrix nearest to each covariance (link, n, n), as complex64 columns."""
    links, size, _ = covariance.shape
    if size > _LARGEST_KLT:
        dft = np.fft.fft(np.eye(size, dtype=np.complex64), norm="ortho")
        return np.broadcast_to(dft, covariance.shape)
    averaging, spreading, unitary = _real_form(size)
    entries = np.ascontiguousarray(covariance).view(np.float32).reshape(links, 1, -1)
    real = (entries @ averaging @ spreading).reshape(covariance.shape)
    return unitary @ np.linalg.eigh(real)[1].astype(np.complex64)


@lru_cache(maxsize=_LARGEST_KLT)
def _real_form(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Linear maps from a covariance to its tapered lags, and from those to QᴴTQ; and Q.

    With J the exchange matrix, Q = (I + jJ)/√2 makes every Hermitian Toeplitz matrix T real, which
    halves the work of decomposing it. Complex numbers are pairs of real ones here.
    """
    unitary = (np.eye(size) + 1j * np.eye(size)[::-1]) / np.sqrt(2)
    lags = [np.eye(size, k=lag) * part for lag in range(1, size) for part in (1, 1j)]
    diagonals = np.array(lags, complex).reshape(-1, size, size)
    weights = (abs(diagonals).sum(axis=(1, 2)) / size) ** (_TAPER - 1)
    averaging = diagonals.view(float).reshape(-1, 2 * size * size).T * weights
    real = (unitary.conj().T @ (diagonals + diagonals.conj().mT) @ unitary).real
    spreading = real.reshape(-1, size * size)
    return averaging.astype(np.float32), spreading.astype(np.float32), unitary.astype(np.complex64)
