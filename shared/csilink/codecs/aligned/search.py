"""The UE's search for the coded report with the best SGCS."""

import numpy as np

from csilink.codecs.aligned.basis import Basis, analyse, synthesise
from csilink.codecs.aligned.context import Context
from csilink.codecs.aligned.intervals import spell
from csilink.codecs.aligned.writer import TYPICAL_BITS, write
from csilink.codecs.ascent import aim, score
from csilink.jit import copy, kernel

# The first trials steer the price toward the budget; the rest vary the best so far at random.
STEERING_TRIALS = 4
# A bit is worth this many squared steps of error, and is spent on a coefficient of about this
# many times that energy.
_PRICE_PER_STEP, _WORTH_SENDING = 0.19, 9.0
# One fixed stream, so that a report depends neither on its neighbours nor on the run.
_NOISE = np.random.default_rng(0).standard_normal((4096, 2), np.float32).view(np.complex64).ravel()


def search(context: Context, basis: Basis, truth: np.ndarray, bits: int, trials: int) -> np.ndarray:
    """Code (report, layer, subband, row) as uint8 (report, bits)."""
    reports = np.empty((len(truth), bits), np.uint8)
    _search_all(context, basis, truth, trials, _NOISE, reports)
    return reports


@kernel
def _search_all(
    context: Context,
    basis: Basis,
    truths: np.ndarray,
    trials: int,
    noise: np.ndarray,
    reports: np.ndarray,
) -> None:
    rank, places = truths.shape[1], len(basis.rows)
    room = np.empty((4, rank, places), np.complex64)
    # `kept` is the trial that is being varied, and `aims` is where its gradient points.
    targets, values, kept, aims = room[0], room[1], room[2], room[3]
    knobs, kept_knobs = np.empty((2, rank)), np.empty((2, rank))
    steps, prices = knobs[0], knobs[1]
    decoded, columns = np.empty_like(truths[0]), np.empty_like(truths[0])
    offsets = np.empty(reports.shape[1], np.int64)
    for report in range(len(truths)):
        truth, wanted, best, bar = truths[report], float(len(offsets)), -1.0, -1.0
        for layer in range(rank):
            analyse(basis, truth[layer], targets[layer])
        for trial in range(trials):
            if trial < STEERING_TRIALS:
                prices.fill(_price(targets, wanted))
                steps.fill(np.sqrt(prices[0] / _PRICE_PER_STEP))
            else:
                copy(kept, targets)
                copy(kept_knobs, knobs)
                _vary(targets, aims, knobs, trial % rank, noise, 1237 * trial)
            spare = write(context, targets, steps, prices, values, offsets)
            wanted = max(wanted + 1.1 * (spare - 2), wanted / 2)
            for layer in range(rank):
                synthesise(basis, values[layer], decoded[layer])
            sgcs = score(truth, decoded, columns)
            if sgcs > best:
                best = sgcs
                spell(offsets, reports[report])
            # Early on, a trial is kept although it is up to a bit's worth worse.
            keep = sgcs > bar - prices[0] * (1 - trial / trials)
            if keep:
                bar = sgcs
                copy(targets, kept)
                copy(knobs, kept_knobs)
            if trial + 1 < trials and (keep or trial + 1 < STEERING_TRIALS):
                aim(truth, decoded, columns)
                for layer in range(rank):
                    analyse(basis, decoded[layer], targets[layer])
                if keep:
                    copy(targets, aims)


@kernel
def _price(targets: np.ndarray, bits: float) -> float:
    """The price at which the coefficients that are worth sending would take about `bits`."""
    flat = targets.reshape(-1)
    squares = np.empty(len(flat), np.float32)
    for index in range(len(flat)):
        squares[index] = (flat[index].real ** 2 + flat[index].imag ** 2) ** 2
    low, high = 1e-6, 0.2
    for _ in range(10):
        middle = np.sqrt(low * high)
        knee, count = np.float32((_WORTH_SENDING * middle) ** 2), np.float32(0)
        for index in range(len(squares)):
            count += squares[index] / (squares[index] + knee)
        low, high = (middle, high) if count * TYPICAL_BITS > bits else (low, middle)
    return float(np.sqrt(low * high))


@kernel
def _vary(
    targets: np.ndarray,
    aims: np.ndarray,
    knobs: np.ndarray,
    layer: int,
    noise: np.ndarray,
    start: int,
) -> None:
    """Shake one layer's step, price and targets, and draw the targets toward their aims."""
    first, second = noise[start % 4096], noise[(start + 1) % 4096]
    step = knobs[0, layer] = knobs[0, layer] * np.exp(0.15 * first.real)
    price = knobs[1, layer] * np.exp(0.25 * first.imag)
    knobs[1, layer] = min(max(price, 0.04 * step**2), 0.6 * step**2)
    pull, shake = np.float32(0.7), np.float32(0.15 * second.real * step)
    for place in range(targets.shape[1]):
        targets[layer, place] += pull * (aims[layer, place] - targets[layer, place])
        targets[layer, place] += shake * noise[(start + 2 + place) % 4096]
