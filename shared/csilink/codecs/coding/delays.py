"""Between a layer's subbands and its delay taps.

A *grid* is one report as planar float32 (layer, beam, 2, padded subbands or taps), where the beams
are any orthonormal basis of the ports. The coder visits its cells by *scan position*.
"""

from typing import NamedTuple, Self

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, interleaved, load, planar, power, spread, store, total


class Delays(NamedTuple):
    """Beam b has matrix b, or the last one. Unit vectors give unit energy in all taps."""

    analysis: np.ndarray  # planar (matrix, subband, 2, tap)
    synthesis: np.ndarray  # planar (matrix, tap, 2, subband)
    beams: np.ndarray  # uint32 (position,)
    taps: np.ndarray  # uint32 (position,)

    @classmethod
    def of(cls, waves: np.ndarray, beams: np.ndarray, taps: np.ndarray) -> Self:
        """waves: complex unitary matrices (matrix, tap, subband)."""
        scale = np.sqrt(waves.shape[1])
        matrices = planar(waves.conj().mT / scale), planar(waves * scale)
        return cls(*matrices, beams.astype(np.uint32), taps.astype(np.uint32))

    def to_subbands(self, coefficients: np.ndarray) -> np.ndarray:
        """As `to_grids`, but complex (report, layer, subband, beam)."""
        return interleaved(self.to_grids(coefficients), self.analysis.shape[1]).mT

    def to_grids(self, coefficients: np.ndarray) -> np.ndarray:
        """Complex (report, layer, first positions) to the grids of their subbands."""
        return synthesise(self, np.ascontiguousarray(coefficients))


@subroutine
def transform(matrices: np.ndarray, grid: np.ndarray, floor: float, out: np.ndarray) -> None:
    """out[layer, beam] = grid[layer, beam] @ the beam's matrix, or 0 if its energy ≤ `floor`."""
    rank, beams, _, width = grid.shape
    for layer in range(rank):
        for beam in range(beams):
            energy, matrix = spread(0.0), min(beam, len(matrices) - 1)
            for start in range(0, width, LANES):
                energy += power(load(grid, layer, beam, start))
            terms = matrices.shape[1] if total(energy) > floor else 0
            for start in range(0, width, LANES):
                summed = spread(0j)
                for term in range(terms):
                    weight = complex(grid[layer, beam, 0, term], grid[layer, beam, 1, term])
                    summed += weight * load(matrices, matrix, term, start)
                store(summed, out, layer, beam, start)


@subroutine
def add_wave(delays: Delays, layer: int, position: int, value: complex, grid: np.ndarray) -> None:
    """Add one coefficient to a grid of subbands."""
    beam = delays.beams[position]
    matrix = min(np.int64(beam), len(delays.synthesis) - 1)
    for start in range(0, grid.shape[3], LANES):
        wave = load(delays.synthesis, matrix, delays.taps[position], start)
        store(load(grid, layer, beam, start) + value * wave, grid, layer, beam, start)


@kernel
def synthesise(delays: Delays, coefficients: np.ndarray) -> np.ndarray:
    """`Delays.to_grids`."""
    (reports, rank, _), (_, subbands, _, width) = coefficients.shape, delays.analysis.shape
    grids = np.zeros((reports, rank, len(delays.beams) // subbands, 2, width), np.float32)
    for report in range(reports):
        _add_waves(delays, coefficients[report], grids[report])
    return grids


@subroutine
def _add_waves(delays: Delays, coefficients: np.ndarray, grid: np.ndarray) -> None:
    for layer in range(len(coefficients)):
        for position in range(coefficients.shape[1]):
            value = coefficients[layer, position]
            if value.real or value.imag:
                add_wave(delays, layer, position, complex(value), grid)
