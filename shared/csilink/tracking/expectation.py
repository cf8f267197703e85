"""What a link's next estimate should be, and what the one that comes says of a gap before it."""

from typing import NamedTuple

import numpy as np

from csilink.grids import copy
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, power, spread, store
from csilink.tracking import autoregression as ar
from csilink.tracking.history import SLOTS, History, Moment, recall, tracked_powers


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


@kernel
def expect(history: History, now: Moment, steps: int) -> Expected:
    """The estimate `steps` periods on. Those before it are put in `past`."""
    blocks, _, branches, _, _ = history.past.shape
    count, order = now.length, ar.order_for(now.length)
    values = np.empty((blocks, branches, 2, LANES), np.float32)
    signal = tracked_powers(history.cells, history.signal)
    powers = tracked_powers(history.cells, history.measured)
    variances, unknown = np.empty_like(history.error), np.empty_like(history.error)
    series = np.empty((order + steps, branches, 2, LANES), np.float32)
    errors = np.empty((steps + 1, LANES), np.float32)
    response = np.empty((steps + 1, 2, LANES), np.float32)
    shares = np.empty((blocks, steps - 1, 2, LANES), np.float32)
    for block in range(blocks):
        fit = ar.Fit(history.weights[block], history.error[block])
        recall(history.past[block], count, series[:order])
        ar.extend(series, order, order, fit, signal[block])
        for step in range(steps - 1):
            slot = (count + step) % SLOTS
            copy(series[order + step : order + step + 1], history.past[block, slot : slot + 1])
        copy(series[-1:], values[block : block + 1])
        ar.errors_ahead(order, fit, 0.0, errors, response)
        # The fit finds no noise in periods that were filled in.
        variance = max(load(errors, steps, 0), now.noise + ar.TINY)
        store(variance, variances, block, 0)
        for step in range(steps - 1):
            shared = spread(0j)
            for k in range(step + 1):
                later = load(response, k + steps - 1 - step, 0)
                shared += load(response, k, 0) * conj(later)
            store(shared * load(fit.error, 0) / variance, shares, block, step, 0)
        # What is said of the noise may be wrong, so the power is held to what was measured.
        measured = load(powers, block, 0)
        if count > 1:
            modelled = load(signal, block, 0) + (now.noise + ar.TINY)
            store(measured * variance / modelled, unknown, block, 0)
        else:
            held = power(load(values, block, 0, 0))
            for branch in range(1, branches):
                held += power(load(values, block, branch, 0))
            store(max(measured - held * (1 / branches), 0.0), unknown, block, 0)
    return Expected(values, variances, unknown, shares)


@subroutine
def append(history: History, length: int, expected: Expected, estimate: np.ndarray) -> None:
    """Put the estimate in `past`, and correct the periods before it that were only expected."""
    blocks, gap, _, _ = expected.shares.shape
    for block in range(blocks):
        for branch in range(estimate.shape[1]):
            value = load(estimate, block, branch, 0)
            store(value, history.past, block, (length + gap) % SLOTS, branch, 0)
            error = value - load(expected.values, block, branch, 0)
            for step in range(gap):
                slot = (length + step) % SLOTS
                value = load(history.past, block, slot, branch, 0)
                value += error * load(expected.shares, block, step, 0)
                store(value, history.past, block, slot, branch, 0)
