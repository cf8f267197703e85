"""Search for an eType II layer's taps and coefficients, on beams that are already chosen.

The aim is the most SGCS, mean_t |vᵗᴴ aᵗ|² / ‖aᵗ‖², where vᵗ is the eigenvector on those beams.
Each subband's phase is free, and a good choice of them leaves few strong coefficients. So the
search alternates between quantising and a gradient step, from several choices of the phases.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.codebooks.etype2_fields import ABSENT, PHASES, TOP_AMPLITUDE, TOP_REFERENCE
from csilink.codecs.codebooks.etype2_levels import Layers, Waves, quantise, reconstruct
from csilink.codecs.coding.gradient import align, gradient_step, score
from csilink.kernels.jit import kernel

# A start is a row to align the phases on, and a delay of so many fractions of a tap.
_DELAY_OVERSAMPLING = 4


class Search(NamedTuple):
    """How hard a layer is fitted: `rounds` from each of `starts`, then coordinate ascent."""

    starts: int
    rounds: int
    sweeps: int


@kernel
def fit(
    truths: np.ndarray,
    counts: np.ndarray,
    waves: Waves,
    beams: int,
    search: Search,
    layers: Layers,
) -> np.ndarray:
    """Fit `counts` coefficients to each layer of the grid `truths`. Returns their SGCS.

    `layers` takes the results, and has one more at the end as scratch.
    """
    scores, trial = np.full(len(truths), -1.0), len(truths)
    target, columns = np.empty_like(truths[:1]), np.empty_like(truths[:1])
    for layer in range(len(truths)):
        truth = truths[layer : layer + 1]
        for start in range(min(search.starts, _DELAY_OVERSAMPLING * truth.shape[1])):
            stronger, fraction = divmod(start, _DELAY_OVERSAMPLING)
            align(truth, 0, stronger + 1, target)
            if fraction:
                _delay(target[0], waves.subbands, fraction / _DELAY_OVERSAMPLING)
            for _ in range(search.rounds):
                quantise(target[0], waves, counts[layer], beams, layers, trial)
                reconstruct(layers, trial, waves, beams, target[0])
                sgcs = score(truth, target, columns)
                if sgcs > scores[layer]:
                    scores[layer] = sgcs
                    _keep(layers, trial, layer)
                gradient_step(truth, target, columns)
        for _ in range(search.sweeps):
            before = scores[layer]
            scores[layer] = _sweep(truth, waves, beams, layers, layer, before)
            if scores[layer] == before:
                break
    return scores / len(waves.table)


@kernel
def _delay(weights: np.ndarray, subbands: int, taps: float) -> None:
    """a[t] ← a[t] · exp(-2πj t · taps / N3)."""
    for subband in range(weights.shape[2]):
        turn = np.exp(-2j * np.pi * taps * (subband % subbands) / subbands)
        for parts in weights:
            value = complex(parts[0, subband], parts[1, subband]) * turn
            parts[0, subband], parts[1, subband] = value.real, value.imag


@kernel
def _keep(layers: Layers, source: int, target: int) -> None:
    taps, doppler, strongest, reference, amplitude, phase = layers
    doppler[target] = doppler[source]
    strongest[target], reference[target] = strongest[source], reference[source]
    for slot in range(taps.shape[1]):
        taps[target, slot] = taps[source, slot]
    for slot in range(amplitude.shape[2]):
        for row in range(amplitude.shape[1]):
            amplitude[target, row, slot] = amplitude[source, row, slot]
            phase[target, row, slot] = phase[source, row, slot]


@kernel
def _sweep(
    truth: np.ndarray, waves: Waves, beams: int, layers: Layers, layer: int, best: float
) -> float:
    """Coordinate ascent: move each level by one, where that raises SGCS above `best`."""
    decoded, columns = np.empty_like(truth), np.empty_like(truth)

    def move(levels: np.ndarray, place: int, low: int, high: int, best: float) -> float:
        """Try one level down and one up, wrapping round at the ends."""
        start = kept = levels[place]
        for step in (-1, 1):
            levels[place] = (start + step - low) % (high + 1 - low) + low
            reconstruct(layers, layer, waves, beams, decoded[0])
            sgcs = score(truth, decoded, columns)
            if sgcs > best:
                best, kept = sgcs, levels[place]
        levels[place] = kept
        return best

    best = move(layers.reference, layer, 1, TOP_REFERENCE, best)
    amplitudes, phases = layers.amplitude[layer].reshape(-1), layers.phase[layer].reshape(-1)
    strongest = layers.strongest[layer] * layers.phase.shape[2]
    for place in range(len(phases)):
        if amplitudes[place] != ABSENT and place != strongest:
            best = move(amplitudes, place, 0, TOP_AMPLITUDE, best)
            best = move(phases, place, 0, PHASES - 1, best)
    return best
