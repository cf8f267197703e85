"""eType II's quantiser: a layer's taps, amplitudes and phases, and what they stand for.

Row i of a layer is beam i mod L on polarisation i // L. TS 38.214, 5.2.2.2.5, gives it the weight

    a[t, i] = Σ_f p1[i // L] · p2[i, f] · exp(2πj c[i, f] / 16) · exp(2πj t n_f / N3)

in subband t, where p1 = 2^((k1 - 15) / 4) and p2 = 2^((k2 - 7) / 2). The Doppler codebook
(5.2.2.2.10) adds a sum over two bins n4, with the factor exp(2πj s n4 / N4) in period s. Here its
periods' subbands lie one after the other, as t = N3·s + subband.
"""

from typing import NamedTuple, Self

import numpy as np

from csilink.codecs.codebooks.etype2_fields import (
    ABSENT,
    PHASES,
    TOP_AMPLITUDE,
    TOP_REFERENCE,
    FieldLayout,
)
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, conj, load, planar, spread, store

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


class Waves(NamedTuple):
    """`table` holds those last factors for every wave N3·n4 + n: complex64 (wave, t)."""

    table: np.ndarray
    parts: np.ndarray  # the same, planar
    subbands: int

    @classmethod
    def of(cls, subbands: int, periods: int) -> Self:
        factors = (np.fft.ifft(np.eye(size), norm="forward") for size in (periods, subbands))
        table = np.kron(*factors).astype(np.complex64)
        return cls(table, planar(table), subbands)


class Layers(NamedTuple):
    """The fields of `Indices` that each layer has for itself, with all layers on one axis."""

    taps: np.ndarray  # (layer, M): n_f
    doppler: np.ndarray  # (layer,): n4 of the second bin
    strongest: np.ndarray  # (layer,): 2L·τ + the row of the strongest coefficient
    reference: np.ndarray  # (layer,): k1 of the other polarisation
    amplitude: np.ndarray  # (layer, row, slot): k2, or ABSENT
    phase: np.ndarray  # (layer, row, slot): c

    @classmethod
    def zeros(cls, count: int, layout: FieldLayout) -> Self:
        grid = layout.rows, layout.slots
        shapes = (layout.taps,), (), (), (), grid, grid
        return cls._make(np.zeros((count, *shape), np.int64) for shape in shapes)


