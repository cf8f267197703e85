"""From a link's past coefficients to its future ones."""

import numpy as np

from csilink.grids import copy
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, power, spread, store, total
from csilink.tracking import autoregression as ar
from csilink.tracking.history import SLOTS, History, Moment, gather, recall, scatter, tracked_powers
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
    tracked, errors, kept = _predict(history, now, aheads)
    present, frequencies = history.present, -(-bases.frequencies // every)
    out = np.empty((len(aheads), frequencies, present.shape[1], history.beams), np.complex64)
    future = np.empty_like(present)
    for index, ahead in enumerate(aheads):
        trust = trusts[index] if ahead and now.length > 1 else 0.0
        if trust:
            unknown = _fade(history, now.correlation, ahead, errors[index], future)
            scatter(history.cells, tracked[index], future)
            _focus(future, history, unknown, kept[index])
        if 0 < trust < 1:
            _blend(future, present, trust)
        grid = to_frequencies(bases, future if trust else present, every)
        to_elements(bases, grid, scale, out[index])
    return out


@kernel
def _predict(
    history: History, now: Moment, aheads: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `aheads`: the tracked cells' blocks, their errors, and what `_temper` kept."""
    blocks, _, branches, _, _ = history.past.shape
    order = ar.order_for(now.length)
    known = min(now.length, max(order, _REACH))
    mixes = _interpolation(aheads, now.correlation, known)
    kept = _temper(mixes, aheads, now, known)
    present = gather(history.cells, history.present)
    signals = tracked_powers(history.cells, history.signal)
    series = np.empty((mixes.shape[1], branches, 2, LANES), np.float32)
    errors = np.empty((len(series) - known + 1, LANES), np.float32)
    response = np.empty((len(errors), 2, LANES), np.float32)
    unknown = np.empty((len(aheads), blocks, LANES), np.float32)
    out = np.empty((len(aheads), blocks, branches, 2, LANES), np.float32)
    for block in range(blocks):
        fit, signal = ar.Fit(history.weights[block], history.error[block]), signals[block]
        recall(history.past[block], now.length, series[:known])
        ar.extend(series, known, order, fit, signal)
        ar.errors_ahead(order, fit, now.noise, errors, response)
        _shrink(series[max(known - _REACH, 0) : known - 1], signal, now.noise)
        copy(present[block : block + 1], series[known - 1 : known])
        for index, ahead in enumerate(aheads):
            _mix(series, mixes[index], out[index, block])
            _hedge(out[index, block], present[block], errors, ahead, signal, unknown[index, block])
    return out, unknown, kept


@kernel
def _fade(
    history: History, correlation: complex, ahead: float, errors: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Predict every cell by the link's correlation ρ alone: |ρ|^(ahead²), turned by ahead · ∠ρ.

    Returns each beam's unknown power, in which the tracked cells count with their own `errors`.
    """
    (taps, branches, _, width), signal = out.shape, history.signal
    size = min(abs(correlation), 1.0) ** (ahead * ahead)
    factor = size * np.exp(1j * ahead * np.arctan2(correlation.imag, correlation.real))
    unknown, lost = np.zeros(width, np.float32), 1 - size * size
    for tap in range(taps):
        for beam in range(0, width, LANES):
            store(load(unknown, beam) + load(signal, tap, beam) * lost, unknown, beam)
            for branch in range(branches):
                store(load(history.present, tap, branch, beam) * factor, out, tap, branch, beam)
    for cell, error in enumerate(errors.ravel()[: len(history.cells)]):
        tap, beam = history.cells[cell]
        unknown[beam] += error - signal[tap, beam] * lost
    return unknown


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
    gain = load(signal, 0) / (load(signal, 0) + noise)
    for time in range(len(series) if noise else 0):
        for branch in range(series.shape[1]):
            store(load(series, time, branch, 0) * gain, series, time, branch, 0)


@subroutine
def _mix(series: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for branch in range(len(out)):
        store(spread(0j), out, branch, 0)
    for time in range(len(weights)):
        for branch in range(len(out) if weights[time] else 0):
            term = load(series, time, branch, 0) * weights[time]
            store(load(out, branch, 0) + term, out, branch, 0)


@subroutine
def _hedge(
    predicted: np.ndarray,
    present: np.ndarray,
    errors: np.ndarray,
    ahead: float,
    signal: np.ndarray,
    unknown: np.ndarray,
) -> None:
    """Put a block's error in `unknown`, and lean on the present where little else is known."""
    whole, late = int(ahead), (ahead % 1) ** 2
    error = load(errors, whole, 0) * (1 - late)
    if late:
        error += load(errors, whole + 1, 0) * late
    own = load(signal, 0)
    error = min(error, own)
    store(error, unknown, 0)
    held = max(2.0 * error / (own + ar.TINY) - 1.0, 0.0) * _HELD
    for branch in range(len(predicted)):
        value = load(predicted, branch, 0) + load(present, branch, 0) * held
        store(value, predicted, branch, 0)


@kernel
def _focus(out: np.ndarray, history: History, errors: np.ndarray, share: float) -> None:
    """Weight the beams so that the eigenvectors near those of E[HᴴH] = ĤᴴĤ + diag(D).

    D is each beam's unknown power: this share of its `errors`. The first eigenvector is
    (λ − D)⁻¹ Ĥᴴu, where λ solves Σ q / (λ − D) = 1 for the first layer's power q in each beam. The
    trace is kept.
    """
    (taps, branches, _, width), beams = out.shape, history.beams
    powers, unknown = np.empty(beams), np.empty(beams)
    lanes = np.zeros(width, np.float32)
    for tap in range(taps):
        for beam in range(0, width, LANES):
            summed = spread(0.0)
            for branch in range(branches):
                summed += power(load(out, tap, branch, beam))
            store(load(lanes, beam) + summed, lanes, beam)
    for beam in range(beams):
        powers[beam], unknown[beam] = lanes[beam] / branches + ar.TINY, max(errors[beam], 0) * share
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
    for beam in range(beams):
        lanes[beam] = np.sqrt(energy / weighted) / (root - unknown[beam])
    for tap in range(taps):
        for branch in range(branches):
            for beam in range(0, width, LANES):
                store(load(out, tap, branch, beam) * load(lanes, beam), out, tap, branch, beam)


@subroutine
def _blend(predicted: np.ndarray, present: np.ndarray, trust: float) -> None:
    """predicted ← trust · predicted + (1 − trust) · present, with the two in phase."""
    taps, branches, _, width = present.shape
    overlaps = spread(0j)
    for tap in range(taps):
        for branch in range(branches):
            for beam in range(0, width, LANES):
                held = load(present, tap, branch, beam)
                overlaps += held * conj(load(predicted, tap, branch, beam))
    overlap = total(overlaps) + ar.TINY
    turn = trust * overlap / abs(overlap)
    for tap in range(taps):
        for branch in range(branches):
            for beam in range(0, width, LANES):
                value = load(present, tap, branch, beam) * (1 - trust)
                value += load(predicted, tap, branch, beam) * turn
                store(value, predicted, tap, branch, beam)
