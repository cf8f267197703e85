"""Eigenpairs of subbands with many rows, through the smaller of HᴴH and HHᴴ, one to a lane."""

import math
from typing import Any, NamedTuple

import numpy as np

from csilink.channel.eigen import hermitian
from csilink.channel.eigen.hermitian import Matrices, row_start
from csilink.channel.eigen.layers import (
    ABSENT,
    DEAD,
    MAX_RANK,
    REPEATED,
    align,
    back_project,
    energy,
)
from csilink.channel.subbands import Edges, as_array
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, spread, store, widen

# So many terms of a Gram matrix are summed in float32 at a time, which leaves errors some 15 dB
# under the weakest layer that counts. An odd number keeps rows out of each other's cache sets.
_TERMS = 33
# A scale that float32 can hold brings any subband well within its range.
_MOST_EXPONENT = 120


class _Work(NamedTuple):
    """For `LANES` subbands, whose Gram matrix is XXᴴ. X is H if `on_left`, and otherwise Hᴴ."""

    on_left: bool
    spans: np.ndarray  # (lane, 2): the first row of H in the channels, and the one past its last
    powers: np.ndarray  # (lane,)
    scales: np.ndarray  # (lane,), powers of two
    factor: np.ndarray  # (size + 1, term, part, lane): some columns of X, scaled
    values: np.ndarray  # (layer, lane)
    tied: np.ndarray  # (lane,): how many layers share the top eigenvalue
    real_vectors: np.ndarray  # (layer, size, lane)
    vectors: np.ndarray  # (layer, size, part, lane)


