"""What is kept of one UE: its last estimates in its own bases, and the predictor that fits them.

Coefficients are kept in blocks, as grids (block, branch, lane). A block is the beams of one tap,
or of several if the panel is too small to fill the lanes.
"""

from typing import NamedTuple

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, padded, power, spread, store, total
from csilink.tracking import autoregression as ar
from csilink.tracking.algebra import copy
from csilink.tracking.denoise import CAUTION, signal_powers
from csilink.tracking.klt import Bases, analyse, change, fit_bases, synthesise

SLOTS = 32
# Bases are fitted to so many of them at most.
_BASIS_SLOTS = 8
# Powers are the mean of so many estimates.
_RECENT = 6
# The share of a coefficient's power that is always taken to be new in an estimate.
_LEAST_NEW = 0.01
# A block with under this share of the mean one's power is fitted only once in so many periods.
_WEAK, _REFIT_STEPS = 0.3, 4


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


class Expected(NamedTuple):
    """An estimate yet to come.

    values: planar (block, branch, 2, lane). variances: (block, lane), of their errors.
    unknown: (block, lane), the power that the estimate should have beyond that of `values`.
    shares: planar (block, period, 2, lane), how much of its error each missing period has.
    """

    values: np.ndarray
    variances: np.ndarray
    unknown: np.ndarray
    shares: np.ndarray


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


@kernel
def learn(history: History, last: Moment, count: int, rebased: bool, noise_share: float) -> Moment:
    """Bring all else in line with `past`, which has grown or been cut to `count` periods."""
    blocks, _, branches, _, width = history.past.shape
    seen = 1 if count == 1 else (last.seen << (count - last.length) | 1) % 2**_RECENT
    now, order = _statistics(history, count, seen, noise_share), ar.order_for(count)
    if count == 1:
        _hold(history, now.noise)
        return now
    series = np.empty((min(count, SLOTS), branches, 2, width), np.float32)
    matrices = np.empty((order + 1, order + 1, 2, width), np.float32)
    afresh = rebased or ar.order_for(last.length) < ar.ORDER
    weak = _WEAK * history.signal.sum() / blocks
    for block in range(blocks):
        fit, signal = ar.Fit(history.weights[block], history.error[block]), history.signal[block]
        due = (count + block) // _REFIT_STEPS > (last.length + block) // _REFIT_STEPS
        if afresh or due or signal.sum() > weak:
            recall(history.past[block], count, series)
            samples = ar.covariances(series, len(series), order, matrices)
            ar.pool(matrices, order, samples, signal, now.noise)
            ar.solve(matrices, order, fit)
        _filter(history.past[block], now, fit, signal, history.present[block])
    return now


