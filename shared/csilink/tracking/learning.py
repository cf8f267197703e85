"""After each estimate: measure a link's powers, fit its predictors, and denoise its present."""

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, power, spread, store, total
from csilink.tracking import autoregression as ar
from csilink.tracking.denoise import CAUTION, signal_powers
from csilink.tracking.history import SLOTS, History, Moment, recall

# Powers are the mean of so many estimates.
_RECENT = 6
# The share of a coefficient's power that is always taken to be new in an estimate.
_LEAST_NEW = 0.01
# A block with under this share of the mean one's power is fitted only once in so many periods.
_WEAK, _REFIT_STEPS = 0.3, 4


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
