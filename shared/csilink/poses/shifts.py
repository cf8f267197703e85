"""The paper's pose: cyclic shifts of the angle-delay matrix toward a benchmark (eq. 11-20)."""

from functools import cache

import numpy as np

from csilink.panel import Panel


@cache
def dft(size: int) -> np.ndarray:
    """The unitary DFT matrix."""
    return np.fft.fft(np.eye(size), norm="ortho").astype(np.complex64)


def panel_dft(panel: Panel) -> np.ndarray:
    """The 2-D DFT over the columns and rows of each polarisation: (tx, angle)."""
    halves = np.eye(panel.polarisations, dtype=np.float32)
    return np.kron(halves, np.kron(dft(panel.columns), dft(panel.rows)))


def to_sparse(vectors: np.ndarray) -> np.ndarray:
    """Eq. 11: (report, subband, tx) to (report, delay, angle)."""
    return dft(vectors.shape[1]).conj() @ vectors @ dft(vectors.shape[2])


def from_sparse(sparse: np.ndarray) -> np.ndarray:
    """Eq. 20, the inverse of `to_sparse`."""
    return dft(sparse.shape[1]) @ sparse @ dft(sparse.shape[2]).conj()


def shift(sparse: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Roll each matrix by its own (delay, angle) row of `shifts`."""
    reports, delays, angles = sparse.shape
    rows = (np.arange(delays) - shifts[:, :1]) % delays
    columns = (np.arange(angles) - shifts[:, 1:]) % angles
    return sparse[np.arange(reports)[:, None, None], rows[:, :, None], columns[:, None]]


def make_benchmark(vectors: np.ndarray) -> np.ndarray:
    """A line of sight's magnitudes, with the peak at the centre angle and the ⌈K/5⌉-th delay.

    Of eigenvectors (report, subband, tx), it takes the report whose energy is most in one place.
    Returns float32 (delay, angle).
    """
    magnitudes = np.abs(to_sparse(vectors))
    report, *peak = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
    magnitude, (delays, angles) = magnitudes[report][None], vectors.shape[1:]
    return shift(magnitude, np.array([[(delays - 1) // 5, angles // 2]]) - peak)[0]


class ShiftPose:
    """Standardisation against one benchmark."""

    def __init__(self, benchmark: np.ndarray) -> None:
        self._by_delay = _circulant(benchmark.sum(axis=1))
        self._by_angle = _circulant(benchmark.sum(axis=0))

    def apply(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvectors (report, subband, tx) to standard matrices and their shifts (m*, n*)."""
        sparse = to_sparse(vectors)
        magnitude = np.abs(sparse)
        delay = (magnitude.sum(axis=2) @ self._by_delay).argmax(axis=1)
        angle = (magnitude.sum(axis=1) @ self._by_angle).argmax(axis=1)
        shifts = np.stack([delay, angle], axis=1)
        return shift(sparse, shifts), shifts

    def undo(self, standard: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return from_sparse(shift(standard, -shifts))


def _circulant(profile: np.ndarray) -> np.ndarray:
    """Column m correlates `profile` with a row of sums that is shifted by m."""
    index = np.arange(len(profile))
    return profile[(index[:, None] + index) % len(profile)]