@kernel
def _statistics(history: History, count: int, seen: int, noise_share: float) -> Moment:
    """Also renews the powers."""
    past, signal, taps, beams = history.past, history.signal, history.taps, history.beams
    blocks, _, branches, _, width = past.shape
    recent, pairs, each, lagged, energy = 0, 0, width // beams, 0j, ar.TINY
    for back in range(_RECENT):
        recent += seen >> back & 1
        pairs += seen >> back & (back < count - 1)
    for block in range(blocks):
        for lane in range(0, width, LANES):
            summed, product = spread(0.0), spread(0j)
            for back in range(_RECENT):
                slot, before = (count - 1 - back) % SLOTS, (count - 2 - back) % SLOTS
                for branch in range(branches if seen >> back & 1 else 0):
                    value = load(past, block, slot, branch, lane)
                    summed += power(value)
                    if back < count - 1:
                        product += value * conj(load(past, block, before, branch, lane))
            store(summed * (1 / (branches * recent)), history.measured, block, lane)
            store(load(history.measured, block, lane), signal, block, lane)
            lagged, energy = lagged + total(product), energy + total(summed)
    noise = noise_share * energy / (taps * beams * branches * recent)
    if noise:
        powers = np.empty((taps, beams))
        for tap in range(taps):
            own = signal[tap // each, tap % each * beams :]
            for beam in range(beams):
                powers[tap, beam] = own[beam] / noise
        signal_powers(powers, float(branches * recent))
        for tap in range(taps):
            own = signal[tap // each, tap % each * beams :]
            for beam in range(beams):
                own[beam] = powers[tap, beam] * noise
    correlation = lagged * (recent / (max(pairs, 1) * energy * (1 - noise_share) + ar.TINY))
    return Moment(count, seen, noise, noise_share, correlation)


@subroutine
def _hold(history: History, noise: float) -> None:
    """One estimate says nothing of time: it is denoised, and expected again."""
    blocks, branches, _, width = history.present.shape
    for block in range(blocks):
        for lane in range(0, width, LANES):
            own = load(history.signal, block, lane)
            gain = own / (own + CAUTION * noise) if noise else spread(1.0)
            store(gain * (1 + 0j), history.weights, block, 0, lane)
            store((own + noise) * 2.0, history.error, block, lane)
            for branch in range(branches):
                value = load(history.past, block, 0, branch, lane) * gain
                store(value, history.present, block, branch, lane)


@subroutine
def _filter(
    past: np.ndarray, now: Moment, fit: ar.Fit, signal: np.ndarray, present: np.ndarray
) -> None:
    """Denoise the newest estimate y by Kalman's gain: x = p + (y − p) · (σ² − N) / σ².

    p is its prediction and σ² that one's error.
    """
    newest, order = now.length - 1, ar.order_for(now.length) if now.noise else 0
    for lane in range(0, len(signal), LANES):
        new, own = max(load(fit.error, lane) - now.noise, 0.0), load(signal, lane)
        new = max(min(new, own), own * _LEAST_NEW)
        kalman = new / (new + now.noise) if now.noise else spread(1.0)
        for branch in range(len(present)):
            guess = spread(0j)
            for k in range(order):
                earlier = load(past, (newest - 1 - k) % SLOTS, branch, lane)
                guess += load(fit.weights, k, lane) * earlier
            value = guess + (load(past, newest % SLOTS, branch, lane) - guess) * kalman
            store(value, present, branch, lane)


@kernel
def expect(history: History, now: Moment, steps: int) -> Expected:
    """The estimate `steps` periods on. Those before it are put in `past`."""
    blocks, _, branches, _, width = history.past.shape
    count, order = now.length, ar.order_for(now.length)
    values = np.empty_like(history.present)
    variances, unknown = np.empty_like(history.error), np.empty_like(history.error)
    series = np.empty((order + steps, branches, 2, width), np.float32)
    errors = np.empty((steps + 1, width), np.float32)
    response = np.empty((steps + 1, 2, width), np.float32)
    shares = np.empty((blocks, steps - 1, 2, width), np.float32)
    for block in range(blocks):
        fit = ar.Fit(history.weights[block], history.error[block])
        recall(history.past[block], count, series[:order])
        ar.extend(series, order, order, fit, history.signal[block])
        for step in range(steps - 1):
            slot = (count + step) % SLOTS
            copy(series[order + step : order + step + 1], history.past[block, slot : slot + 1])
        copy(series[-1:], values[block : block + 1])
        ar.errors_ahead(order, fit, 0.0, errors, response)
        for lane in range(0, width, LANES):
            # The fit finds no noise in periods that were filled in.
            variance = max(load(errors, steps, lane), now.noise)
            store(variance, variances, block, lane)
            for step in range(steps - 1):
                shared = spread(0j)
                for k in range(step + 1):
                    later = load(response, k + steps - 1 - step, lane)
                    shared += load(response, k, lane) * conj(later)
                store(shared * load(fit.error, lane) / variance, shares, block, step, lane)
            # What is said of the noise may be wrong, so the power is held to what was measured.
            measured = load(history.measured, block, lane)
            if count > 1:
                modelled = load(history.signal, block, lane) + (now.noise + ar.TINY)
                store(measured * variance / modelled, unknown, block, lane)
            else:
                held = power(load(values, block, 0, lane))
                for branch in range(1, branches):
                    held += power(load(values, block, branch, lane))
                store(max(measured - held * (1 / branches), 0.0), unknown, block, lane)
    return Expected(values, variances, unknown, shares)


@subroutine
def append(history: History, length: int, expected: Expected, estimate: np.ndarray) -> None:
    """Put the estimate in `past`, and correct the periods before it that were only expected."""
    blocks, gap, _, width = expected.shares.shape
    for block in range(blocks):
        for branch in range(estimate.shape[1]):
            for lane in range(0, width, LANES):
                value = load(estimate, block, branch, lane)
                store(value, history.past, block, (length + gap) % SLOTS, branch, lane)
                error = value - load(expected.values, block, branch, lane)
                for step in range(gap):
                    slot = (length + step) % SLOTS
                    value = load(history.past, block, slot, branch, lane)
                    value += error * load(expected.shares, block, step, lane)
                    store(value, history.past, block, slot, branch, lane)
