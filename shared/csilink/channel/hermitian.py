"""The few strongest eigenpairs of a Hermitian matrix, by a direct method.

Householder reflections make the matrix tridiagonal, Sturm counts find an eigenvalue, and inverse
iteration its vector (Golub and Van Loan, Matrix Computations, chapter 8). Nothing has to converge,
so a channel of noise costs what a line of sight does. Eigenvalues must lie from 0 to 1.

Complex arrays are planar, with an axis of real and imaginary parts in front of the last.
"""

from typing import NamedTuple

import numpy as np

from csilink.jit import kernel

# Each pass tries so many shifts side by side, and narrows the search as many times.
_SHIFTS, _PASSES = 32, 6
# About what those passes leave of the search. No pivot is let nearer to zero.
_RESOLUTION = 1e-9
_INVERSE_ITERATIONS = 3
# Loops over a row start at a multiple of this, so that they run in whole vectors.
BLOCK = 8


class Tridiagonal(NamedTuple):
    """A = Q D T Dᴴ Qᴴ, with T real, D = diag(phases), and Q the product of I - vvᴴ over v."""

    diagonal: np.ndarray  # (n,)
    off_diagonal: np.ndarray  # (n,): entry i joins i - 1 and i
    phases: np.ndarray  # complex (n,)
    reflectors: np.ndarray  # (n, part, padded n)


@kernel
def tridiagonalise(matrix: np.ndarray) -> Tridiagonal:
    """matrix: (n, part, padded n), with zeros for padding. Its rows become the reflectors."""
    size, _, width = matrix.shape
    diagonal, off_diagonal = np.empty(size), np.zeros(size)
    phases, image = np.ones(size, np.complex128), np.empty((2, width))
    for step in range(size):
        diagonal[step] = matrix[step, 0, step]
        below = _reflector(matrix[step], step, size)
        if step + 1 < size:
            off_diagonal[step + 1] = abs(below)
            phases[step + 1] = phases[step] * (below / abs(below) if below else 1)
            _reflect(matrix, step, image)
    return Tridiagonal(diagonal, off_diagonal, phases, matrix)


@kernel
def _reflector(row: np.ndarray, step: int, size: int) -> complex:
    """Turn a row into the v, ‖v‖² = 2, that leaves one entry under the diagonal. Returns that."""
    energy = 0.0
    for column in range(row.shape[1]):
        kept = 1.0 if column > step else 0.0
        row[0, column] *= kept
        row[1, column] *= -kept
        energy += row[0, column] ** 2 + row[1, column] ** 2
    if step + 1 == size or energy < _RESOLUTION**4:
        row[:] = 0
        return 0j
    norm, first = np.sqrt(energy), complex(row[0, step + 1], row[1, step + 1])
    length = np.sqrt(first.real**2 + first.imag**2)
    below = -norm * (first * (1 / length) if length else 1 + 0j)
    row[0, step + 1] -= below.real
    row[1, step + 1] -= below.imag
    scale = 1 / np.sqrt(energy + norm * length)
    for column in range(row.shape[1]):
        row[0, column] *= scale
        row[1, column] *= scale
    return below


