"""The oversampled beam grid of TS 38.214, and the pose that turns a sample's beam to broadside."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from csilink.bits import field_width
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, planar, spread, store, total
from csilink.panel import Panel

OVERSAMPLING = 4


class BeamWaves(NamedTuple):
    """exp(−2πj · lag · m / M): (column beam, lag), and planar (lag, 2, row beam)."""

    across: np.ndarray
    up: np.ndarray
    row_beams: int


class BeamGrid:
    """Beam (m1, m2) has the number m1 * shape[1] + m2, and unit-modulus entries."""

    def __init__(self, panel: Panel, oversampling: int = OVERSAMPLING) -> None:
        self._sides = sides = panel.columns, panel.rows
        self.oversampling = tuple(oversampling if side > 1 else 1 for side in sides)
        self.shape = panel.columns * self.oversampling[0], panel.rows * self.oversampling[1]
        # Lags run from 0 along the columns and from 1 − N along the rows.
        lags = np.arange(panel.columns), np.arange(1 - panel.rows, panel.rows)
        across, up = (
            np.exp(-2j * np.pi * np.outer(lag, np.arange(count)) / count)
            for lag, count in zip(lags, self.shape, strict=True)
        )
        self.waves = BeamWaves(
            np.ascontiguousarray(across.T, np.complex64), planar(up), self.shape[1]
        )

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def beams(self) -> np.ndarray:
        """(beam, element)."""
        return np.kron(*map(steering, self._sides, self.shape)).astype(np.complex64)

    def power(self, vectors: np.ndarray) -> np.ndarray:
        """Σ|bᴴv|² over a report's vectors and polarisations: (report, ...) to (report, beam)."""
        each = np.ascontiguousarray(vectors, np.complex64).reshape(len(vectors), -1, *self._sides)
        return beam_power(self.waves, each).reshape(len(vectors), -1)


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


def steering(side: int, count: int) -> np.ndarray:
    """exp(2πj · m · n / count), (direction m, element n), along one side of a panel."""
    return np.exp(2j * np.pi * np.outer(np.arange(count), np.arange(side)) / count)


@kernel
def beam_power(waves: BeamWaves, vectors: np.ndarray) -> np.ndarray:
    """power[m] = Σ_d r[d] · exp(−2πj d·m / M), of the correlation r[d] = Σ v[n + d] · v[n]*.

    vectors: (report, vector, column, row). Returns each report's beams in turn.
    """
    (across, up, row_beams), (_, count, columns, rows) = waves, vectors.shape
    # Lanes are stored whole, so the last ones reach past the end.
    power = np.empty(len(vectors) * len(across) * row_beams + LANES, np.float32)
    parts = np.zeros((columns, rows, 2, -(-count // LANES) * LANES), np.float32)
    spectra, lags = np.empty((columns, 2, up.shape[2]), np.float32), np.empty(len(up), np.complex64)
    for report in range(len(vectors)):
        for index in range(count):
            for column in range(columns):
                for row in range(rows):
                    value = vectors[report, index, column, row]
                    parts[column, row, 0, index], parts[column, row, 1, index] = (
                        value.real,
                        value.imag,
                    )
        for apart in range(columns):
            # r[−d] is r[d]*, so a lag along the columns counts for its mirror image too.
            for lag in range(len(lags)):
                lags[lag] = _correlation(parts, apart, lag + 1 - rows) * (2 if apart else 1)
            for start in range(0, row_beams, LANES):
                summed = spread(0j)
                for lag in range(len(lags)):
                    summed += lags[lag] * load(up, lag, start)
                store(summed, spectra, apart, start)
        for beam in range(len(across)):
            for start in range(0, row_beams, LANES):
                real = imag = spread(0.0)
                for apart in range(columns):
                    real += across[beam, apart].real * load(spectra, apart, 0, start)
                    imag += across[beam, apart].imag * load(spectra, apart, 1, start)
                store(real - imag, power, (report * len(across) + beam) * row_beams + start)
    return power[:-LANES]


@subroutine
def _correlation(parts: np.ndarray, columns_apart: int, rows_apart: int) -> complex:
    summed = spread(0j)
    for start in range(0, parts.shape[3], LANES):
        for column in range(len(parts) - columns_apart):
            for row in range(max(-rows_apart, 0), parts.shape[1] - max(rows_apart, 0)):
                further = load(parts, column + columns_apart, row + rows_apart, start)
                summed += further * conj(load(parts, column, row, start))
    return complex(total(summed))
