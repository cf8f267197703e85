"""A link's own beams and taps: the bases in which its channel has few strong coefficients.

Rays are stationary over frequency and along a panel's sides, so each of the three covariances is
Toeplitz. Averaging its diagonals leaves far less noise in it than the samples' covariance has.

Channels are complex64 (frequency, branch, element), and their coefficients a grid (tap, branch,
beam). A branch is one polarisation at one receive antenna, and at one time if there are several.
"""

from typing import NamedTuple

import numpy as np

from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, conj, load, spread, total
from csilink.tracking.algebra import (
    adjoint,
    eigenrows,
    fast_length,
    fourier,
    join,
    joined,
    product,
    split,
)

# Past this size the KLT of a Toeplitz matrix is nearly the DFT, which needs no decomposition.
LARGEST_KLT = 32
# A lag that fewer pairs share is less certain, and is weighted by this power of their share.
_TAPER = 0.5
_AT_ONCE = 8


class Bases(NamedTuple):
    """Unitary maps, each with its inverse.

    to_taps, from_taps: complex64 (out, in), or empty for the DFT.
    to_beams, from_beams: grids (in, 1, out).
    """

    frequencies: int
    to_taps: np.ndarray
    from_taps: np.ndarray
    to_beams: np.ndarray
    from_beams: np.ndarray


@kernel
def tap_count(frequencies: int) -> int:
    """The DFT adds a few frequencies of zeros where that makes it fast."""
    return frequencies if frequencies <= LARGEST_KLT else fast_length(frequencies)


@kernel
def fit_bases(channel: np.ndarray, rows: int) -> Bases:
    """For a panel of so many rows."""
    frequencies, _, elements = channel.shape
    grid = split(channel)
    by_element = grid.reshape(-1, 1, 2, grid.shape[3])
    covariance = joined(product(adjoint(channel.reshape(-1, elements)), by_element), elements)
    across, up = np.zeros(elements // rows, np.complex64), np.zeros(rows, np.complex64)
    for element in range(elements):
        for lag in range(len(across) - element // rows):
            across[lag] += covariance[element, element + lag * rows]
        for lag in range(rows - element % rows):
            up[lag] += covariance[element, element + lag]
    beams = _kronecker(_klt(across), _klt(up))
    taps = np.empty((0, 0), np.complex64)
    if frequencies <= LARGEST_KLT:
        taps = _klt(_frequency_lags(grid))
    forth, back = adjoint(beams).reshape(elements, 1, -1), beams.reshape(elements, 1, -1)
    return Bases(frequencies, taps, adjoint(taps), split(forth), split(back))


@kernel
def analyse(bases: Bases, channel: np.ndarray) -> np.ndarray:
    return to_taps(bases, to_beams(bases, channel))


@kernel
def synthesise(bases: Bases, coefficients: np.ndarray) -> np.ndarray:
    """The inverse of `analyse`."""
    out = np.empty((bases.frequencies, coefficients.shape[1], len(bases.from_beams)), np.complex64)
    to_elements(bases, to_frequencies(bases, coefficients, 1), 1.0, out)
    return out


@kernel
def to_beams(bases: Bases, channel: np.ndarray) -> np.ndarray:
    """The first half of `analyse`: a grid (frequency, branch, beam)."""
    frequencies, branches, elements = channel.shape
    mixed = product(channel.reshape(-1, elements), bases.to_beams)
    return mixed.reshape(frequencies, branches, 2, -1)


@kernel
def to_elements(bases: Bases, grid: np.ndarray, scale: float, out: np.ndarray) -> None:
    """The inverse of `to_beams`, times `scale`. It goes a few frequencies at a time, in cache."""
    elements = len(bases.from_beams)
    for first in range(0, len(grid), _AT_ONCE):
        mixed = product(joined(grid[first : first + _AT_ONCE], elements), bases.from_beams)
        join(mixed, scale, out[first : first + _AT_ONCE].reshape(-1, elements))


@kernel
def to_taps(bases: Bases, grid: np.ndarray) -> np.ndarray:
    if len(bases.to_taps):
        return product(bases.to_taps, grid)
    return fourier(grid, fast_length(len(grid)), 1)


@kernel
def to_frequencies(bases: Bases, grid: np.ndarray, every: int) -> np.ndarray:
    """The inverse of `to_taps`, at one frequency in `every`."""
    taps, own = len(grid), len(bases.from_taps) > 0
    if every == 1 and not own:
        return fourier(grid, taps, -1)[: bases.frequencies]
    matrix = np.empty((-(-bases.frequencies // every), taps), np.complex64)
    for row in range(len(matrix)):
        wave, step = taps**-0.5 + 0j, np.exp(-2j * np.pi * row * every / taps)
        for tap in range(taps):
            matrix[row, tap], wave = bases.from_taps[row * every, tap] if own else wave, wave * step
    return product(matrix, grid)


@kernel
def _frequency_lags(grid: np.ndarray) -> np.ndarray:
    """Σ x[f] · conj(x[f + lag]), for each lag."""
    lags = np.empty(len(grid), np.complex64)
    for lag in range(len(grid)):
        summed = spread(0j)
        for row in range(len(grid) - lag):
            for branch in range(grid.shape[1]):
                for column in range(0, grid.shape[3], LANES):
                    later = load(grid, row + lag, branch, column)
                    summed += load(grid, row, branch, column) * conj(later)
        lags[lag] = total(summed)
    return lags


@kernel
def _klt(lags: np.ndarray) -> np.ndarray:
    """`eigenrows` of the Toeplitz covariance whose upper diagonals have these sums."""
    size = len(lags)
    matrix = np.zeros((size, size), np.complex64)
    if size > LARGEST_KLT:
        for row in range(size):
            for column in range(size):
                matrix[row, column] = np.exp(2j * np.pi * row * column / size) * size**-0.5
        return matrix
    for lag in range(1, size):
        entry = lags[lag] * (1 - lag / size) ** (_TAPER - 1)
        for row in range(size - lag):
            matrix[row, row + lag], matrix[row + lag, row] = entry, entry.conjugate()
    return eigenrows(matrix)


@kernel
def _kronecker(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    size = len(inner)
    out = np.empty((len(outer), size, len(outer), size), np.complex64)
    for i in range(len(outer)):
        for k in range(size):
            for j in range(len(outer)):
                for m in range(size):
                    out[i, k, j, m] = outer[i, j] * inner[k, m]
    return out.reshape(len(outer) * size, -1)