@kernel
def _reflect(matrix: np.ndarray, step: int, w: np.ndarray) -> None:
    """A ← A - v wᴴ - w vᴴ in the rows after `step`, with p = Av and w = p - (vᴴp / 2) v."""
    size, _, width = matrix.shape
    v, start, stop = matrix[step], np.uint64((step + 1) // BLOCK * BLOCK), np.uint64(width)
    w.fill(0)
    half = 0.0
    for row in range(step + 1, size):
        real = imag = 0.0
        for column in range(start, stop):
            a, b = matrix[row, 0, column], matrix[row, 1, column]
            real += a * v[0, column] - b * v[1, column]
            imag += a * v[1, column] + b * v[0, column]
        w[0, row], w[1, row] = real, imag
        half += (v[0, row] * real + v[1, row] * imag) / 2
    for column in range(start, stop):
        w[0, column] -= half * v[0, column]
        w[1, column] -= half * v[1, column]
    for row in range(step + 1, size):
        a, b, c, d = v[0, row], v[1, row], w[0, row], w[1, row]
        for column in range(start, stop):
            e, f, g, h = v[0, column], v[1, column], w[0, column], w[1, column]
            matrix[row, 0, column] -= a * g + b * h + c * e + d * f
            matrix[row, 1, column] -= b * g - a * h + d * e - c * f


@kernel
def eigenvalue(form: Tridiagonal, index: int, ceiling: float) -> float:
    """The one with `index` larger ones, which is under `ceiling`; or up to 10⁻⁹ more.

    As many eigenvalues lie above a shift s as T - sI has positive pivots.
    """
    pivots, above = np.empty(_SHIFTS), np.empty(_SHIFTS)
    low, stride = 0.0, ceiling
    for _ in range(_PASSES):
        stride /= _SHIFTS
        pivots.fill(1)
        above.fill(0)
        for row in range(len(form.diagonal)):
            entry, coupling = form.diagonal[row] - low, form.off_diagonal[row] ** 2 + 1e-200
            for shift in range(_SHIFTS):
                pivots[shift] = entry - (shift + 1) * stride - coupling / pivots[shift]
                above[shift] += pivots[shift] >= 0
        passed = 0
        for shift in range(_SHIFTS - 1):
            passed += above[shift] > index
        low += passed * stride
    return low + stride


@kernel
def eigenvector(form: Tridiagonal, value: float, found: np.ndarray, index: int) -> None:
    """Fill found[index] with a unit eigenvector of T, orthogonal to the rows before it."""
    size, vector = len(form.diagonal), found[index]
    # T - value·I = L diag(1 / inverses) Lᵀ, with `factors` under the diagonal of L.
    inverses, factors = np.empty(size), np.zeros(size)
    for row in range(size):
        if row:
            factors[row] = form.off_diagonal[row] * inverses[row - 1]
        pivot = form.diagonal[row] - value - factors[row] * form.off_diagonal[row]
        inverses[row] = 1 / np.copysign(max(abs(pivot), _RESOLUTION), pivot)
        # Any start will do that has no pattern, and differs from layer to layer.
        turns = (row + 1) ** 2 * (index + np.sqrt(2)) * np.sqrt(3)
        vector[row] = turns - np.floor(turns) - 0.5
    for _ in range(_INVERSE_ITERATIONS):
        for row in range(1, size):
            vector[row] -= factors[row] * vector[row - 1]
        vector[size - 1] *= inverses[size - 1]
        for row in range(size - 2, -1, -1):
            vector[row] = vector[row] * inverses[row] - factors[row + 1] * vector[row + 1]
        for other in range(index + 1):
            overlap = 0.0
            for row in range(size):
                overlap += found[other, row] * vector[row]
            for row in range(size):
                if other < index:
                    vector[row] -= overlap * found[other, row]
                else:
                    vector[row] /= np.sqrt(overlap)


@kernel
def transform_back(form: Tridiagonal, real_vector: np.ndarray, out: np.ndarray) -> None:
    """An eigenvector y of T to that of the matrix, Q D y. `out` is (part, padded n)."""
    size, _, width = form.reflectors.shape
    out.fill(0)
    for row in range(size):
        entry = form.phases[row] * real_vector[row]
        out[0, row], out[1, row] = entry.real, entry.imag
    for step in range(size - 2, -1, -1):
        v, real, imag = form.reflectors[step], 0.0, 0.0
        for column in range(width):
            real += v[0, column] * out[0, column] + v[1, column] * out[1, column]
            imag += v[0, column] * out[1, column] - v[1, column] * out[0, column]
        for column in range(width):
            out[0, column] -= real * v[0, column] - imag * v[1, column]
            out[1, column] -= real * v[1, column] + imag * v[0, column]
