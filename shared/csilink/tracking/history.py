"""What is kept of one UE: its channel in its own bases, and the past of the strongest cells.

A cell is one beam at one tap. The tracked ones lie side by side in lanes, in the order of their
taps, as blocks: planar (block, branch, 2, lane). Each has its past and a predictor that fits it.
"""

from typing import NamedTuple

import numpy as np

from csilink.grids import copy
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, load, padded, store
from csilink.tracking import autoregression as ar
from csilink.tracking.algebra import joined, nth_largest, product
from csilink.tracking.denoise import measure
from csilink.tracking.klt import Bases, analyse, fit_bases, synthesise, to_frequencies, to_taps

SLOTS = 32
# So many cells are tracked, and this share of the rest. A report holds far fewer.
_LEAST_TRACKED, _TRACKED_SHARE = 256, 0.06
# Bases are fitted to so many slots at most, or to as many as have so many taps in all.
_BASIS_SLOTS, _BASIS_TAPS = 16, 256


class History(NamedTuple):
    """At about unit power, in float32.

    cells: uint32 (cell, 2), the tap and the beam of each one that is tracked.
    past: planar (block, slot, branch, 2, lane). Period t is in slot t mod SLOTS.
    weights, error: each block's `Fit`.
    present: a grid (tap, branch, beam), the newest estimate. `learn` takes its noise out.
    measured, signal: (tap, padded beam), the recent estimates' powers, and those without the noise.
    """

    beams: int
    cells: np.ndarray
    past: np.ndarray
    weights: np.ndarray
    error: np.ndarray
    present: np.ndarray
    measured: np.ndarray
    signal: np.ndarray


class Moment(NamedTuple):
    """The link as of its newest estimate, which is that of period `length` − 1.

    seen: bit k is set if the period k before the newest had an estimate, for the recent ones.
    noise: the power of a coefficient's, and noise_share its share of the estimates'.
    correlation: of the channel with itself a period earlier.
    """

    length: int
    seen: int
    noise: float
    noise_share: float
    correlation: complex


def shapes(taps: int, branches: int, beams: int) -> list[tuple[int, ...]]:
    """Those of a `History`'s arrays."""
    cells = taps * beams
    tracked = min(padded(int(_LEAST_TRACKED + _TRACKED_SHARE * (cells - _LEAST_TRACKED))), cells)
    blocks, width = padded(tracked) // LANES, padded(beams)
    fits = (blocks, ar.ORDER, 2, LANES), (blocks, LANES)
    whole = (taps, branches, 2, width), (taps, width), (taps, width)
    return [(tracked, 2), (blocks, SLOTS, branches, 2, LANES), *fits, *whole]


def new_history(taps: int, branches: int, beams: int) -> History:
    cells, *others = shapes(taps, branches, beams)
    return History(beams, np.zeros(cells, np.uint32), *(np.zeros(s, np.float32) for s in others))


