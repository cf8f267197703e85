"""eType II's quantiser: a layer's taps, amplitudes and phases, and what they stand for.

Row i of a layer is beam i mod L on polarisation i // L. TS 38.214, 5.2.2.2.5, gives it the weight

    a[t, i] = Σ_f p1[i // L] · p2[i, f] · exp(2πj c[i, f] / 16) · exp(2πj t n_f / N3)

in subband t, where p1 = 2^((k1 - 15) / 4) and p2 = 2^((k2 - 7) / 2). `waves` is the last factor,
for every tap n: complex64 (tap, subband).
"""

from typing import NamedTuple, Self

import numpy as np

from csilink.codecs.codebooks.etype2_fields import (
    ABSENT,
    PHASES,
    TOP_AMPLITUDE,
    TOP_REFERENCE,
    Layout,
)
from csilink.jit import kernel

_REFERENCE_STEPS, _AMPLITUDE_STEPS = 4, 2  # to an octave
_REFERENCES = 2 ** ((np.arange(TOP_REFERENCE + 1) - TOP_REFERENCE) / _REFERENCE_STEPS)
_AMPLITUDES = 2 ** ((np.arange(TOP_AMPLITUDE + 1) - TOP_AMPLITUDE) / _AMPLITUDE_STEPS)
_PHASORS = np.exp(2j * np.pi * np.arange(PHASES) / PHASES)
# A coefficient under half the lowest amplitude is nearer to zero, and is left out.
_LEAST_LEVEL = -_AMPLITUDE_STEPS
# Energies under the first are no layer, and ratios under the second have no useful logarithm.
_NO_ENERGY, _LEAST_RATIO = 1e-20, 1e-12

# The search for the energy that a coefficient needs to be kept steps down by this factor until it
# has a lower bound, and then bisects.
_THRESHOLD_DROP, _THRESHOLD_STEPS = 8, 12
# Later rounds move energy about, so a tap is credited with what its coefficients have beyond this
# share of the threshold, and at the least with this share of what they have.
_THRESHOLD_SHARE, _LEAST_CREDIT = 1 / 2, 1 / 16


class Layers(NamedTuple):
    """The fields of `Indices` that each layer has for itself, with all layers on one axis."""

    taps: np.ndarray  # (layer, M): n_f
    strongest: np.ndarray  # (layer,): the row of the strongest coefficient
    reference: np.ndarray  # (layer,): k1 of the other polarisation
    amplitude: np.ndarray  # (layer, row, M): k2, or ABSENT
    phase: np.ndarray  # (layer, row, M): c

    @classmethod
    def zeros(cls, count: int, layout: Layout) -> Self:
        grid = layout.rows, layout.taps
        shapes = (layout.taps,), (), (), grid, grid
        return cls._make(np.zeros((count, *shape), np.int64) for shape in shapes)


@kernel
def quantise(
    target: np.ndarray, waves: np.ndarray, count: int, beams: int, layers: Layers, layer: int
) -> None:
    """Set one of `layers` to the `count` strongest coefficients of weights (subband, row)."""
    subbands, rows = target.shape
    taps, amplitude, phase = layers.taps[layer], layers.amplitude[layer], layers.phase[layer]
    spectrum, energy = _spectrum(target, waves)
    # The strongest coefficient's tap becomes tap 0, which only turns each subband's phase.
    origin, strongest = divmod(_largest(energy), rows)
    threshold = _threshold(energy.reshape(-1), energy[origin, strongest], count)
    _choose_taps(energy, origin, _THRESHOLD_SHARE * threshold, taps)
    unsent = np.empty((rows, len(taps)))
    for row in range(rows):
        for slot in range(len(taps)):
            unsent[row, slot] = energy[(origin + taps[slot]) % subbands, row]
    amplitude.fill(ABSENT)
    phase.fill(0)
    amplitude[strongest, 0], unsent[strongest, 0], reference = TOP_AMPLITUDE, -1, 0
    for _ in range(count - 1 if energy[origin, strongest] > _NO_ENERGY else 0):
        row, slot = divmod(_largest(unsent), len(taps))
        octaves = np.log2(max(unsent[row, slot] / energy[origin, strongest], _LEAST_RATIO)) / 2
        unsent[row, slot] = -1
        if row // beams != strongest // beams:
            # Coefficients come strongest first, so the first one here sets the reference.
            if not reference:
                reference = max(1, TOP_REFERENCE + round(_REFERENCE_STEPS * octaves))
            octaves -= (reference - TOP_REFERENCE) / _REFERENCE_STEPS
        level = TOP_AMPLITUDE + _AMPLITUDE_STEPS * octaves
        if level > _LEAST_LEVEL:
            value = spectrum[(origin + taps[slot]) % subbands, row]
            value *= spectrum[origin, strongest].conjugate()
            amplitude[row, slot] = min(max(round(level), 0), TOP_AMPLITUDE)
            turns = np.arctan2(value.imag, value.real) / (2 * np.pi)
            phase[row, slot] = round(turns * PHASES) % PHASES
    layers.strongest[layer], layers.reference[layer] = strongest, max(reference, 1)