def solve_tall(channels: np.ndarray, edges: Edges, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues (report, layer, subband) and eigenvectors (…, tx) of each summed HᴴH.

    channels: contiguous complex64 (report, frequency, rx, tx).
    """
    reports, _, rx, tx = channels.shape
    size = min(edges[1] * rx, tx)
    # A read-only view of every input, so that one compiled form serves memory maps too.
    rows = channels.view(np.float32).reshape(-1, 2 * tx)
    rows.setflags(write=False)
    work = _Work(
        size < tx,
        np.empty((LANES, 2), np.int64),
        np.empty(LANES),
        np.empty(LANES, np.float32),
        np.zeros((size + 1, _TERMS, 2, LANES), np.float32),
        np.empty((MAX_RANK, LANES)),
        np.empty(LANES),
        np.empty((MAX_RANK, size, LANES)),
        np.empty((MAX_RANK, size, 2, LANES)),
    )
    gains = np.zeros((reports, rank, len(edges) - 1))
    vectors = np.zeros((*gains.shape, tx), np.complex64)
    form = hermitian.new_matrices(size)
    _solve(rows, rx * as_array(edges), work, form, gains, vectors.view(np.float32))
    return gains, vectors


@kernel
def _solve(
    rows: np.ndarray,
    edges: np.ndarray,
    work: _Work,
    form: Matrices,
    gains: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """rows: (row, 2 tx); vectors: (report, layer, subband, 2 tx); re and im in turn."""
    (reports, rank, subbands), size = gains.shape, len(form.diagonal)
    layers, heard = np.empty((MAX_RANK, size), np.complex128), np.empty(MAX_RANK, np.complex128)
    total = np.empty(rows.shape[1])
    for first in range(0, reports * subbands, LANES):
        used = min(LANES, reports * subbands - first)
        work.spans.fill(0)
        for lane in range(used):
            report, subband = divmod(first + lane, subbands)
            for end in range(2):
                work.spans[lane, end] = report * edges[-1] + edges[subband + end]
        form.triangle.fill(0)
        _gram(rows, work, form.triangle, rows.shape[1] // 2 if work.on_left else edges[1])
        found = _decompose(work, form, rank)
        for lane in range(used):
            report, subband = divmod(first + lane, subbands)
            matrix = rows[work.spans[lane, 0] : work.spans[lane, 1]]
            for layer in range(_layers(matrix, work, lane, found, layers, heard)):
                if layer < rank:
                    gains[report, layer, subband] = work.values[layer, lane] * work.powers[lane]
                    out = vectors[report, layer, subband]
                    _right_vector(matrix, layers[layer], work.on_left, total, out)


@subroutine
def _gram(rows: np.ndarray, work: _Work, triangle: np.ndarray, terms: int) -> None:
    """Add XXᴴ, at unit trace, to each lane's triangle. X has `terms` columns."""
    for lane in range(LANES):
        power = 0.0
        for row in range(work.spans[lane, 0], work.spans[lane, 1]):
            power += energy(rows[row])
        # By a power of two, which is exact, so that a channel has the same vectors at any scale.
        exponent = max(-_MOST_EXPONENT, min(math.frexp(power)[1] // 2, _MOST_EXPONENT))
        work.powers[lane], work.scales[lane] = power, math.ldexp(1.0, -exponent)
    scales = widen(load(work.scales, 0))
    weight = 1 / max(load(work.powers, 0) * scales * scales, 1e-100)
    for first in range(0, terms, _TERMS):
        count = min(_TERMS, terms - first)
        _gather(rows, work, first, count)
        _add_products(work.factor, count, weight, triangle)


@subroutine
def _gather(rows: np.ndarray, work: _Work, first: int, count: int) -> None:
    """`count` columns of X from `first` on. A narrower subband ends in rows of zeros."""
    factor, size = work.factor, len(work.factor) - 1
    for row in range(size if work.on_left else count):
        for lane in range(LANES):
            source = work.spans[lane, 0] + (row if work.on_left else first + row)
            live = source < work.spans[lane, 1]
            parts, scale = rows[source if live else 0], work.scales[lane] * np.float32(live)
            if work.on_left:
                for term in range(np.uint64(count)):
                    part = np.uint64(2 * first) + term + term
                    factor[row, term, 0, lane] = parts[part] * scale
                    factor[row, term, 1, lane] = parts[part + np.uint64(1)] * scale
            else:
                for port in range(size):
                    factor[port, row, 0, lane] = parts[2 * port] * scale
                    factor[port, row, 1, lane] = parts[2 * port + 1] * -scale


@subroutine
def _add_products(factor: np.ndarray, count: int, weight: Any, triangle: np.ndarray) -> None:
    """Two rows by two at a time, so that each load serves two products."""
    size = len(factor) - 1
    for i in range(0, size, 2):
        for j in range(0, i + 1, 2):
            upper_left = upper_right = lower_left = lower_right = spread(0j)
            for term in range(count):
                upper, lower = load(factor, i, term, 0), load(factor, i + 1, term, 0)
                left, right = conj(load(factor, j, term, 0)), conj(load(factor, j + 1, term, 0))
                upper_left += upper * left
                upper_right += upper * right
                lower_left += lower * left
                lower_right += lower * right
            _add(triangle, row_start(i) + j, upper_left, weight)
            if j < i:
                _add(triangle, row_start(i) + j + 1, upper_right, weight)
            if i + 1 < size:
                _add(triangle, row_start(i + 1) + j, lower_left, weight)
                _add(triangle, row_start(i + 1) + j + 1, lower_right, weight)


@subroutine
def _add(triangle: np.ndarray, entry: int, product: Any, weight: Any) -> None:
    store(load(triangle, entry, 0) + widen(product) * weight, triangle, entry, 0)


@subroutine
def _decompose(work: _Work, form: Matrices, rank: int) -> int:
    """Find `rank` layers, and all that tie with the first in any lane. Returns how many."""
    hermitian.tridiagonalise(form)
    value, layer, wanted = widen(spread(1.0)), 0, rank
    while layer < min(wanted, min(MAX_RANK, len(form.diagonal))):
        value = hermitian.eigenvalue(form, layer, value)
        store(value, work.values, layer, 0)
        if not layer:
            store(hermitian.count_above(form, max(value - REPEATED, ABSENT)), work.tied, 0)
            for lane in range(LANES):
                wanted = max(wanted, int(work.tied[lane]))
        hermitian.eigenvector(form, value, work.real_vectors, layer)
        hermitian.transform_back(form, work.real_vectors, work.vectors, layer)
        layer += 1
    return layer


@subroutine
def _layers(
    matrix: np.ndarray, work: _Work, lane: int, found: int, layers: np.ndarray, heard: np.ndarray
) -> int:
    """Take out the layers that one lane has, with the first aligned. Returns how many."""
    count = 0
    while count < found and work.values[count, lane] > ABSENT:
        for entry in range(layers.shape[1]):
            parts = work.vectors[count, entry]
            layers[count, entry] = complex(parts[0, lane], parts[1, lane])
        count += 1
    if not count:
        return 0
    tied = max(1, min(int(work.tied[lane]), count))
    # The first live row's entry in each top layer's left singular vector, u = Hv / √gain.
    scale = 1 / np.sqrt(work.values[0, lane] * work.powers[lane])
    for row in range(len(matrix)):
        share = 0.0
        for layer in range(tied):
            heard[layer] = layers[layer, row] if work.on_left else 0
            for port in range(0 if work.on_left else layers.shape[1]):
                value = complex(matrix[row, 2 * port] * scale, matrix[row, 2 * port + 1] * scale)
                heard[layer] += value * layers[layer, port]
            share += heard[layer].real ** 2 + heard[layer].imag ** 2
        if share > DEAD:
            break
    align(layers, heard, tied)
    return count


@subroutine
def _right_vector(
    matrix: np.ndarray, layer: np.ndarray, on_left: bool, total: np.ndarray, out: np.ndarray
) -> None:
    """An eigenvector of the Gram matrix to the unit one of HᴴH. `total` is scratch."""
    if on_left:
        back_project(matrix, layer, total)
    else:
        for port in range(len(layer)):
            total[2 * port], total[2 * port + 1] = layer[port].real, layer[port].imag
    scale = 1 / np.sqrt(energy(total))
    for part in range(len(total)):
        out[part] = total[part] * scale
