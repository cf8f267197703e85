"""From a link's past coefficients to its future ones."""

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, power, spread, store, total
from csilink.tracking import autoregression as ar
from csilink.tracking.algebra import copy
from csilink.tracking.history import SLOTS, History, Moment, from_blocks, recall
from csilink.tracking.klt import Bases, to_elements, to_frequencies

# A fraction of a period is interpolated between so many whole ones on either side.
_REACH = 3
# The correlation of two steps under which Doppler is taken to alias, and over which it is not.
_ALIASED, _CLEAR = 0.15, 0.6
# The later of two whole steps is less well known, so it is the nearer only from this fraction on.
_NEARER = 0.65
# A predictor's own error is about this many times the noise, over the square of its estimates.
_MISFIT = 1.0
# Noise hides a change of less than this share of the power from one step to the next.
_LEAST_MOVE = 0.003
# How much of the present channel stands in for a coefficient that cannot be predicted at all.
_HELD = 0.1
# No prediction has more than this many times the link's recent power.
_MOST_GROWTH = 4.0
_NEWTON_STEPS = 8


@kernel
def forecast(
    history: History,
    bases: Bases,
    now: Moment,
    aheads: np.ndarray,
    trusts: np.ndarray,
    scale: float,
    every: int,
) -> np.ndarray:
    """The channel at each of `aheads`: its share in `trusts` predicted, and the rest held.

    Returns it times `scale`, at one frequency in `every`: (ahead, frequency, branch, element).
    """
    futures, branches = _predict(history, now, aheads), history.present.shape[1]
    frequencies = -(-bases.frequencies // every)
    out = np.empty((len(aheads), frequencies, branches, history.beams), np.complex64)
    for index in range(len(aheads)):
        trust = trusts[index] if aheads[index] and now.length > 1 else 0.0
        _blend(futures[index], history.present, trust)
        grid = to_frequencies(bases, from_blocks(futures[index], history.taps, history.beams))
        for row in range(1, frequencies if every > 1 else 0):
            copy(grid[row * every : row * every + 1], grid[row : row + 1])
        channel, scaled = to_elements(bases, grid[:frequencies]).ravel(), out[index].ravel()
        for entry in range(len(channel)):
            scaled[entry] = channel[entry] * np.float32(scale)
    return out


@kernel
def _predict(history: History, now: Moment, aheads: np.ndarray) -> np.ndarray:
    """Blocks for each of `aheads`."""
    blocks, branches, _, width = history.present.shape
    order = ar.order_for(now.length)
    known = min(now.length, max(order, _REACH))
    mixes = _interpolation(aheads, now.correlation, known)
    kept = _temper(mixes, aheads, now, known)
    series = np.empty((mixes.shape[1], branches, 2, width), np.float32)
    errors = np.empty((len(series) - known + 1, width), np.float32)
    response = np.empty((len(errors), 2, width), np.float32)
    unknown = np.zeros((len(aheads), width), np.float32)
    out = np.empty((len(aheads), blocks, branches, 2, width), np.float32)
    for block in range(blocks):
        fit = ar.Fit(history.weights[block], history.error[block])
        signal, present = history.signal[block], history.present[block]
        recall(history.past[block], now.length, series[:known])
        ar.extend(series, known, order, fit, signal)
        ar.errors_ahead(order, fit, now.noise, errors, response)
        _shrink(series[max(known - _REACH, 0) : known - 1], signal, now.noise)
        copy(history.present[block : block + 1], series[known - 1 : known])
        for index in range(len(aheads)):
            _mix(series, mixes[index], out[index, block])
            _hedge(out[index, block], present, errors, aheads[index], signal, unknown[index])
    for index in range(len(aheads)):
        _focus(out[index], history, unknown[index], kept[index])
    return out


@kernel
def _interpolation(aheads: np.ndarray, correlation: complex, known: int) -> np.ndarray:
    """Weights (ahead, time) after `known` times: Lagrange's, about the link's mean Doppler.

    Where Doppler aliases, nothing tells what happens between two steps, and the nearer one stands.
    """
    clear = min(max((abs(correlation) - _ALIASED) / (_CLEAR - _ALIASED), 0.0), 1.0)
    doppler, steps = np.arctan2(correlation.imag, correlation.real), 0
    for ahead in aheads:
        steps = max(steps, int(ahead) + (_REACH if ahead % 1 else 0))
    mixes = np.zeros((len(aheads), known + steps), np.complex64)
    for index in range(len(aheads)):
        whole, part = known - 1 + int(aheads[index]), aheads[index] % 1
        reach = min(_REACH, whole + 1)
        first, stop = (1 - reach, 1 + reach) if part else (0, 1)
        for time in range(first, stop):
            weight = clear
            for other in range(first, stop):
                if other != time:
                    weight *= (part - other) / (time - other)
            if time == (part >= _NEARER):
                weight += 1 - clear
            mixes[index, whole + time] = weight * np.exp(1j * doppler * (part - time))
    return mixes


@kernel
def _temper(mixes: np.ndarray, aheads: np.ndarray, now: Moment, known: int) -> np.ndarray:
    """Draw the weights toward holding, where a channel moves less than its predictor errs.

    Returns the share that each prediction keeps.
    """
    kept = np.ones(len(aheads))
    doppler = np.arctan2(now.correlation.imag, now.correlation.real)
    for index in range(len(aheads) if now.noise_share else 0):
        moved = max(1 - abs(now.correlation), _LEAST_MOVE)
        misfit = _MISFIT * now.noise_share / (1 - now.noise_share) / min(now.length, SLOTS) ** 2
        kept[index] = moved**2 / (moved**2 + misfit * (moved + misfit) + ar.TINY**2)
        for time in range(mixes.shape[1]):
            mixes[index, time] *= kept[index]
        mixes[index, known - 1] += (1 - kept[index]) * np.exp(1j * doppler * aheads[index])
    return kept


@subroutine
def _shrink(series: np.ndarray, signal: np.ndarray, noise: float) -> None:
    """Give estimates Wiener's gain."""
    for lane in range(0, len(signal) if noise else 0, LANES):
        gain = load(signal, lane) / (load(signal, lane) + noise)
        for time in range(len(series)):
            for branch in range(series.shape[1]):
                store(load(series, time, branch, lane) * gain, series, time, branch, lane)


@subroutine
def _mix(series: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for lane in range(0, out.shape[2], LANES):
        for branch in range(len(out)):
            store(spread(0j), out, branch, lane)
        for time in range(len(weights)):
            for branch in range(len(out) if weights[time] else 0):
                term = load(series, time, branch, lane) * weights[time]
                store(load(out, branch, lane) + term, out, branch, lane)


@subroutine
def _hedge(
    predicted: np.ndarray,
    present: np.ndarray,
    errors: np.ndarray,
    ahead: float,
    signal: np.ndarray,
    unknown: np.ndarray,
) -> None:
    """Add a block's error to `unknown`, and lean on the present where little else is known."""
    whole, late = int(ahead), (ahead % 1) ** 2
    for lane in range(0, len(signal), LANES):
        error = load(errors, whole, lane) * (1 - late)
        if late:
            error += load(errors, whole + 1, lane) * late
        own = load(signal, lane)
        error = min(error, own)
        store(load(unknown, lane) + error, unknown, lane)
        held = max(2.0 * error / (own + ar.TINY) - 1.0, 0.0) * _HELD
        for branch in range(len(predicted)):
            value = load(predicted, branch, lane) + load(present, branch, lane) * held
            store(value, predicted, branch, lane)


@kernel
def _focus(out: np.ndarray, history: History, errors: np.ndarray, share: float) -> None:
    """Weight the beams so that the eigenvectors near those of E[HᴴH] = ĤᴴĤ + diag(D).

    D is each beam's unknown power: this share of its lanes' `errors`. The first eigenvector is
    (λ − D)⁻¹ Ĥᴴu, where λ solves Σ q / (λ − D) = 1 for the first layer's power q in each beam. The
    trace is kept.
    """
    (blocks, branches, _, width), beams = out.shape, history.beams
    powers, unknown = np.full(beams, ar.TINY), np.zeros(beams)
    lanes = np.empty(width, np.float32)
    for lane in range(0, width, LANES):
        summed = spread(0.0)
        for block in range(blocks):
            for branch in range(branches):
                summed += power(load(out, block, branch, lane))
        store(summed, lanes, lane)
    for lane in range(width):
        powers[lane % beams] += lanes[lane] / branches
        unknown[lane % beams] += errors[lane] * share
    root = 0.0
    for beam in range(beams):
        root = max(root, unknown[beam] + powers[beam])
    for _ in range(_NEWTON_STEPS):
        excess, slope = -1.0, 0.0
        for beam in range(beams):
            term = powers[beam] / (root - unknown[beam])
            excess, slope = excess + term, slope + term / (root - unknown[beam])
        root += excess / slope
    weighted = energy = 0.0
    for beam in range(beams):
        energy += powers[beam] + unknown[beam]
        weighted += powers[beam] / (root - unknown[beam]) ** 2
    energy = min(energy, _MOST_GROWTH * history.signal.sum())
    for lane in range(width):
        lanes[lane] = np.sqrt(energy / weighted) / (root - unknown[lane % beams])
    for block in range(blocks):
        for branch in range(branches):
            for lane in range(0, width, LANES):
                store(load(out, block, branch, lane) * load(lanes, lane), out, block, branch, lane)


@subroutine
def _blend(predicted: np.ndarray, present: np.ndarray, trust: float) -> None:
    """predicted ← trust · predicted + (1 − trust) · present, with the two in phase."""
    blocks, branches, _, width = present.shape
    overlaps = spread(0j)
    for block in range(blocks if trust else 0):
        for branch in range(branches):
            for lane in range(0, width, LANES):
                held = load(present, block, branch, lane)
                overlaps += held * conj(load(predicted, block, branch, lane))
    overlap = total(overlaps) + ar.TINY
    turn = trust * overlap / abs(overlap)
    for block in range(blocks):
        for branch in range(branches):
            for lane in range(0, width, LANES):
                value = load(present, block, branch, lane) * (1 - trust)
                value += load(predicted, block, branch, lane) * turn
                store(value, predicted, block, branch, lane)