@kernel
def quantise(
    target: np.ndarray, waves: Waves, count: int, beams: int, layers: Layers, layer: int
) -> None:
    """Set one of `layers` to the `count` strongest coefficients of planar weights (row, t)."""
    rows, slots = layers.amplitude.shape[1:]
    taps, amplitude, phase = layers.taps[layer], layers.amplitude[layer], layers.phase[layer]
    spectrum, energy = _spectrum(target, waves.parts)
    # The strongest coefficient's wave becomes wave 0, which only turns each subband's phase.
    origin, strongest = divmod(_largest(energy), rows)
    threshold = _threshold(energy.reshape(-1), energy[origin, strongest], count)
    doppler = _choose_waves(energy, origin, _THRESHOLD_SHARE * threshold, waves, taps)
    unsent, chosen = np.empty((rows, slots)), np.empty(slots, np.int64)
    for slot in range(slots):
        chosen[slot] = _moved(waves, origin, slot // len(taps) * doppler, taps[slot % len(taps)])
        for row in range(rows):
            unsent[row, slot] = energy[chosen[slot], row]
    amplitude.fill(ABSENT)
    phase.fill(0)
    amplitude[strongest, 0], unsent[strongest, 0], reference = TOP_AMPLITUDE, -1, 0
    for _ in range(count - 1 if energy[origin, strongest] > _NO_ENERGY else 0):
        row, slot = divmod(_largest(unsent), slots)
        octaves = np.log2(max(unsent[row, slot] / energy[origin, strongest], _LEAST_RATIO)) / 2
        unsent[row, slot] = -1
        if row // beams != strongest // beams:
            # Coefficients come strongest first, so the first one here sets the reference.
            if not reference:
                reference = max(1, TOP_REFERENCE + round(_REFERENCE_STEPS * octaves))
            octaves -= (reference - TOP_REFERENCE) / _REFERENCE_STEPS
        level = TOP_AMPLITUDE + _AMPLITUDE_STEPS * octaves
        if level > _LEAST_LEVEL:
            value = spectrum[chosen[slot], row]
            value *= spectrum[origin, strongest].conjugate()
            amplitude[row, slot] = min(max(round(level), 0), TOP_AMPLITUDE)
            turns = np.arctan2(value.imag, value.real) / (2 * np.pi)
            phase[row, slot] = round(turns * PHASES) % PHASES
    layers.strongest[layer], layers.reference[layer] = strongest, max(reference, 1)
    layers.doppler[layer] = doppler


@kernel
def reconstruct(layers: Layers, layer: int, waves: Waves, beams: int, out: np.ndarray) -> None:
    """One layer's weights a[t, i], as planar (row, t)."""
    out.fill(0)
    taps, doppler, strongest, weaker, amplitude, phase = layers
    for row in range(len(out)):
        leading = row // beams == strongest[layer] % len(out) // beams
        reference = 1.0 if leading else _REFERENCES[weaker[layer]]
        for slot in range(amplitude.shape[2]):
            level = amplitude[layer, row, slot]
            if level != ABSENT:
                second, tap = divmod(slot, taps.shape[1])
                wave = np.uint64(second * doppler[layer] * waves.subbands + taps[layer, tap])
                size = reference * _AMPLITUDES[level]
                value = np.complex64(size * _PHASORS[phase[layer, row, slot]])
                for start in range(0, out.shape[2], LANES):
                    summed = load(out, row, start) + value * load(waves.parts, wave, start)
                    store(summed, out, row, start)


@kernel
def reconstruct_all(layers: Layers, waves: Waves, beams: int, out: np.ndarray) -> None:
    for layer in range(len(out)):
        reconstruct(layers, layer, waves, beams, out[layer])


@kernel
def _spectrum(weights: np.ndarray, waves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X[n, i] = Σ_t a[t, i] · exp(-2πj t n / N3), and |X|²."""
    subbands, rows, taps = len(waves), len(weights), np.empty_like(waves[0])
    spectrum, energy = np.empty((subbands, rows), np.complex64), np.empty((subbands, rows))
    for row in range(rows):
        for start in range(0, taps.shape[1], LANES):
            summed = spread(0j)
            for subband in range(subbands):
                # `waves` is symmetric.
                weight = complex(weights[row, 0, subband], weights[row, 1, subband])
                summed += weight * conj(load(waves, subband, start))
            store(summed, taps, start)
        for tap in range(subbands):
            real, imag = taps[0, tap], taps[1, tap]
            spectrum[tap, row], energy[tap, row] = complex(real, imag), real * real + imag * imag
    return spectrum, energy


@kernel
def _moved(waves: Waves, wave: int, bins: int, taps: int) -> int:
    """The wave so many Doppler bins and taps on from another."""
    periods = len(waves.table) // waves.subbands
    return (wave // waves.subbands + bins) % periods * waves.subbands + (
        wave + taps
    ) % waves.subbands


@kernel
def _choose_waves(
    energy: np.ndarray, origin: int, threshold: float, waves: Waves, taps: np.ndarray
) -> int:
    """The taps and the second bin that hold most in coefficients large enough to be kept.

    Both count from `origin`. The bin is returned, and is 0 where there is one period.
    """
    periods = len(energy) // waves.subbands
    credits, offers = np.zeros((periods, waves.subbands)), np.empty(waves.subbands)
    for doppler in range(periods):
        for tap in range(waves.subbands):
            for own in energy[_moved(waves, origin, doppler, tap)]:
                credits[doppler, tap] += max(own - threshold, _LEAST_CREDIT * own)
    best, most, taken = 0, -1.0, -1.0
    for doppler in range(min(1, periods - 1), periods):
        for tap in range(waves.subbands):
            offers[tap] = credits[0, tap] + (credits[doppler, tap] if doppler else 0.0)
        total, offers[0] = offers[0], taken
        for _ in range(len(taps) - 1):
            tap = _largest(offers.reshape(1, -1))
            total, offers[tap] = total + offers[tap], taken
        if total > most:
            best, most, slot = doppler, total, 0
            for tap in range(waves.subbands):
                if offers[tap] == taken:
                    taps[slot], slot = tap, slot + 1
    return best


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
