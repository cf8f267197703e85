"""Eigenpairs of subbands with few rows, by Jacobi rotations of the small Gram matrix HHᴴ."""

import numpy as np

from csilink.channel.eigen.layers import ABSENT, DEAD, REPEATED, align, back_project
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, store

# Gram matrices are diagonalised side by side, one to a SIMD lane.
_MOST_LANES = 64
# Sweeps end once no |A_pq|² is over _SETTLED · A_pp · A_qq + _NEGLIGIBLE, at unit trace.
_MOST_SWEEPS, _SETTLED, _NEGLIGIBLE = 30, 1e-14, 1e-32
# Keeps a rotation defined where both the entry and the gap are zero.
_TINY = 1e-100


def solve_short(channels: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues (report, layer, subband) and eigenvectors (…, tx) of each HᴴH.

    channels: contiguous complex64 (report, subband, row, tx).
    """
    reports, subbands, rows, tx = channels.shape
    # A read-only view of every input, so that one compiled form serves memory maps too.
    matrices = channels.view(np.float32).reshape(-1, rows, 2 * tx)
    matrices.setflags(write=False)
    gains = np.zeros((reports, rank, subbands))
    vectors = np.zeros((reports, rank, subbands, tx), np.complex64)
    _solve(matrices, gains, vectors.view(np.float32))
    return gains, vectors


@kernel
def _solve(matrices: np.ndarray, gains: np.ndarray, vectors: np.ndarray) -> None:
    """matrices: (matrix, rx, 2 tx); vectors: (report, layer, subband, 2 tx); re and im in turn."""
    count, rx, width = matrices.shape
    rank, subbands = vectors.shape[1:3]
    lanes = min(_MOST_LANES, -(-count // LANES) * LANES)
    # The first rx rows hold the Gram matrix and the rest its eigenvectors: (row, column, part).
    work = np.empty((2 * rx, rx, 2, lanes))
    rows = np.empty((2, rx, width))
    powers = np.empty(lanes)
    values = np.empty(rx)
    left, heard = np.empty((rx, rx), np.complex128), np.empty(rx, np.complex128)
    total = np.empty(width)
    for first in range(0, count, lanes):
        used = min(lanes, count - first)
        work.fill(0)
        for lane in range(used):
            powers[lane] = _gram(matrices[first + lane], rows, work, lane)
        _diagonalise(work)
        for lane in range(used):
            _sorted_pairs(work, lane, values, left)
            _align(values, left, heard)
            report, subband = divmod(first + lane, subbands)
            for layer in range(min(rank, rx)):
                if values[layer] > ABSENT:
                    back_project(matrices[first + lane], left[layer], total)
                    gains[report, layer, subband] = values[layer] * powers[lane]
                    scale = 1 / np.sqrt(values[layer] * powers[lane])
                    for part in range(width):
                        vectors[report, layer, subband, part] = total[part] * scale


@subroutine
def _gram(matrix: np.ndarray, rows: np.ndarray, work: np.ndarray, lane: int) -> float:
    """Put HHᴴ, scaled to unit trace, above an identity in one lane. Returns the trace.

    Double precision, since the Gram matrix squares the ratio of strong layers to weak ones.
    """
    rx, width = matrix.shape
    power = 0.0
    for i in range(rx):
        for part in range(width):
            rows[0, i, part] = matrix[i, part]
            power += rows[0, i, part] ** 2
        plain, turned = rows[0, i].view(np.complex128), rows[1, i].view(np.complex128)
        for port in range(len(plain)):
            turned[port] = complex(-plain[port].imag, plain[port].real)
    scale = 1 / power if power else 0.0
    for i in range(rx):
        work[rx + i, i, 0, lane] = 1
        for j in range(i + 1):
            real = imag = 0.0
            for part in range(width):
                real += rows[0, i, part] * rows[0, j, part]
                imag += rows[0, i, part] * rows[1, j, part]
            work[i, j, 0, lane] = work[j, i, 0, lane] = real * scale
            work[i, j, 1, lane], work[j, i, 1, lane] = imag * scale, -imag * scale
    return power


@kernel
def _diagonalise(work: np.ndarray) -> None:
    """Cyclic Jacobi rotations, in every lane at once.

    A lane that has settled turns no further, so that it ends as it would alone, bit for bit.
    """
    rx, _, lanes = work.shape[1:]
    turn, moving = np.empty((3, lanes)), np.empty(lanes)
    for _ in range(_MOST_SWEEPS):
        moving.fill(0)
        for p in range(rx):
            for q in range(p):
                for lane in range(lanes):
                    off = work[p, q, 0, lane] ** 2 + work[p, q, 1, lane] ** 2
                    diagonal = abs(work[p, p, 0, lane] * work[q, q, 0, lane])
                    moving[lane] = 1 if off > _SETTLED * diagonal + _NEGLIGIBLE else moving[lane]
        if not moving.sum():
            return
        for p in range(rx):
            for q in range(p + 1, rx):
                _rotate(work, p, q, moving, turn)


@subroutine
def _rotate(work: np.ndarray, p: int, q: int, moving: np.ndarray, turn: np.ndarray) -> None:
    """A ← JᴴAJ, to make a = A_pq zero. `turn` is scratch for J's cosine c and complex sine s.

    With g = (A_qq − A_pp) / 2: slope = 1 / (g ± √(g² + |a|²)), in the sign of g, and then
    c = 1 / √(1 + slope² |a|²) and s = c · slope · a.
    """
    rx, _, lanes = work.shape[1:]
    for lane in range(lanes):
        real, imag = moving[lane] * work[p, q, 0, lane], moving[lane] * work[p, q, 1, lane]
        off = real * real + imag * imag
        gap = (work[q, q, 0, lane] - work[p, p, 0, lane]) / 2
        slope = 1 / (gap + np.copysign(np.sqrt(gap * gap + off) + _TINY, gap))
        cosine = 1 / np.sqrt(1 + slope * slope * off)
        turn[0, lane] = cosine
        turn[1, lane], turn[2, lane] = cosine * slope * real, cosine * slope * imag
        work[p, p, 0, lane] -= slope * off
        work[q, q, 0, lane] += slope * off
    for lane in range(lanes):
        work[p, q, 0, lane] = work[p, q, 1, lane] = work[q, p, 0, lane] = work[q, p, 1, lane] = 0
    for row in range(2 * rx):
        if row in (p, q):
            continue
        for lane in range(0, lanes, LANES):
            cosine, sine = load(turn, 0, lane), load(turn[1:], lane)
            a, b = load(work, row, p, lane), load(work, row, q, lane)
            a, b = cosine * a - conj(sine) * b, cosine * b + sine * a
            store(a, work, row, p, lane)
            store(b, work, row, q, lane)
            if row < rx:
                store(conj(a), work, p, row, lane)
                store(conj(b), work, q, row, lane)


@subroutine
def _sorted_pairs(work: np.ndarray, lane: int, values: np.ndarray, left: np.ndarray) -> None:
    """One lane's eigenvalues, largest first, and their eigenvectors as the rows of `left`."""
    rx = len(values)
    for i in range(rx):
        value, place = work[i, i, 0, lane], 0
        for j in range(rx):
            other = work[j, j, 0, lane]
            place += (other > value) | ((other == value) & (j < i))
        values[place] = value
        for row in range(rx):
            left[place, row] = complex(work[rx + row, i, 0, lane], work[rx + row, i, 1, lane])


@subroutine
def _align(values: np.ndarray, left: np.ndarray, heard: np.ndarray) -> None:
    """EigJO, on the first row that hears the top eigenspace. `heard` is scratch."""
    tied = 1
    while tied < len(values) and values[0] - values[tied] < REPEATED:
        tied += 1
    for row in range(len(values)):
        share = 0.0
        for layer in range(tied):
            heard[layer] = left[layer, row]
            share += heard[layer].real ** 2 + heard[layer].imag ** 2
        if share > DEAD:
            break
    align(left, heard, tied)
