"""A learned unitary basis in which beam-aligned eigenvectors are sparse.

It is the DFT over ports and subbands, bent by training: one matrix turns ports into rows, and
each row has its own matrix from subbands to taps. Coefficients are listed strongest place first.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.ascent import align, strongest_row
from csilink.jit import kernel


class Basis(NamedTuple):
    """spatial: complex64 (tx, row); delay: complex64 (tap, subband, row); taps, rows: (place,).

    The coefficient of tap t and row r is Σₖ conj(delay[t, k, r]) · (vₖ @ spatial)[r] / √subbands,
    so that unit vectors give coefficients of unit energy in all.
    """

    spatial: np.ndarray
    delay: np.ndarray
    taps: np.ndarray
    rows: np.ndarray

    def to_rows(self, vectors: np.ndarray) -> np.ndarray:
        """(report, layer, subband, tx) to (report, layer, subband, row), with phases aligned."""
        rows: np.ndarray = vectors.reshape(-1, len(self.spatial)) @ self.spatial
        rows = rows.reshape(vectors.shape)
        _align_phases(rows)
        return rows

    def to_ports(self, rows: np.ndarray) -> np.ndarray:
        ports: np.ndarray = rows.reshape(-1, len(self.spatial)) @ self.spatial.conj().T
        return ports.reshape(rows.shape)

    def analyse(self, rows: np.ndarray, count: int) -> np.ndarray:
        """(..., subband, row) to the first `count` coefficients, (..., count)."""
        coefficients = np.empty((*rows.shape[:-2], count), np.complex64)
        layers = rows.reshape(-1, *rows.shape[-2:])
        _analyse_all(self, layers, coefficients.reshape(-1, count))
        return coefficients

    def synthesise(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse of `analyse`; coefficients left out are zero."""
        shape = self.delay.shape[1:]
        rows = np.empty((*coefficients.shape[:-1], *shape), np.complex64)
        layers = coefficients.reshape(-1, coefficients.shape[-1])
        _synthesise_all(self, layers, rows.reshape(-1, *shape))
        return rows


@kernel
def analyse(basis: Basis, layer: np.ndarray, out: np.ndarray) -> None:
    """One layer, (subband, row), to its first len(out) coefficients."""
    subbands, count = layer.shape
    delay, grid = basis.delay, np.zeros((subbands, count), np.complex64)
    for tap in range(subbands):
        for subband in range(subbands):
            for row in range(count):
                grid[tap, row] += delay[tap, subband, row].conjugate() * layer[subband, row]
    scale = np.float32(1 / np.sqrt(subbands))
    for place in range(len(out)):
        out[place] = grid[basis.taps[place], basis.rows[place]] * scale


@kernel
def synthesise(basis: Basis, layer: np.ndarray, out: np.ndarray) -> None:
    """One layer's coefficients to (subband, row)."""
    out.fill(0)
    scale = np.float32(np.sqrt(len(out)))
    for place in range(len(layer)):
        if layer[place]:
            value, tap, row = layer[place] * scale, basis.taps[place], basis.rows[place]
            for subband in range(len(out)):
                out[subband, row] += basis.delay[tap, subband, row] * value


@kernel
def _analyse_all(basis: Basis, layers: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(layers)):
        analyse(basis, layers[index], out[index])


@kernel
def _synthesise_all(basis: Basis, layers: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(layers)):
        synthesise(basis, layers[index], out[index])


@kernel
def _align_phases(rows: np.ndarray) -> None:
    """EigJO with a row as the reference: row 0, the beam, for layer 0, else the strongest row."""
    for report in range(len(rows)):
        for layer in range(rows.shape[1]):
            values = rows[report, layer]
            align(values, strongest_row(values) if layer else 0)
