"""The oversampled beam grid of TS 38.214, and the pose that turns a sample's beam to broadside."""

from functools import cached_property

import numpy as np

from csilink.bits import field_width
from csilink.panel import Panel

OVERSAMPLING = 4


class BeamGrid:
    """Beam (m1, m2) has the number m1 * shape[1] + m2, and unit-modulus entries."""

    def __init__(self, panel: Panel, oversampling: int = OVERSAMPLING) -> None:
        self._sides = sides = panel.columns, panel.rows
        self.oversampling = tuple(oversampling if side > 1 else 1 for side in sides)
        self.shape = panel.columns * self.oversampling[0], panel.rows * self.oversampling[1]
        # Power over N elements is a trigonometric polynomial, which 2N - 1 samples fix.
        coarse = 2 * panel.columns - 1, 2 * panel.rows - 1
        self._probes = _steering(sides, coarse).conj().T.astype(np.complex64)
        across, up = map(_interpolation, coarse, self.shape)
        # Each probe's power arrives as two squares, of its real and of its imaginary part.
        self._across, self._up = (
            across.T.astype(np.float32),
            up.repeat(2, axis=0).astype(np.float32),
        )

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def beams(self) -> np.ndarray:
        """(beam, element)."""
        return _steering(self._sides, self.shape).astype(np.complex64)

    def power(self, vectors: np.ndarray) -> np.ndarray:
        """Σ|bᴴv|² over a report's vectors and polarisations: (report, ...) to (report, beam)."""
        elements, probes = self._probes.shape
        parts = (vectors.reshape(-1, elements) @ self._probes).view(np.float32)
        parts = parts.reshape(len(vectors), -1, 2 * probes)
        coarse = np.einsum("nvp,nvp->np", parts, parts).reshape(len(parts), -1, len(self._up))
        return (self._across @ (coarse @ self._up)).reshape(len(parts), -1)


class BeamPose:
    """A pose is a beam's number, with one more bit, the last, for swapped polarisations."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._grid = BeamGrid(panel)
        self.count = len(self._grid) * panel.polarisations
        self.bits = field_width(self.count)

    def choose(self, vectors: np.ndarray, count: int = 1) -> np.ndarray:
        """The best poses for (report, layer, subband, tx), by layer 0: (report, count).

        The first is the strongest wideband beam, with its stronger polarisation in front.
        """
        halves = self._halves(vectors[:, :1])[:, 0].transpose(0, 2, 1, 3)
        power = self._grid.power(halves.reshape(-1, *halves.shape[2:]))
        power = power.reshape(len(vectors), self._panel.polarisations, -1)
        if self._panel.polarisations == 2:
            # The beam serves both polarisations, so both count; the front one counts more.
            power = (2 * power + power[:, ::-1]).transpose(0, 2, 1)
        power = power.reshape(len(vectors), -1)
        if count == 1:
            return power.argmax(axis=1)[:, None]
        return np.argsort(-power, axis=1, kind="stable")[:, :count]

    def apply(self, vectors: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Turn (report, layer, subband, tx) so that each report's beam points at broadside."""
        return self._steer(vectors, poses, back=False)

    def undo(self, vectors: np.ndarray, poses: np.ndarray) -> np.ndarray:
        return self._steer(vectors, poses, back=True)

    def _steer(self, vectors: np.ndarray, poses: np.ndarray, back: bool) -> np.ndarray:
        beams = self._grid.beams[poses // self._panel.polarisations][:, None, None, None]
        steered = self._halves(vectors) * (beams if back else beams.conj())
        if self._panel.polarisations == 2:
            swapped = poses % 2 == 1
            steered[swapped] = steered[swapped, :, :, ::-1]
        return steered.reshape(vectors.shape)

    def _halves(self, vectors: np.ndarray) -> np.ndarray:
        return vectors.reshape(*vectors.shape[:-1], self._panel.polarisations, -1)


def _steering(sides: tuple[int, int], directions: tuple[int, int]) -> np.ndarray:
    """(direction, element) for evenly spaced directions along the columns and the rows."""
    columns, rows = (
        np.exp(2j * np.pi * np.outer(np.arange(count), np.arange(side)) / count)
        for side, count in zip(sides, directions, strict=True)
    )
    return np.kron(columns, rows)


def _interpolation(samples: int, points: int) -> np.ndarray:
    """The Dirichlet kernel from an odd number of samples of a period to `points` others."""
    distance = np.arange(samples)[:, None] / samples - np.arange(points) / points
    lags = np.arange(samples) - samples // 2
    return np.cos(2 * np.pi * distance[..., None] * lags).mean(axis=-1)