@kernel
def gather(cells: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The blocks of a grid's tracked cells."""
    blocks = np.zeros((-(-len(cells) // LANES), grid.shape[1], 2, LANES), np.float32)
    for cell in range(np.uint64(len(cells))):
        block, lane = cell // np.uint64(LANES), cell % np.uint64(LANES)
        for branch in range(np.uint64(grid.shape[1])):
            for part in range(2):
                blocks[block, branch, part, lane] = grid[
                    cells[cell, 0], branch, part, cells[cell, 1]
                ]
    return blocks


@subroutine
def scatter(cells: np.ndarray, blocks: np.ndarray, grid: np.ndarray) -> None:
    """The inverse of `gather`, which leaves the other cells as they are."""
    for cell in range(np.uint64(len(cells))):
        block, lane = cell // np.uint64(LANES), cell % np.uint64(LANES)
        for branch in range(np.uint64(grid.shape[1])):
            for part in range(2):
                grid[cells[cell, 0], branch, part, cells[cell, 1]] = blocks[
                    block, branch, part, lane
                ]


@kernel
def tracked_powers(cells: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """From (tap, beam) to (block, lane)."""
    own = np.zeros(-(-len(cells) // LANES) * LANES, np.float32)
    for cell in range(len(cells)):
        own[cell] = powers[cells[cell, 0], cells[cell, 1]]
    return own.reshape(-1, LANES)


@subroutine
def recall(past: np.ndarray, count: int, series: np.ndarray) -> None:
    """Fill `series` with one block's last estimates, oldest first."""
    for time in range(len(series)):
        slot = (count - len(series) + time) % SLOTS
        copy(past[slot : slot + 1], series[time : time + 1])


@kernel
def begin(history: History, estimate: np.ndarray, rows: int) -> Bases:
    """Make an estimate (frequency, branch, element) the whole past, in bases of its own."""
    bases = _settle(history, estimate, rows)
    _keep(history, 0, history.present)
    return bases


@kernel
def rebase(history: History, old: Bases, count: int, rows: int) -> tuple[Bases, float]:
    """Put the past in bases and cells that fit it, and at unit power.

    Also returns the amplitude that it had. The cells that had no past stand in with their present.
    """
    (taps, branches, _, width), slots = history.present.shape, min(count, SLOTS)
    some = min(slots, _BASIS_SLOTS, max(_BASIS_TAPS // taps, 2))
    sample = np.empty((taps, some * branches, 2, width), np.float32)
    grid, cells = history.present, history.cells.copy()
    for index in range(some):
        scatter(cells, _slot(history, (count - 1 - index * slots // some) % SLOTS), grid)
        for tap in range(taps):
            copy(_branches(grid, tap), _branches(sample, tap)[index * branches :])
    channels, energy = synthesise(old, sample), ar.TINY
    for entry in channels.ravel():
        energy += entry.real * entry.real + entry.imag * entry.imag
    amplitude = np.sqrt(energy / channels.size)
    entries = channels.ravel()
    for entry in range(len(entries)):
        entries[entry] *= np.float32(1 / amplitude)
    bases = _settle(history, channels, rows)
    mixing = product(joined(old.from_beams, history.beams), bases.to_beams)
    for slot in range(slots):
        grid = np.zeros_like(grid)
        _mix_beams(cells, _slot(history, slot), mixing, 1 / amplitude, grid)
        _keep(
            history,
            slot,
            to_taps(bases, to_frequencies(old, grid, 1)) if len(old.to_taps) else grid,
        )
    return bases, amplitude


@kernel
def _settle(history: History, channels: np.ndarray, rows: int) -> Bases:
    """Fit bases, powers and cells to the branches of some periods. The first is the present."""
    bases = fit_bases(channels, rows)
    grid = analyse(bases, channels)
    measure(grid, 1.0, history.measured)
    for tap in range(len(grid)):
        copy(_branches(grid, tap)[: history.present.shape[1]], _branches(history.present, tap))
    _choose(history.measured, history.beams, history.cells)
    return bases


@kernel
def _choose(powers: np.ndarray, beams: int, cells: np.ndarray) -> None:
    """The strongest. Ties go to the earlier."""
    least, cell, ties = nth_largest(powers, beams, len(cells)), 0, len(cells)
    for tap in range(len(powers)):
        for beam in range(beams):
            ties -= powers[tap, beam] > least
    for tap in range(len(powers)):
        for beam in range(beams):
            ties -= powers[tap, beam] == least
            if powers[tap, beam] > least or (powers[tap, beam] == least and ties >= 0):
                cells[cell, 0], cells[cell, 1], cell = tap, beam, cell + 1


@subroutine
def _mix_beams(
    cells: np.ndarray, blocks: np.ndarray, mixing: np.ndarray, gain: float, grid: np.ndarray
) -> None:
    """grid[tap] += gain · value · mixing[beam], for each cell."""
    for cell in range(len(cells)):
        (block, lane), tap, beam = divmod(cell, LANES), cells[cell, 0], cells[cell, 1]
        for start in range(0, grid.shape[3], LANES):
            row = load(mixing, beam, 0, start) * gain
            for branch in range(grid.shape[1]):
                value = complex(blocks[block, branch, 0, lane], blocks[block, branch, 1, lane])
                store(load(grid, tap, branch, start) + row * value, grid, tap, branch, start)


@kernel
def _branches(grid: np.ndarray, tap: int) -> np.ndarray:
    """A view of one tap, with its branches as rows."""
    return grid[tap].reshape(grid.shape[1], 1, 2, grid.shape[3])


@kernel
def _slot(history: History, slot: int) -> np.ndarray:
    blocks = np.empty((len(history.past), *history.past.shape[2:]), np.float32)
    for block in range(len(blocks)):
        copy(history.past[block, slot : slot + 1], blocks[block : block + 1])
    return blocks


@kernel
def _keep(history: History, slot: int, grid: np.ndarray) -> None:
    blocks = gather(history.cells, grid)
    for block in range(len(blocks)):
        copy(blocks[block : block + 1], history.past[block, slot : slot + 1])
