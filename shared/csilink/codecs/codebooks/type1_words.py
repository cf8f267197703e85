"""Type I's codewords. Each is one beam of a grid, times a pattern over the ports."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csilink.codecs.codebooks.base import standard_panel, standard_ports
from csilink.codecs.products import multiply
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, load, planar, power, spread, store
from csilink.panel import LARGE_SIDES, Panel
from csilink.poses.beams import OVERSAMPLING, BeamGrid


class Codewords(NamedTuple):
    """Unit columns in the panel's port order: beams[i1,1 · grid[1] + i1,2] · patterns[i1,3; i2].

    beams: (beam, tx). patterns: (i1,3; i2; layer; tx). A beam repeats over each polarisation, and
    perhaps over each half of the panel. `periods` holds one period of each, planar (entry, beam),
    and `entries` is each port's place in that.
    """

    grid: tuple[int, int]
    beams: np.ndarray
    patterns: np.ndarray
    periods: np.ndarray
    entries: np.ndarray

    def gains(self, vectors: np.ndarray) -> np.ndarray:
        """Σ over subbands of the best i2's Σ over layers of |vᴴw|²: (report, i1,3, beam)."""
        own = np.ascontiguousarray(vectors, np.complex64)
        return _gains(own, self.patterns, self.periods, self.entries)[..., : len(self.beams)]

    def phases(self, vectors: np.ndarray, beams: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The best i2, (report, subband), for each report's beam and i1,3."""
        overlaps = np.vecdot(self._choices(beams, shifts)[:, :, :, None], vectors[:, None])
        return np.asarray((abs(overlaps) ** 2).sum(axis=2).argmax(axis=1))

    def columns(self, beams: np.ndarray, shifts: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """(report, layer, subband, tx)."""
        choices = self._choices(beams, shifts)
        reports, each, layers, ports = choices.shape
        first = (np.arange(reports)[:, None] * each + phases) * layers
        return choices.reshape(-1, ports).take(first[:, None] + np.arange(layers)[:, None], axis=0)

    def _choices(self, beams: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return np.asarray(self.beams[beams][:, None, None] * self.patterns[shifts])


@lru_cache(maxsize=32)
def codewords(panel: Panel, rank: int) -> Codewords:
    """Those of codebook mode 1; or on Rel-19's panels, of mode A."""
    standard = standard_panel(panel)
    assert standard is not None
    grid = BeamGrid(standard)
    beams = grid.beams.reshape(*grid.shape, -1)
    if rank <= 2 or (standard.columns, standard.rows) in LARGE_SIDES:
        # Every other layer has a second beam, which is orthogonal to the first or the same.
        steps = [beams[*np.multiply(OVERSAMPLING, one)] for one in _offsets(standard, rank)]
        first = np.array([[step ** (layer % 2) for layer in range(rank)] for step in steps])
    else:
        # Each half of the columns has a beam that is twice as wide.
        beams = beams[::2, :, : standard.elements // 2]
        turns = np.exp(1j * np.pi * np.arange(4) / 4)[:, None] * (-1) ** np.arange(rank)
        first = np.stack([np.ones_like(turns), turns], axis=2).repeat(beams.shape[2], axis=2)
    signs = [1, -1] if rank == 2 else [1, 1, -1, -1][:rank]
    cophases = np.outer(1j ** np.arange(4 if rank == 1 else 2), signs)[..., None]
    patterns = np.concatenate(np.broadcast_arrays(first[:, None], first[:, None] * cophases), 3)
    places, periods = standard_ports(panel).argsort(), beams.reshape(-1, beams.shape[2])
    entries = places % beams.shape[2]
    return Codewords(
        beams.shape[:2],
        periods.take(entries, axis=1),
        np.ascontiguousarray(patterns[..., places] / np.sqrt(panel.ports), np.complex64),
        planar(periods.T),
        entries,
    )


def _offsets(panel: Panel, rank: int) -> list[tuple[int, int]]:
    """(k1, k2) of each i1,3, in orthogonal beams: tables 5.2.2.2.1-3 and 5.2.2.2.1a-3."""
    if rank == 1:
        return [(0, 0)]
    if rank > 2:
        return [(1, 0), (0, 1), (1, 1), (2, 0)]
    if panel.rows == 1:
        return [(step, 0) for step in range(min(panel.columns, 4))]
    square = panel.columns == panel.rows and (panel.columns, panel.rows) not in LARGE_SIDES
    return [(0, 0), (1, 0), (0, 1), (1, 1) if square else (2, 0)]


@kernel
def _gains(
    vectors: np.ndarray, patterns: np.ndarray, periods: np.ndarray, entries: np.ndarray
) -> np.ndarray:
    """vᴴw = Σ_entry period[entry] · Σ conj(v) · pattern, over the ports of that entry."""
    reports, rank, subbands, ports = vectors.shape
    (shifts, phases), width = patterns.shape[:2], periods.shape[2]
    gains = np.zeros((reports, shifts, width), np.float32)
    folded = np.empty((phases * rank, len(periods)), np.complex64)
    overlaps = np.empty((phases * rank, 2, width), np.float32)
    for report in range(reports):
        for shift in range(shifts):
            for subband in range(subbands):
                for row in range(len(folded)):
                    phase, layer = row // rank, row % rank
                    for entry in range(len(periods)):
                        folded[row, entry] = 0
                    for port in range(ports):
                        own = vectors[report, layer, subband, port].conjugate()
                        folded[row, entries[port]] += own * patterns[shift, phase, layer, port]
                multiply(folded, periods, overlaps)
                for beam in range(0, width, LANES):
                    best = spread(0.0)
                    for phase in range(phases):
                        summed = spread(0.0)
                        for layer in range(rank):
                            summed += power(load(overlaps, phase * rank + layer, beam))
                        best = max(best, summed)
                    store(load(gains[report, shift], beam) + best, gains[report, shift], beam)
    return gains
