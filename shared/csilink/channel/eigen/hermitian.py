"""The few strongest eigenpairs of Hermitian matrices, one to a lane, by a direct method.

Householder reflections make a matrix tridiagonal, Sturm counts find an eigenvalue, and inverse
iteration its vector (Golub and Van Loan, Matrix Computations, chapter 8). Nothing has to converge,
so a channel of noise costs what a line of sight does. Eigenvalues must lie from 0 to 1.

All arrays are float64 and end in an axis of lanes. Complex ones have their parts in front of it.
"""

from typing import Any, NamedTuple

import numpy as np

from csilink.kernels.jit import subroutine
from csilink.kernels.lanes import LANES, conj, load, power, real, sign, spread, sqrt, store, widen

_BISECTIONS = 30
# About what they leave of the search. No pivot is let nearer to zero.
_RESOLUTION = 1e-9
_INVERSE_ITERATIONS = 3
# Added to an entry that may be zero, so that it has a phase.
_TINY = 1e-30


class Matrices(NamedTuple):
    """A = Q D T Dᴴ Qᴴ, with T real, D = diag(phases), and Q the product of I - vvᴴ over v."""

    triangle: np.ndarray  # the lower one of A, row by row; later each row holds its reflector v
    diagonal: np.ndarray  # of T
    off_diagonal: np.ndarray  # entry i joins i - 1 and i
    phases: np.ndarray
    scratch: np.ndarray


def new_matrices(size: int) -> Matrices:
    return Matrices(
        np.empty((size * (size + 1) // 2, 2, LANES)),
        *np.zeros((2, size, LANES)),
        *np.empty((2, size, 2, LANES)),
    )


@subroutine
def row_start(row: int) -> int:
    return row * (row + 1) // 2


@subroutine
def tridiagonalise(form: Matrices) -> None:
    """From the last row up, with the v, ‖v‖² = 2, that leaves one entry beside the diagonal."""
    triangle, phase = form.triangle, widen(spread(1 + 0j))
    for step in range(len(form.diagonal) - 1, -1, -1):
        v = row_start(step)
        store(real(load(triangle, v + step, 0)), form.diagonal, step, 0)
        store(phase, form.phases, step, 0)
        if not step:
            break
        last = load(triangle, v + step - 1, 0) + _TINY
        energy, length = power(last), sqrt(power(last))
        for column in range(step - 1):
            energy += power(load(triangle, v + column, 0))
        norm, unit = sqrt(energy), last / length
        store(last + unit * norm, triangle, v + step - 1, 0)
        scale = 1 / sqrt(energy + norm * length)
        for column in range(step):
            store(conj(load(triangle, v + column, 0)) * scale, triangle, v + column, 0)
        store(norm, form.off_diagonal, step, 0)
        phase = phase * conj(unit) * -1
        _reflect(triangle, step, form.scratch)


@subroutine
def _reflect(triangle: np.ndarray, step: int, w: np.ndarray) -> None:
    """A ← A - v wᴴ - w vᴴ in the rows before `step`, with p = Av and w = p - (vᴴp / 2) v."""
    v, half = row_start(step), widen(spread(0.0))
    for row in range(step):
        start, own = row_start(row), load(triangle, v + row, 0)
        product = own * real(load(triangle, start + row, 0))
        for column in range(row):
            entry = load(triangle, start + column, 0)
            product += entry * load(triangle, v + column, 0)
            store(load(w, column, 0) + conj(entry) * own, w, column, 0)
        store(product, w, row, 0)
    for row in range(step):
        half += real(conj(load(triangle, v + row, 0)) * load(w, row, 0)) * 0.5
    for row in range(step):
        start, own = row_start(row), load(triangle, v + row, 0)
        image = load(w, row, 0) - own * half
        store(image, w, row, 0)
        for column in range(row + 1):
            entry = load(triangle, start + column, 0) - own * conj(load(w, column, 0))
            store(entry - image * conj(load(triangle, v + column, 0)), triangle, start + column, 0)


@subroutine
def count_above(form: Matrices, shift: Any) -> Any:
    """As many eigenvalues lie above a shift s as T - sI has positive pivots."""
    pivot, signs = widen(spread(1.0)), widen(spread(0.0))
    for row in range(len(form.diagonal)):
        coupling = load(form.off_diagonal, row, 0)
        pivot = load(form.diagonal, row, 0) - shift - coupling * coupling / pivot
        signs += sign(pivot)
    return (signs + len(form.diagonal)) * 0.5


@subroutine
def eigenvalue(form: Matrices, index: int, ceiling: Any) -> Any:
    """The one with `index` larger ones, which is under `ceiling`; or up to 10⁻⁹ more."""
    middle = stride = ceiling * 0.5
    for _ in range(_BISECTIONS):
        stride *= 0.5
        middle += stride * sign(count_above(form, middle) - (index + 0.5))
    return middle + stride


@subroutine
def eigenvector(form: Matrices, value: Any, found: np.ndarray, index: int) -> None:
    """Fill found[index] with a unit eigenvector of T, orthogonal to those before it."""
    size, zero = len(form.diagonal), widen(spread(0.0))
    # T - value·I = L diag(pivots) Lᵀ: the entries under the diagonal of L, then 1 / pivots.
    factors, inverse = form.scratch, zero
    for row in range(size):
        coupling = load(form.off_diagonal, row, 0)
        factor = coupling * inverse
        pivot = load(form.diagonal, row, 0) - value - factor * coupling
        inverse = sign(pivot) / max(pivot * sign(pivot), _RESOLUTION)
        store(factor, factors, row, 0, 0)
        store(inverse, factors, row, 1, 0)
        # Any start will do that has no pattern, and differs from layer to layer.
        turns = (row + 1) * (row + 1) * (index + np.sqrt(2)) * np.sqrt(3)
        store(zero + (turns - np.floor(turns) - 0.5), found, index, row, 0)
    for _ in range(_INVERSE_ITERATIONS):
        entry = carried = zero
        for row in range(size):
            entry = load(found, index, row, 0) - load(factors, row, 0, 0) * entry
            store(entry, found, index, row, 0)
        for row in range(size - 1, -1, -1):
            entry = load(found, index, row, 0) * load(factors, row, 1, 0) - carried
            store(entry, found, index, row, 0)
            carried = load(factors, row, 0, 0) * entry
        _orthonormalise(found, index)


@subroutine
def _orthonormalise(found: np.ndarray, index: int) -> None:
    for other in range(index + 1):
        overlap = widen(spread(0.0))
        for row in range(found.shape[1]):
            overlap += load(found, other, row, 0) * load(found, index, row, 0)
        scale = 1 / sqrt(overlap) if other == index else overlap
        for row in range(found.shape[1]):
            entry = load(found, other, row, 0) * scale
            if other < index:
                entry = load(found, index, row, 0) - entry
            store(entry, found, index, row, 0)


@subroutine
def transform_back(form: Matrices, found: np.ndarray, out: np.ndarray, index: int) -> None:
    """The eigenvector y = found[index] of T to that of the matrix, out[index] = Q D y."""
    for row in range(len(form.diagonal)):
        store(load(form.phases, row, 0) * load(found, index, row, 0), out, index, row, 0)
    for step in range(1, len(form.diagonal)):
        v, overlap = row_start(step), widen(spread(0j))
        for row in range(step):
            overlap += conj(load(form.triangle, v + row, 0)) * load(out, index, row, 0)
        for row in range(step):
            entry = load(out, index, row, 0) - overlap * load(form.triangle, v + row, 0)
            store(entry, out, index, row, 0)
