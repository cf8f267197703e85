"""After each estimate: measure a link's powers, fit its predictors, and denoise its present."""

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, power, spread, store, total
from csilink.tracking import autoregression as ar
from csilink.tracking.denoise import measure, shrink, signal_powers
from csilink.tracking.history import (
    SLOTS,
    History,
    Moment,
    recall,
    scatter,
    tracked_powers,
)

# Powers are the mean of so many estimates, or a running one that is as steady.
_RECENT = 6
# The share of a coefficient's power that is always taken to be new in an estimate.
_LEAST_NEW = 0.01
# A block with under this share of the mean one's power is weak.
_WEAK = 0.3
# Once the past is long enough for the whole order, a block is fitted once in so many periods.
_REFIT_STEPS, _WEAK_REFIT_STEPS = 2, 4


@kernel
def learn(history: History, last: Moment, count: int, rebased: bool, noise_share: float) -> Moment:
    """Bring all else in line with `past`, which has grown or been cut to `count` periods."""
    blocks, _, branches, _, _ = history.past.shape
    seen = 1 if count == 1 else (last.seen << (count - last.length) | 1) % 2**_RECENT
    now, order = _statistics(history, count, seen, rebased, noise_share), ar.order_for(count)
    signal = tracked_powers(history.cells, history.signal)
    if now.noise:
        shrink(history.present, history.signal, now.noise)
    if count == 1:
        ar.hold(history.weights, history.error, signal, now.noise)
        return now
    series = np.empty((min(count, SLOTS), branches, 2, LANES), np.float32)
    matrices = np.empty((order + 1, order + 1, 2, LANES), np.float32)
    filtered = np.empty((blocks, branches, 2, LANES), np.float32)
    afresh = rebased or ar.order_for(last.length) < ar.ORDER
    weak = _WEAK * signal.sum() / blocks
    for block in range(blocks):
        fit = ar.Fit(history.weights[block], history.error[block])
        steps = _REFIT_STEPS if signal[block].sum() > weak else _WEAK_REFIT_STEPS
        if afresh or (count + block) // steps > (last.length + block) // steps:
            recall(history.past[block], count, series)
            samples = ar.covariances(series, len(series), order, matrices)
            ar.pool(matrices, order, samples, signal[block], now.noise)
            ar.solve(matrices, order, fit)
        _filter(history.past[block], now, fit, signal[block], filtered[block])
    scatter(history.cells, filtered, history.present)
    return now


@kernel
def _statistics(
    history: History, count: int, seen: int, rebased: bool, noise_share: float
) -> Moment:
    """Also renews the powers, which new bases bring with them."""
    past, measured, beams = history.past, history.measured, history.beams
    blocks, _, branches, _, _ = past.shape
    recent, pairs, lagged, energy = 0, 0, 0j, ar.TINY
    for back in range(_RECENT):
        recent += seen >> back & 1
        pairs += seen >> back & (back < count - 1)
    if not rebased:
        measure(history.present, max(1 / recent, 2 / (_RECENT + 1)), measured)
    noise = noise_share * (measured.sum() + ar.TINY) / (len(measured) * beams)
    signal_powers(measured, beams, noise, float(branches * recent), history.signal)
    for block in range(blocks):
        summed, product = spread(0.0), spread(0j)
        for back in range(_RECENT):
            slot, before = (count - 1 - back) % SLOTS, (count - 2 - back) % SLOTS
            for branch in range(branches if seen >> back & 1 else 0):
                value = load(past, block, slot, branch, 0)
                summed += power(value)
                if back < count - 1:
                    product += value * conj(load(past, block, before, branch, 0))
        lagged, energy = lagged + total(product), energy + total(summed)
    # The tracked cells are the strongest, so less of their power is noise.
    own = tracked_powers(history.cells, measured).sum() + ar.TINY
    clean = max(1 - noise * len(history.cells) / own, 1 - noise_share)
    correlation = lagged * (recent / (max(pairs, 1) * energy * clean + ar.TINY))
    return Moment(count, seen, noise, noise_share, correlation)


@subroutine
def _filter(
    past: np.ndarray, now: Moment, fit: ar.Fit, signal: np.ndarray, present: np.ndarray
) -> None:
    """Denoise the newest estimate y by Kalman's gain: x = p + (y − p) · (σ² − N) / σ².

    p is its prediction and σ² that one's error.
    """
    newest, order = now.length - 1, ar.order_for(now.length) if now.noise else 0
    new, own = max(load(fit.error, 0) - now.noise, 0.0), load(signal, 0)
    new = max(min(new, own), own * _LEAST_NEW)
    kalman = new / (new + now.noise) if now.noise else spread(1.0)
    for branch in range(len(present)):
        guess = spread(0j)
        for k in range(order):
            guess += load(fit.weights, k, 0) * load(past, (newest - 1 - k) % SLOTS, branch, 0)
        value = guess + (load(past, newest % SLOTS, branch, 0) - guess) * kalman
        store(value, present, branch, 0)
