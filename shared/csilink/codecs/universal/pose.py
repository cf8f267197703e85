"""Turn a channel so that one beam and one polarisation come first, and into angle.

A pose has three fields: the column and the row of an oversampled beam, and a polarisation state.
"""

import itertools
from typing import NamedTuple

import numpy as np

from csilink.bits import field_width
from csilink.codecs.universal.basis import COLUMNS, ROWS, axis_matrix
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, load, padded, spread, store
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid, steering

# By the panel's polarisations. With one, the bits that no state needs go to a finer beam.
OVERSAMPLING = {1: 8, 2: 4}


def _states() -> np.ndarray:
    """Unitary matrices for the faces and corners of a cube in the Poincaré sphere."""
    points = np.array([p for p in itertools.product((1, 0, -1), repeat=3) if p.count(0) in (0, 2)])
    x, y, z = (points / np.linalg.norm(points, axis=1, keepdims=True)).T
    first, second = np.sqrt((1 + z) / 2), np.sqrt((1 - z) / 2) * np.exp(1j * np.arctan2(y, x))
    return np.array([[first, second], [-second.conj(), first]]).transpose(2, 0, 1)


STATES = _states()


class Rotation(NamedTuple):
    """Into a pose, or out of it: complex64 matrices (to, from) along each axis of the ports."""

    states: np.ndarray
    columns: np.ndarray
    rows: np.ndarray
    column_beams: np.ndarray  # (beam, column)
    row_beams: np.ndarray  # (beam, row)


class Pose:
    def __init__(self, panel: Panel, turns: np.ndarray) -> None:
        self.grid = BeamGrid(panel, OVERSAMPLING[panel.polarisations])
        states = STATES if panel.polarisations == 2 else np.ones((1, 1, 1))
        self.shape = *self.grid.shape, len(states)
        # The bits of a beam of the standard's grid, and a polarisation. It sets the least budget.
        self.bits = field_width(4 ** sum(side > 1 for side in self.grid.shape) * panel.ports)
        axes = axis_matrix(turns[COLUMNS], panel.columns), axis_matrix(turns[ROWS], panel.rows)
        beams = list(map(steering, (panel.columns, panel.rows), self.grid.shape))
        back = states.conj().mT, *axes, *beams
        forth = states, *(matrix.conj().T for matrix in axes), *(beam.conj() for beam in beams)
        self.back, self.forth = (
            Rotation(*(np.ascontiguousarray(matrix, np.complex64) for matrix in way))
            for way in (back, forth)
        )

    def apply(self, vectors: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Complex (report, layer, subband, tx) to the coder's grids, in poses (report, field)."""
        reports, rank, subbands, ports = vectors.shape
        grids = np.empty((reports, rank, ports, 2, padded(subbands)), np.float32)
        _apply(self.forth, np.ascontiguousarray(vectors), np.ascontiguousarray(poses), grids)
        return grids


@kernel
def _apply(rotation: Rotation, vectors: np.ndarray, poses: np.ndarray, grids: np.ndarray) -> None:
    ports, spare, beams = np.zeros_like(grids[0]), np.empty_like(grids[0]), np.empty_like(grids[0])
    for report, (column, row, state) in enumerate(poses):
        to_planar(vectors[report], ports)
        to_beams(rotation, column, row, ports, spare, beams)
        polarise(rotation, state, beams, grids[report])


@kernel
def undo(rotation: Rotation, grids: np.ndarray, poses: np.ndarray, subbands: int) -> np.ndarray:
    """The inverse of `Pose.apply`, by the rotation `back`. It uses the grids up."""
    vectors = np.empty((*grids.shape[:2], subbands, grids.shape[2]), np.complex64)
    spare = np.empty_like(grids[0])
    for report, (column, row, state) in enumerate(poses):
        grid = grids[report]
        polarise(rotation, state, grid, spare)
        _mix(rotation.columns, len(rotation.rows), spare, grid)
        _mix(rotation.rows, 1, grid, spare)
        _steer(rotation, column, row, spare, grid)
        _from_planar(grid, vectors[report])
    return vectors


@subroutine
def _from_planar(grid: np.ndarray, vectors: np.ndarray) -> None:
    for layer in range(len(vectors)):
        for subband in range(vectors.shape[1]):
            for port in range(vectors.shape[2]):
                value = complex(grid[layer, port, 0, subband], grid[layer, port, 1, subband])
                vectors[layer, subband, port] = value


@subroutine
def to_planar(vectors: np.ndarray, grid: np.ndarray) -> None:
    """One report's (layer, subband, tx) into a grid, whose padding is left as it is."""
    for layer in range(len(vectors)):
        for subband in range(vectors.shape[1]):
            for port in range(vectors.shape[2]):
                value = vectors[layer, subband, port]
                grid[layer, port, 0, subband], grid[layer, port, 1, subband] = (
                    value.real,
                    value.imag,
                )


@subroutine
def to_beams(
    rotation: Rotation, column: int, row: int, ports: np.ndarray, spare: np.ndarray, out: np.ndarray
) -> None:
    """out = (columns ⊗ rows) · diag(beam)* · ports, for each polarisation."""
    _steer(rotation, column, row, ports, out)
    _mix(rotation.rows, 1, out, spare)
    _mix(rotation.columns, len(rotation.rows), spare, out)


@subroutine
def polarise(rotation: Rotation, state: int, grid: np.ndarray, out: np.ndarray) -> None:
    _mix(rotation.states[state], len(rotation.rows) * len(rotation.columns), grid, out)


@subroutine
def _steer(rotation: Rotation, column: int, row: int, grid: np.ndarray, out: np.ndarray) -> None:
    for layer in range(len(grid)):
        port = 0
        while port < grid.shape[1]:
            for across in rotation.column_beams[column]:
                for up in rotation.row_beams[row]:
                    for start in range(0, grid.shape[3], LANES):
                        store(across * up * load(grid, layer, port, start), out, layer, port, start)
                    port += 1


@subroutine
def _mix(matrix: np.ndarray, stride: int, grid: np.ndarray, out: np.ndarray) -> None:
    """Apply a matrix along the axis of the ports whose neighbours lie `stride` apart."""
    for layer in range(len(grid)):
        for block in range(0, grid.shape[1], stride * len(matrix)):
            for first in range(block, block + stride):
                for start in range(0, grid.shape[3], LANES):
                    for to in range(len(matrix)):
                        summed = spread(0j)
                        for of in range(len(matrix)):
                            summed += matrix[to, of] * load(grid, layer, first + of * stride, start)
                        store(summed, out, layer, first + to * stride, start)
