"""From a link's past coefficients to its present and future ones."""

from typing import NamedTuple

import numpy as np

from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, load, spread, store
from csilink.tracking import autoregression as ar
from csilink.tracking.denoise import CAUTION, signal_powers

# Powers are the mean of so many estimates.
_RECENT = 6
# The share of a coefficient's power that is always taken to be new in an estimate.
_LEAST_NEW = 0.01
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
# The first layer's power, over the predicted power of one polarisation.
_FIRST_LAYER = 1.0
_NEWTON_STEPS = 8


class Link(NamedTuple):
    """What is kept of one UE, in its own bases and at about unit power.

    past: complex64 (tap, slot, branch, beam), a ring of estimates.
    expected, error: the next estimate (tap, branch, beam), and its variance (tap, beam).
    """

    past: np.ndarray
    expected: np.ndarray
    error: np.ndarray


@kernel
def forecast(
    link: Link, newest: int, count: int, noise_share: float, aheads: np.ndarray, out: np.ndarray
) -> None:
    """Fill out (tap, ahead, branch, beam) from `count` slots up to `newest`, and renew `link`."""
    taps, slots, branches, beams = link.past.shape
    width, order = -(-beams // LANES) * LANES, ar.order_for(count)
    signal, noise, correlation = _statistics(link.past, newest, count, noise_share, width)
    if not order:
        _hold(link, newest, signal, noise, out)
        return
    mixes = _interpolation(aheads, correlation, count)
    trusts = _temper(mixes, aheads, correlation, count, noise_share)
    series = np.zeros((mixes.shape[1], branches, 2, width), np.float32)
    mixed = np.empty((branches, 2, width), np.float32)
    matrices = np.empty((order + 1, order + 1, 2, width), np.float32)
    fit = ar.Fit(np.empty((order, 2, width), np.float32), np.empty(width, np.float32))
    errors = np.empty((len(series) - count + 1, width), np.float32)
    unknown = np.zeros((len(aheads), width), np.float32)
    for tap in range(taps):
        for time in range(count):
            _split(link.past[tap, (newest + slots + 1 - count + time) % slots], series[time])
        samples = ar.covariances(series, count, order, matrices)
        ar.pool(matrices, order, samples, signal[tap], noise)
        ar.solve(matrices, order, fit)
        ar.extend(series, count, order, fit, signal[tap])
        _join(series[count], link.expected[tap])
        for beam in range(beams):
            link.error[tap, beam] = fit.error[beam]
        if noise:
            _filter(series, count, order, fit, signal[tap], noise)
        ar.errors_ahead(order, fit, noise, errors)
        for index in range(len(aheads)):
            _mix(series, mixes[index], mixed)
            _hedge(mixed, series[count - 1], errors, aheads[index], signal[tap], unknown[index])
            _join(mixed, out[tap, index])
    for index in range(len(aheads)):
        if aheads[index]:
            _focus(out, index, unknown[index] * trusts[index])


@kernel
def _statistics(
    past: np.ndarray, newest: int, count: int, noise_share: float, width: int
) -> tuple[np.ndarray, float, complex]:
    """The signal's powers (tap, padded beam), the noise's, and the correlation of two steps."""
    taps, slots, branches, beams = past.shape
    recent, powers, lagged = min(count, _RECENT), np.zeros((taps, beams)), 0j
    for tap in range(taps):
        for back in range(recent):
            now = past[tap, (newest + slots - back) % slots]
            before = past[tap, (newest + slots - min(back + 1, count - 1)) % slots]
            product = np.complex64(0)
            for branch in range(branches):
                for beam in range(beams):
                    value = now[branch, beam]
                    powers[tap, beam] += value.real * value.real + value.imag * value.imag
                    product += value * before[branch, beam].conjugate()
            lagged += complex(product) if back + 1 < count else 0j
    energy, signal = powers.sum() + ar.TINY, np.zeros((taps, width), np.float32)
    noise = noise_share * energy / (taps * beams * branches * recent)
    unit = noise or 1.0
    for tap in range(taps):
        for beam in range(beams):
            powers[tap, beam] /= unit * branches * recent
    if noise:
        signal_powers(powers, float(branches * recent))
    for tap in range(taps):
        for beam in range(beams):
            signal[tap, beam] = powers[tap, beam] * unit
    pairs = max(min(recent, count - 1), 1)
    return signal, noise, lagged * (recent / (pairs * energy * (1 - noise_share) + ar.TINY))


@kernel
def _hold(link: Link, slot: int, signal: np.ndarray, noise: float, out: np.ndarray) -> None:
    """One estimate says nothing of time, and is only denoised."""
    taps, _, branches, beams = link.past.shape
    for tap in range(taps):
        for beam in range(beams):
            own = signal[tap, beam]
            link.error[tap, beam] = 2 * (own + noise)
            gain = own / (own + CAUTION * noise) if noise else 1.0
            for branch in range(branches):
                link.expected[tap, branch, beam] = gain * link.past[tap, slot, branch, beam]
                for index in range(out.shape[1]):
                    out[tap, index, branch, beam] = link.expected[tap, branch, beam]


@kernel
def _interpolation(aheads: np.ndarray, correlation: complex, count: int) -> np.ndarray:
    """Weights (ahead, time): Lagrange's, about the link's mean Doppler.

    Where Doppler aliases, nothing tells what happens between two steps, and the nearer one stands.
    """
    clear = min(max((abs(correlation) - _ALIASED) / (_CLEAR - _ALIASED), 0.0), 1.0)
    doppler, steps = np.arctan2(correlation.imag, correlation.real), 1
    for ahead in aheads:
        steps = max(steps, int(ahead) + (_REACH if ahead % 1 else 0))
    mixes = np.zeros((len(aheads), count + steps), np.complex64)
    for index in range(len(aheads)):
        at = count - 1 + aheads[index]
        reach = min(_REACH, int(at) + 1)
        first, stop = int(at) + 1 - reach, min(int(at) + 1 + reach, count + steps)
        for time in range(first, stop):
            weight = clear if at % 1 or time == at else 0.0
            for other in range(first, stop):
                if other != time:
                    weight *= (at - other) / (time - other)
            if time == int(at + 1 - _NEARER):
                weight += 1 - clear
            mixes[index, time] = weight * np.exp(1j * doppler * (at - time))
    return mixes


@kernel
def _temper(
    mixes: np.ndarray, aheads: np.ndarray, correlation: complex, count: int, noise_share: float
) -> np.ndarray:
    """Draw the weights toward holding, where a channel moves less than its predictor errs.

    Returns the share that each prediction keeps.
    """
    trusts, doppler = (
        np.ones(len(aheads), np.float32),
        np.arctan2(correlation.imag, correlation.real),
    )
    for index in range(len(aheads) if noise_share else 0):
        moved = max(1 - abs(correlation), _LEAST_MOVE)
        misfit = _MISFIT * noise_share / (1 - noise_share) / count**2
        trusts[index] = moved**2 / (moved**2 + misfit * (moved + misfit) + ar.TINY**2)
        for time in range(mixes.shape[1]):
            mixes[index, time] *= trusts[index]
        mixes[index, count - 1] += (1 - trusts[index]) * np.exp(1j * doppler * aheads[index])
    return trusts


@kernel
def _filter(
    series: np.ndarray, count: int, order: int, fit: ar.Fit, signal: np.ndarray, noise: float
) -> None:
    """Denoise the newest estimate y by Kalman's gain: x = p + (y − p) · (σ² − N) / σ².

    p is its prediction and σ² that one's error. The few before it get Wiener's gain.
    """
    for beam in range(0, len(signal), LANES):
        new, own = max(load(fit.error, beam) - noise, 0.0), load(signal, beam)
        new = max(min(new, own), own * _LEAST_NEW)
        kalman, wiener = new / (new + noise), own / (own + noise)
        for branch in range(series.shape[1]):
            guess = spread(0j)
            for k in range(order):
                guess += load(fit.weights, k, beam) * load(series, count - 2 - k, branch, beam)
            present = guess + (load(series, count - 1, branch, beam) - guess) * kalman
            store(present, series, count - 1, branch, beam)
            for time in range(max(count - _REACH, 0), count - 1):
                store(load(series, time, branch, beam) * wiener, series, time, branch, beam)


@kernel
def _mix(series: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    out.fill(0)
    for time in range(len(weights)):
        if weights[time]:
            for beam in range(0, out.shape[2], LANES):
                for branch in range(len(out)):
                    term = load(series, time, branch, beam) * weights[time]
                    store(load(out, branch, beam) + term, out, branch, beam)


@kernel
def _hedge(
    predicted: np.ndarray,
    present: np.ndarray,
    errors: np.ndarray,
    ahead: float,
    signal: np.ndarray,
    unknown: np.ndarray,
) -> None:
    """Add a tap's error to `unknown`, and lean on the present where little else is known."""
    whole, late = int(ahead), (ahead % 1) ** 2
    for beam in range(0, len(signal), LANES):
        error = load(errors, whole, beam) * (1 - late)
        if late:
            error += load(errors, whole + 1, beam) * late
        own = load(signal, beam)
        error = min(error, own)
        store(load(unknown, beam) + error, unknown, beam)
        held = max(2.0 * error / (own + ar.TINY) - 1.0, 0.0) * _HELD
        for branch in range(len(predicted)):
            value = load(predicted, branch, beam) + load(present, branch, beam) * held
            store(value, predicted, branch, beam)


@kernel
def _focus(out: np.ndarray, index: int, unknown: np.ndarray) -> None:
    """Weight the beams so that the eigenvectors near those of E[HᴴH] = ĤᴴĤ + diag(D).

    D is each beam's unknown power. The first eigenvector is (λ − D)⁻¹ Ĥᴴu, where λ solves
    Σ q / (λ − D) = 1 for the first layer's power q in each beam. The trace is kept.
    """
    taps, _, branches, beams = out.shape
    powers, gains = np.full(beams, ar.TINY), np.empty(beams, np.float32)
    for tap in range(taps):
        for branch in range(branches):
            for beam in range(beams):
                value = out[tap, index, branch, beam]
                powers[beam] += (value.real * value.real + value.imag * value.imag) / branches
    root = 0.0
    for beam in range(beams):
        root = max(root, unknown[beam] + _FIRST_LAYER * powers[beam])
    for _ in range(_NEWTON_STEPS):
        excess, slope = -1.0, 0.0
        for beam in range(beams):
            term = _FIRST_LAYER * powers[beam] / (root - unknown[beam])
            excess, slope = excess + term, slope + term / (root - unknown[beam])
        root += excess / slope
    weighted = energy = 0.0
    for beam in range(beams):
        energy += powers[beam] + unknown[beam]
        weighted += powers[beam] / (root - unknown[beam]) ** 2
    for beam in range(beams):
        gains[beam] = np.sqrt(energy / weighted) / (root - unknown[beam])
    for tap in range(taps):
        for branch in range(branches):
            for beam in range(beams):
                out[tap, index, branch, beam] *= gains[beam]


@kernel
def _split(values: np.ndarray, planar: np.ndarray) -> None:
    for branch in range(len(values)):
        for beam in range(values.shape[1]):
            planar[branch, 0, beam] = values[branch, beam].real
            planar[branch, 1, beam] = values[branch, beam].imag


@kernel
def _join(planar: np.ndarray, values: np.ndarray) -> None:
    for branch in range(len(values)):
        for beam in range(values.shape[1]):
            values[branch, beam] = complex(planar[branch, 0, beam], planar[branch, 1, beam])
