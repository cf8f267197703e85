"""What is kept of one UE: its last estimates in its own bases, and the predictor that fits them.

Coefficients are kept in blocks, as grids (block, branch, lane). A block is the beams of one tap,
or of several if the panel is too small to fill the lanes.
"""

from typing import NamedTuple

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, load, padded, store
from csilink.tracking import autoregression as ar
from csilink.tracking.algebra import copy
from csilink.tracking.klt import Bases, analyse, change, fit_bases, synthesise

SLOTS = 32
# Bases are fitted to so many of them at most.
_BASIS_SLOTS = 16


class History(NamedTuple):
    """At about unit power, in float32.

    past: planar (block, slot, branch, 2, lane). Period t is in slot t mod SLOTS.
    present: planar (block, branch, 2, lane), the newest estimate without its noise.
    weights, error: each block's `Fit`.
    measured, signal: (block, lane), the recent estimates' powers, and those without the noise.
    """

    taps: int
    beams: int
    past: np.ndarray
    present: np.ndarray
    weights: np.ndarray
    error: np.ndarray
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
    width = padded(beams)
    blocks = -(-taps // (width // beams))
    past, present = (blocks, SLOTS, branches, 2, width), (blocks, branches, 2, width)
    return [past, present, (blocks, ar.ORDER, 2, width), *[(blocks, width)] * 3]


@kernel
def to_blocks(grid: np.ndarray, beams: int) -> np.ndarray:
    """From a grid (tap, branch, beam)."""
    taps, branches, _, width = grid.shape
    each = width // beams
    if each == 1:
        return grid
    blocks = np.zeros((-(-taps // each), branches, 2, width), np.float32)
    for tap in range(taps):
        block, first = tap // each, tap % each * beams
        for branch in range(branches):
            for beam in range(beams):
                blocks[block, branch, 0, first + beam] = grid[tap, branch, 0, beam]
                blocks[block, branch, 1, first + beam] = grid[tap, branch, 1, beam]
    return blocks


@kernel
def from_blocks(blocks: np.ndarray, taps: int, beams: int) -> np.ndarray:
    _, branches, _, width = blocks.shape
    each = width // beams
    if each == 1:
        return blocks
    grid = np.zeros((taps, branches, 2, width), np.float32)
    for tap in range(taps):
        block, first = tap // each, tap % each * beams
        for branch in range(branches):
            for beam in range(beams):
                grid[tap, branch, 0, beam] = blocks[block, branch, 0, first + beam]
                grid[tap, branch, 1, beam] = blocks[block, branch, 1, first + beam]
    return grid


@subroutine
def recall(past: np.ndarray, count: int, series: np.ndarray) -> None:
    """Fill `series` with one block's last estimates, oldest first."""
    for time in range(len(series)):
        slot = (count - len(series) + time) % SLOTS
        copy(past[slot : slot + 1], series[time : time + 1])


@kernel
def begin(history: History, estimate: np.ndarray, rows: int) -> Bases:
    """Make an estimate (frequency, branch, element) the whole past, in bases of its own."""
    bases = fit_bases(estimate, rows)
    _keep(history, 0, analyse(bases, estimate), 1.0)
    return bases


@kernel
def rebase(history: History, old: Bases, count: int, rows: int) -> tuple[Bases, float]:
    """Put the past in bases that fit it, and at unit power. Also returns the amplitude it had."""
    blocks, _, branches, _, width = history.past.shape
    slots = min(count, SLOTS)
    some = min(slots, _BASIS_SLOTS)
    sample = np.empty((blocks, some, branches, 2, width), np.float32)
    for index in range(some):
        slot = (count - 1 - index * slots // some) % SLOTS
        for block in range(blocks):
            copy(history.past[block, slot : slot + 1], sample[block, index : index + 1])
    grid = from_blocks(sample.reshape(blocks, -1, 2, width), history.taps, history.beams)
    channels, energy = synthesise(old, grid), ar.TINY
    for entry in channels.ravel():
        energy += entry.real * entry.real + entry.imag * entry.imag
    bases, amplitude = fit_bases(channels, rows), np.sqrt(energy / channels.size)
    one = np.empty_like(history.present)
    for slot in range(slots):
        for block in range(blocks):
            copy(history.past[block, slot : slot + 1], one[block : block + 1])
        grid = change(old, bases, from_blocks(one, history.taps, history.beams))
        _keep(history, slot, grid, 1 / amplitude)
    return bases, amplitude


@kernel
def _keep(history: History, slot: int, grid: np.ndarray, gain: float) -> None:
    blocks = to_blocks(grid, history.beams)
    for block in range(len(blocks)):
        for branch in range(blocks.shape[1]):
            for lane in range(0, blocks.shape[3], LANES):
                value = load(blocks, block, branch, lane) * gain
                store(value, history.past, block, slot, branch, lane)
