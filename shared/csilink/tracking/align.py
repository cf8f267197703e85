"""Undo what a receiver changes between two estimates of a channel: its timing and its phase.

Neither moves an eigenvector, but a predictor would take both for the channel's own doing.
"""

import numpy as np

from csilink.kernels.jit import kernel
from csilink.tracking.autoregression import TINY
from csilink.tracking.klt import Bases

_OVERSAMPLING = 8
# Fading can look like a delay. So one is undone only if that leaves this share of the misfit.
_RETIMED_SHARE = 0.99


def align(
    estimates: np.ndarray, bases: Bases, expected: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """The estimates' coefficients, at the delay and the phase that bring them nearest the expected.

    The delay turns frequency f by θf, where θ maximises |Σ_f exp(−jθf) · ⟨new[f], expected[f]⟩|.

    estimates: (link, frequency, rx, tx). expected, and the result: (link, tap, branch, beam).
    error: the variance of each expected coefficient, (link, tap, beam).
    """
    new, wanted = bases.to_beams(estimates), bases.to_frequencies(expected)
    links, frequencies = new.shape[:2]
    overlaps = np.vecdot(
        new.reshape(links, frequencies, -1), wanted.reshape(links, frequencies, -1)
    )
    coefficients = bases.to_taps(new)
    _delay(new, np.abs(np.fft.fft(overlaps, _OVERSAMPLING * frequencies)))
    _keep_nearer(coefficients, bases.to_taps(new), expected, error)
    return coefficients


@kernel
def _delay(values: np.ndarray, profiles: np.ndarray) -> None:
    """Delay each link to its profile's peak: that of a parabola through the highest three."""
    links, frequencies, branches, beams = values.shape
    size = profiles.shape[1]
    for link in range(links):
        profile, peak = profiles[link], 0
        for index in range(size):
            if profile[index] > profile[peak]:
                peak = index
        before, after = profile[peak - 1], profile[(peak + 1) % size]
        place = peak + (after - before) / (2 * (2 * profile[peak] - before - after) + TINY)
        for frequency in range(frequencies):
            turn = np.complex64(np.exp(2j * np.pi * place * frequency / size))
            for branch in range(branches):
                for beam in range(beams):
                    values[link, frequency, branch, beam] *= turn


@kernel
def _keep_nearer(
    plain: np.ndarray, retimed: np.ndarray, expected: np.ndarray, error: np.ndarray
) -> None:
    """Leave in `plain` the one of the two that fits, turned to its best phase."""
    links, taps, branches, beams = plain.shape
    for link in range(links):
        chosen, (misfit, turn) = plain[link], _fit(plain[link], expected[link], error[link])
        other_misfit, other_turn = _fit(retimed[link], expected[link], error[link])
        if other_misfit < _RETIMED_SHARE * misfit:
            chosen, turn = retimed[link], other_turn
        for tap in range(taps):
            for branch in range(branches):
                for beam in range(beams):
                    plain[link, tap, branch, beam] = chosen[tap, branch, beam] * turn


@kernel
def _fit(new: np.ndarray, expected: np.ndarray, error: np.ndarray) -> tuple[float, np.complex64]:
    """The least Σ |turn · new − expected|² / error over turns of phase, and that turn."""
    taps, branches, beams = new.shape
    overlap, energy, weights = np.complex64(TINY), np.float32(0), np.empty(beams, np.float32)
    for tap in range(taps):
        for beam in range(beams):
            weights[beam] = 1 / (error[tap, beam] + TINY)
        for branch in range(branches):
            for beam in range(beams):
                x, e = new[tap, branch, beam], expected[tap, branch, beam]
                overlap += e * x.conjugate() * weights[beam]
                energy += (x.real**2 + x.imag**2 + e.real**2 + e.imag**2) * weights[beam]
    turn = np.exp(1j * np.arctan2(overlap.imag, overlap.real))
    return float(energy - 2 * abs(overlap)), np.complex64(turn)
