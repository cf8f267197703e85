"""Fit each beam and tap a linear predictor over time, and run it on.

A coefficient's branches share its Doppler spectrum, and so its predictor. The cells of one block
mostly belong to the same clusters, so a weak one is drawn toward their pooled statistics.
Kernels take one block at a time, with its cells side by side in lanes.
"""

from typing import NamedTuple

import numpy as np

from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, power, spread, sqrt, store, total
from csilink.tracking.denoise import CAUTION

ORDER = 12
# Each step back, an estimate counts this much less, so that a UE that turns is soon followed.
_FORGETTING = 0.96
# The block's pooled statistics count as so many samples, and as more where noise hides a cell.
_PRIOR_SAMPLES = 10.0
# This share of a coefficient's power is taken to be unpredictable, which keeps the fit sound.
_LOADING = 3e-4
# No predicted branch has more than this many times the power of all branches together.
_MOST_GROWTH = 4.0
# The same for the power of an impulse response.
_MOST_RESPONSE = 1e6
# Powers are those of a link of unit power. Those under this one are as good as zero.
TINY = 1e-9


class Fit(NamedTuple):
    """x[t] ≈ Σ_k weights[k] · x[t − 1 − k], for each cell of one block.

    weights: planar (k, 2, lane); error: (lane,), the variance of what is left.
    """

    weights: np.ndarray
    error: np.ndarray


@kernel
def order_for(count: int) -> int:
    """The order that so many estimates can bear."""
    return min(ORDER, max(2 * count // 3, 1))


@subroutine
def hold(weights: np.ndarray, error: np.ndarray, signal: np.ndarray, noise: float) -> None:
    """Each block's fit to one estimate, which says nothing of time: it is expected again."""
    for block in range(len(signal)):
        own = load(signal, block, 0)
        gain = own / (own + CAUTION * noise) if noise else spread(1.0)
        store(gain * (1 + 0j), weights, block, 0, 0)
        store((own + noise) * 2.0, error, block, 0)


@kernel
def covariances(series: np.ndarray, count: int, order: int, out: np.ndarray) -> float:
    """out[i, j] = mean of x[t − i] · conj(x[t − j]) for j ≤ i ≤ order, forward and backward.

    series: planar (time, branch, 2, lane), oldest first; out: planar (i, j, 2, lane).
    Returns how many samples that mean is worth.
    """
    branches = series.shape[1]
    products, shares = np.empty((count, 2, LANES), np.float32), np.empty(count, np.float32)
    share, samples = 1.0, 0.0
    for time in range(count - 1, order - 1, -1):
        shares[time], samples, share = share, samples + share * branches, share * _FORGETTING
    scale = np.float32(0.5 / samples)
    for lag in range(order + 1):
        for time in range(lag, count):
            product = spread(0j)
            for branch in range(branches):
                earlier = load(series, time - lag, branch, 0)
                product += earlier * conj(load(series, time, branch, 0))
            store(product, products, time, 0)
        for j in range((order - lag) // 2 + 1):
            mirrored, mean = order - lag - j, spread(0j)
            for time in range(order, count):
                both = load(products, time - j, 0) + load(products, time - mirrored, 0)
                mean += both * shares[time]
            store(mean * scale, out, j + lag, j, 0)
            store(mean * scale, out, mirrored + lag, mirrored, 0)
    return samples


@kernel
def pool(
    matrices: np.ndarray, order: int, samples: float, signal: np.ndarray, noise: float
) -> None:
    """R ← (n·R + k·(S·T + N'·I)) / (n + k), where T is the block's covariance at unit signal.

    N' is the noise that S·T does not hold already. It is never negative, so R stays definite.
    """
    pooled = np.zeros((order + 1, order + 1), np.complex64)
    some = load(signal, 0)
    heard = some / (some + (noise + TINY))
    level, pooled_noise = 0.0, noise * total(heard)
    for i in range(order + 1):
        for j in range(i + 1):
            pooled[i, j] = total(load(matrices, i, j, 0) * heard)
        level += (pooled[i, i].real - pooled_noise) / (order + 1)
    # A block that hardly stands out of the noise is taken to be white.
    for i in range(order + 1):
        pooled[i, i] += max(noise - level, 0.0) + TINY
    scale = np.float32(1 / (max(level, noise) + TINY))
    kept = some * samples / (some * samples + (some + (noise + TINY)) * _PRIOR_SAMPLES)
    floor = max(noise - some * (pooled_noise * scale), 0.0)
    for i in range(order + 1):
        for j in range(i + 1):
            prior = some * (pooled[i, j] * scale) + floor * (1.0 if i == j else 0.0)
            store(prior + (load(matrices, i, j, 0) - prior) * kept, matrices, i, j, 0)


@kernel
def solve(matrices: np.ndarray, order: int, fit: Fit) -> None:
    """Least squares by R = L·D·Lᴴ, which overwrites R with L·D.

    R is the same read backward, so its last row regresses x[t − order] on the later samples with
    the conjugates of the forward weights, in reverse order; D's last entry is the error.
    """
    inverses = np.empty((order + 1, LANES), np.float32)
    row = np.empty((order + 1, 2, LANES), np.float32)
    least = load(matrices, 0, 0, 0, 0) * _LOADING + TINY
    for i in range(order + 1):
        for j in range(i + 1):
            entry = load(matrices, i, j, 0)
            for k in range(j):
                entry -= load(row, k, 0) * conj(load(matrices, j, k, 0))
            store(entry, matrices, i, j, 0)
            if j < i:
                store(entry * load(inverses, j, 0), row, j, 0)
        pivot = max(load(matrices, i, i, 0, 0), 0.0) + least
        store(1.0 / pivot, inverses, i, 0)
    store(1.0 / load(inverses, order, 0), fit.error, 0)
    for j in range(order - 1, -1, -1):
        entry = spread(0j)
        for k in range(j + 1, order):
            entry += load(row, k, 0) * load(matrices, k, j, 0)
        entry = load(row, j, 0) - entry * load(inverses, j, 0)
        store(entry, row, j, 0)
        store(conj(entry), fit.weights, order - 1 - j, 0)


@kernel
def extend(series: np.ndarray, start: int, order: int, fit: Fit, signal: np.ndarray) -> None:
    """Predict the times from `start` on, each from those before it.

    A least-squares predictor need not be stable, so each value is held to a ceiling.
    """
    ceiling = (load(signal, 0) + TINY) * (_MOST_GROWTH * series.shape[1])
    for time in range(start, len(series)):
        for branch in range(series.shape[1]):
            value = spread(0j)
            for k in range(order):
                value += load(fit.weights, k, 0) * load(series, time - 1 - k, branch, 0)
            value *= sqrt(ceiling / max(power(value), ceiling))
            store(value, series, time, branch, 0)


@subroutine
def errors_ahead(order: int, fit: Fit, noise: float, out: np.ndarray, response: np.ndarray) -> None:
    """out[h] = error · Σ_{k<h} |ψ_k|² − noise: the error h steps on. ψ is the impulse response.

    response: planar (h, 2, lane), which gets ψ.
    """
    variance = spread(0.0)
    for step in range(len(out)):
        store(max(variance - noise, 0.0), out, step, 0)
        value = spread(0j if step else 1 + 0j)
        for k in range(min(order, step)):
            value += load(fit.weights, k, 0) * load(response, step - 1 - k, 0)
        value *= sqrt(_MOST_RESPONSE / max(power(value), _MOST_RESPONSE))
        store(value, response, step, 0)
        variance += power(value) * load(fit.error, 0)