@kernel
def reconstruct(layers: Layers, layer: int, waves: np.ndarray, beams: int, out: np.ndarray) -> None:
    """One layer's weights a[t, i], as (subband, row)."""
    out.fill(0)
    taps, strongest, weaker, amplitude, phase = layers
    for row in range(out.shape[1]):
        leading = row // beams == strongest[layer] // beams
        reference = 1.0 if leading else _REFERENCES[weaker[layer]]
        for slot in range(taps.shape[1]):
            level, tap = amplitude[layer, row, slot], np.uint64(taps[layer, slot])
            if level != ABSENT:
                size = reference * _AMPLITUDES[level]
                value = np.complex64(size * _PHASORS[phase[layer, row, slot]])
                for subband in range(len(out)):
                    out[subband, row] += value * waves[tap, subband]


@kernel
def reconstruct_all(layers: Layers, waves: np.ndarray, beams: int, out: np.ndarray) -> None:
    for layer in range(len(out)):
        reconstruct(layers, layer, waves, beams, out[layer])


@kernel
def _spectrum(weights: np.ndarray, waves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X[n, i] = Σ_t a[t, i] · exp(-2πj t n / N3), and |X|²."""
    subbands, rows = weights.shape
    spectrum, energy = np.empty((subbands, rows), np.complex64), np.empty((subbands, rows))
    # Planar and with the taps innermost, which vectorises. `waves` is symmetric.
    real, imag = np.empty(subbands, np.float32), np.empty(subbands, np.float32)
    for row in range(rows):
        real.fill(0)
        imag.fill(0)
        for subband in range(subbands):
            weight = weights[subband, row]
            for tap in range(subbands):
                term = waves[subband, tap].conjugate() * weight
                real[tap] += term.real
                imag[tap] += term.imag
        for tap in range(subbands):
            spectrum[tap, row] = complex(real[tap], imag[tap])
            energy[tap, row] = real[tap] * real[tap] + imag[tap] * imag[tap]
    return spectrum, energy


@kernel
def _choose_taps(energy: np.ndarray, origin: int, threshold: float, taps: np.ndarray) -> None:
    """The taps, counted from `origin`, that hold most in coefficients large enough to be kept."""
    subbands, rows = energy.shape
    credit = np.zeros(subbands)
    for tap in range(subbands):
        for row in range(rows):
            own = energy[tap, row]
            credit[(tap - origin) % subbands] += max(own - threshold, _LEAST_CREDIT * own)
    credit[0], taken = np.inf, -1
    for _ in range(len(taps)):
        credit[credit.argmax()] = taken
    slot = 0
    for tap in range(subbands):
        if credit[tap] == taken:
            taps[slot], slot = tap, slot + 1


@kernel
def _threshold(energies: np.ndarray, peak: float, count: int) -> float:
    """About the largest energy that more than `count` exceed, or 0 if none is found."""
    low, high = 0.0, peak
    for _ in range(_THRESHOLD_STEPS):
        middle, above = (low + high) / 2 if low else high / _THRESHOLD_DROP, 0
        for index in range(len(energies)):
            above += energies[index] > middle
        low, high = (middle, high) if above > count else (low, middle)
    return low


@kernel
def _largest(energies: np.ndarray) -> int:
    """`argmax`, without its care for NaN, which takes most of its time."""
    flat, best, most = energies.reshape(-1), 0, -np.inf
    for index in range(len(flat)):
        if flat[index] > most:
            best, most = index, flat[index]
    return best
