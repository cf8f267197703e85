"""The matrix products, Fourier transforms and eigenvectors of one small channel, on one thread.

BLAS would share each among its threads, and then wait for whichever has lost its core.
A grid is planar float32 (row, branch, 2, padded column): see `lanes`. Its padding is zero.
"""

import numpy as np

from csilink.grids import copy
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, spread, store, total

_LARGEST_RADIX = 13
# Sweeps end once no two rows, each of about unit length, have a squared overlap above this.
_MOST_SWEEPS, _SETTLED = 16, 1e-12


@kernel
def split(values: np.ndarray) -> np.ndarray:
    """Complex (row, branch, column) as a grid."""
    rows, branches, columns = values.shape
    grid = np.zeros((rows, branches, 2, -(-columns // LANES) * LANES), np.float32)
    for row in range(rows):
        for branch in range(branches):
            for column in range(columns):
                grid[row, branch, 0, column] = values[row, branch, column].real
                grid[row, branch, 1, column] = values[row, branch, column].imag
    return grid


@kernel
def joined(grid: np.ndarray, columns: int) -> np.ndarray:
    """A grid as complex64 (row · branch, column)."""
    values = np.empty((len(grid) * grid.shape[1], columns), np.complex64)
    join(grid, 1.0, values)
    return values


@kernel
def join(grid: np.ndarray, scale: float, out: np.ndarray) -> None:
    """The same, times `scale` and into `out`."""
    planes, parts = grid.reshape(len(out), 2, -1), out.view(np.float32)
    factor, one = np.float32(scale), np.uint64(1)
    for row in range(np.uint64(len(out))):
        for column in range(np.uint64(out.shape[1])):
            parts[row, column + column] = planes[row, 0, column] * factor
            parts[row, column + column + one] = planes[row, 1, column] * factor


@kernel
def adjoint(matrix: np.ndarray) -> np.ndarray:
    out = np.empty(matrix.shape[::-1], np.complex64)
    for row in range(len(matrix)):
        for column in range(len(out)):
            out[column, row] = matrix[row, column].conjugate()
    return out


@kernel
def product(matrix: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The grid out[i] = Σ_k matrix[i, k] · grid[k]."""
    out = np.empty((len(matrix), *grid.shape[1:]), np.float32)
    _multiply(matrix, grid, 0, out, 0, 1)
    return out


@subroutine
def _multiply(
    matrix: np.ndarray, grid: np.ndarray, source: int, out: np.ndarray, first: int, stride: int
) -> None:
    """out[first + i · stride] = Σ_k matrix[i, k] · grid[source + k], for two i at a time."""
    for branch in range(grid.shape[1]):
        for column in range(0, grid.shape[3], LANES):
            for a in range(0, len(matrix), 2):
                b, sum_a, sum_b = min(a + 1, len(matrix) - 1), spread(0j), spread(0j)
                for k in range(matrix.shape[1]):
                    value = load(grid, source + k, branch, column)
                    sum_a += value * matrix[np.uint64(a), k]
                    sum_b += value * matrix[np.uint64(b), k]
                store(sum_a, out, first + a * stride, branch, column)
                store(sum_b, out, first + b * stride, branch, column)


@kernel
def fast_length(count: int) -> int:
    """The least length from `count` on that `fourier` takes."""
    length = rest = count
    while rest > 1:
        radix = _radix(rest)
        length += radix == 1
        rest = rest // radix if radix > 1 else length
    return length


@subroutine
def _radix(length: int) -> int:
    radix = _LARGEST_RADIX
    while length % radix:
        radix -= 1
    return radix


@kernel
def fourier(grid: np.ndarray, length: int, sign: int) -> np.ndarray:
    """out[k] = Σ_n grid[n] · exp(sign · 2πj·kn / length) / √length, by Stockham's stages."""
    roots, root = np.empty(length, np.complex64), 1 + 0j
    step = np.exp(sign * 2j * np.pi / length)
    for index in range(length):
        roots[index], root = root, root * step
    source = np.empty((length, *grid.shape[1:]), np.float32)
    copy(grid, source)
    source[len(grid) :].fill(0)
    target, done, branches = np.empty_like(source), 1, grid.shape[1]
    while done < length:
        radix = _radix(length // done)
        rest, scale = length // (done * radix), np.float32(radix**-0.5)
        shape = done * radix, rest * branches, 2, grid.shape[3]
        before, after = source.reshape(shape), target.reshape(shape)
        matrix = np.empty((radix, radix), np.complex64)
        for low in range(done):
            for high in range(radix):
                index, stride = 0, (low + high * done) * rest
                for term in range(radix):
                    matrix[high, term] = roots[index] * scale
                    index += stride - length if index + stride >= length else stride
            _multiply(matrix, before, low * radix, after, low, done)
        source, target, done = target, source, done * radix
    return source


@kernel
def nth_largest(powers: np.ndarray, columns: int, nth: int) -> np.float32:
    """Of float32 (row, padded column), counted from 1. It bisects on their bits."""
    ordered, found = powers.view(np.int32), np.zeros(1, np.int32)
    for bit in range(30, -1, -1):
        tried, count = found[0] | 1 << bit, 0
        for row in range(len(ordered)):
            for column in range(np.uint64(columns)):
                count += ordered[row, column] >= tried
        found[0] = tried if count >= nth else found[0]
    return np.float32(found.view(np.float32)[0])


@kernel
def eigenrows(hermitian: np.ndarray) -> np.ndarray:
    """The unitary U that makes U·A·Uᴴ diagonal and falling, by one-sided Jacobi rotations.

    They make the rows of A + 2‖A‖·I orthogonal, and each is then a multiple of one of U's.
    """
    size, norm = len(hermitian), 1e-30
    for entry in hermitian.ravel():
        norm += entry.real**2 + entry.imag**2
    shifted = np.empty((size, 1, size), np.complex64)
    for row in range(size):
        for column in range(size):
            shifted[row, 0, column] = hermitian[row, column] * (0.5 * norm**-0.5) + (row == column)
    rows, powers = split(shifted), np.empty(size, np.float32)
    for _ in range(_MOST_SWEEPS):
        for row in range(size):
            powers[row] = _overlap(rows, row, row).real
        if not _sweep(rows, powers):
            break
    values, out = joined(rows, size), np.empty((size, size), np.complex64)
    for row in range(size):
        rank, scale = 0, 1 / np.sqrt(powers[row])
        for other in range(size):
            rank += powers[other] > powers[row] or (powers[other] == powers[row] and other < row)
        for column in range(size):
            out[rank, column] = values[row, column] * scale
    return out


@subroutine
def _sweep(rows: np.ndarray, powers: np.ndarray) -> bool:
    """Make each pair of rows orthogonal in turn. Returns whether any was not."""
    turned, one = False, np.float32(1)
    # Pairs of one sum share no row, so the processor works on several at once.
    for both in range(1, 2 * len(rows) - 2):
        for p in range(max(both - len(rows) + 1, 0), (both + 1) // 2):
            q = both - p
            overlap = _overlap(rows, p, q)
            off = overlap.real * overlap.real + overlap.imag * overlap.imag
            if off > _SETTLED:
                gap = (powers[p] - powers[q]) * np.float32(0.5)
                slope = one / (gap + np.copysign(np.sqrt(gap * gap + off), gap))
                cosine = one / np.sqrt(one + slope * slope * off)
                sine = overlap * (cosine * slope)
                for column in range(0, rows.shape[3], LANES):
                    a, b = load(rows, p, 0, column), load(rows, q, 0, column)
                    store(a * cosine + b * sine, rows, p, 0, column)
                    store(b * cosine - a * sine.conjugate(), rows, q, 0, column)
                powers[p] += slope * off
                powers[q] -= slope * off
                turned = True
    return turned


@subroutine
def _overlap(rows: np.ndarray, p: int, q: int) -> np.complex64:
    overlap = spread(0j)
    for column in range(0, rows.shape[3], LANES):
        overlap += load(rows, p, 0, column) * conj(load(rows, q, 0, column))
    return np.complex64(total(overlap))
