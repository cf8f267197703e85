"""Eigenvectors of HᴴH, through the small Gram matrix HHᴴ and with the paper's EigJO."""

import numpy as np

from csilink.channel.subbands import Edges, grouped
from csilink.jit import kernel

MAX_RANK = 4
_MAX_JACOBI_ROWS = 8
# Gram matrices are diagonalised side by side, one to a SIMD lane.
_LANES = 64
# Shares of a subband's power. Eigenvalues closer than the first are one repeated eigenvalue,
# and a layer under the second is no more than the rounding of complex64.
_REPEATED = 1e-6
_ABSENT = 1e-13
# An antenna that hears less than this share of the top eigenspace is no reference.
_DEAD = 1e-8


def eigenvectors(channels: np.ndarray, rank: int = 1) -> np.ndarray:
    """The strongest unit eigenvectors of each subband (eq. 2), in the phase of EigJO (eq. 22-25).

    channels: finite complex64 (report, subband, rx, tx).
    Returns complex64 (report, layer, subband, tx), zero where a subband has no such layer.
    Layer 0 is the projection of the conjugated first row of H on the top eigenspace, or of the
    first row whose projection is not zero.
    """
    return _eigenpairs(channels, rank)[1]


def eigenpairs(channels: np.ndarray, edges: Edges, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues (report, layer, subband) and `eigenvectors` of each subband's mean HᴴH."""
    values, vectors = _eigenpairs(grouped(channels, edges), rank)
    return values if edges[1] == 1 else values / np.diff(edges), vectors


def _eigenpairs(channels: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    channels = fewer_rows(channels)
    reports, subbands, rx, tx = channels.shape
    # A read-only view of every input, so that one compiled form serves memory maps too.
    matrices = np.ascontiguousarray(channels, np.complex64).view(np.float32).reshape(-1, rx, 2 * tx)
    matrices.flags.writeable = False
    vectors = np.zeros((reports, rank, subbands, tx), np.complex64)
    gains = np.zeros((reports, rank, subbands))
    _solve(matrices, gains, vectors.view(np.float32))
    return gains, vectors


def fewer_rows(channels: np.ndarray) -> np.ndarray:
    """For a tall channel, one of five rows with the same strongest layers and first live row."""
    if channels.shape[2] <= _MAX_JACOBI_ROWS:
        return channels
    tall = channels.astype(np.complex128)
    strongest = np.linalg.eigh(tall.conj().mT @ tall)[1][..., -MAX_RANK:]
    first_live = tall.any(axis=-1).argmax(axis=-1)
    reference = np.arange(tall.shape[2])[:, None] == first_live[..., None, None]
    span = np.linalg.qr(np.concatenate([reference, tall @ strongest], axis=-1))[0]
    # QR leaves the sign of the reference open.
    span[..., :1] = reference
    return (span.conj().mT @ tall).astype(np.complex64)


@kernel
def _solve(matrices: np.ndarray, gains: np.ndarray, vectors: np.ndarray) -> None:
    """matrices: (matrix, rx, 2 tx); vectors: (report, layer, subband, 2 tx); re and im in turn."""
    count, rx, width = matrices.shape
    rank, subbands = vectors.shape[1:3]
    lanes = min(_LANES, (count + 15) // 16 * 16)
    # The first rx rows hold the Gram matrix and the rest its eigenvectors: (row, column, part).
    work = np.empty((2 * rx, rx, 2, lanes))
    rows = np.empty((2, rx, width))
    powers = np.empty(lanes)
    values = np.empty(rx)
    left = np.empty((rx, rx), np.complex128)
    total = np.empty(width)
    for first in range(0, count, lanes):
        used = min(lanes, count - first)
        work[:] = 0
        for lane in range(used):
            powers[lane] = _gram(matrices[first + lane], rows, work, lane)
        _diagonalise(work)
        for lane in range(used):
            _sorted_pairs(work, lane, values, left)
            _align(values, left)
            report, subband = divmod(first + lane, subbands)
            for layer in range(min(rank, rx)):
                if values[layer] > _ABSENT:
                    _back_project(matrices[first + lane], left[layer], total)
                    gains[report, layer, subband] = values[layer] * powers[lane]
                    scale = 1 / np.sqrt(values[layer] * powers[lane])
                    for part in range(width):
                        vectors[report, layer, subband, part] = total[part] * scale


@kernel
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
        for port in range(width // 2):
            rows[1, i, 2 * port] = -matrix[i, 2 * port + 1]
            rows[1, i, 2 * port + 1] = matrix[i, 2 * port]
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
    """Cyclic Jacobi rotations, in every lane at once."""
    rx, _, lanes = work.shape[1:]
    turn = np.empty((3, lanes))
    for _ in range(30):
        unsettled = 0
        for p in range(rx):
            for q in range(p):
                for lane in range(lanes):
                    off = work[p, q, 0, lane] ** 2 + work[p, q, 1, lane] ** 2
                    unsettled += (
                        off > 1e-14 * abs(work[p, p, 0, lane] * work[q, q, 0, lane]) + 1e-32
                    )
        if not unsettled:
            return
        for p in range(rx):
            for q in range(p + 1, rx):
                _rotate(work, p, q, turn)


@kernel
def _rotate(work: np.ndarray, p: int, q: int, turn: np.ndarray) -> None:
    """Make entry (p, q) zero. `turn` is room for the cosine and the complex sine."""
    rx, _, lanes = work.shape[1:]
    for lane in range(lanes):
        real, imag = work[p, q, 0, lane], work[p, q, 1, lane]
        off = real * real + imag * imag
        gap = (work[q, q, 0, lane] - work[p, p, 0, lane]) / 2
        slope = 1 / (gap + np.copysign(np.sqrt(gap * gap + off) + 1e-100, gap))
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
        for lane in range(lanes):
            cosine, real, imag = turn[0, lane], turn[1, lane], turn[2, lane]
            a, b = work[row, p, 0, lane], work[row, p, 1, lane]
            c, d = work[row, q, 0, lane], work[row, q, 1, lane]
            work[row, p, 0, lane] = cosine * a - real * c - imag * d
            work[row, p, 1, lane] = cosine * b - real * d + imag * c
            work[row, q, 0, lane] = cosine * c + real * a - imag * b
            work[row, q, 1, lane] = cosine * d + real * b + imag * a
        if row < rx:
            for column in (p, q):
                for lane in range(lanes):
                    work[column, row, 0, lane] = work[row, column, 0, lane]
                    work[column, row, 1, lane] = -work[row, column, 1, lane]


@kernel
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


@kernel
def _align(values: np.ndarray, left: np.ndarray) -> None:
    """EigJO. Row i of H is Hᴴeᵢ, so its projection on an eigenspace is that of eᵢ, mapped back."""
    rx = len(values)
    tied = 1
    while tied < rx and values[0] - values[tied] < _REPEATED:
        tied += 1
    for reference in range(rx):
        heard = 0.0
        for layer in range(tied):
            heard += left[layer, reference].real ** 2 + left[layer, reference].imag ** 2
        if heard > _DEAD:
            break
    for layer in range(1, tied):
        a, b = left[0, reference], left[layer, reference]
        norm = np.hypot(abs(a), abs(b))
        for row in range(rx if norm else 0):
            top, other = left[0, row], left[layer, row]
            left[0, row] = (top * a.conjugate() + other * b.conjugate()) / norm
            left[layer, row] = (other * a - top * b) / norm
    entry = left[0, reference]
    phase = entry.conjugate() * (1 / np.sqrt(entry.real**2 + entry.imag**2))
    for row in range(rx):
        left[0, row] *= phase


@kernel
def _back_project(matrix: np.ndarray, left: np.ndarray, total: np.ndarray) -> None:
    """total = Hᴴu."""
    total[:] = 0
    for row in range(len(left)):
        real, imag = left[row].real, left[row].imag
        for port in range(len(total) // 2):
            a, b = matrix[row, 2 * port], matrix[row, 2 * port + 1]
            total[2 * port] += a * real + b * imag
            total[2 * port + 1] += a * imag - b * real
