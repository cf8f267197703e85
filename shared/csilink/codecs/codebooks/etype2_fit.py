"""Choose an eType II layer's taps and coefficients, for beams that are already chosen."""

from typing import NamedTuple

import numpy as np

from csilink.codecs.ascent import aim, align, score
from csilink.codecs.codebooks.etype2_fields import ABSENT, PHASES, TOP_AMPLITUDE, TOP_REFERENCE
from csilink.jit import copy, kernel

REFERENCES = 2 ** ((np.arange(TOP_REFERENCE + 1) - TOP_REFERENCE) / 4)
AMPLITUDES = 2 ** ((np.arange(TOP_AMPLITUDE + 1) - TOP_AMPLITUDE) / 2)
PHASORS = np.exp(2j * np.pi * np.arange(PHASES) / PHASES)


class Layer(NamedTuple):
    """One layer of `Indices`, as views of one int64 vector, so that it is copied in one go."""

    head: np.ndarray  # the strongest row, and k1
    taps: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray


@kernel
def _view(vector: np.ndarray, rows: int, taps: int) -> Layer:
    grids = vector[2 + taps :].reshape(2, rows, taps)
    return Layer(vector[:2], vector[2 : 2 + taps], grids[0], grids[1])


@kernel
def fit(
    truths: np.ndarray,
    counts: np.ndarray,
    waves: np.ndarray,
    beams: int,
    starts: int,
    rounds: int,
    climb: bool,
    results: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fit each of (layer, subband, row), the eigenvectors on the beams, with `counts` coefficients.

    waves: (tap, subband). Each start aligns the phases on another row, or at another fraction of
    a tap; each of its `rounds` quantises and then aims anew. `climb` ends by trying every
    neighbouring level. Fills `results`, (layer, the vector of a `Layer`), and their SGCS.
    """
    subbands, rows = truths.shape[1:]
    taps = (results.shape[1] - 2) // (2 * rows + 1)
    vector = np.empty(results.shape[1], np.int64)
    layer = _view(vector, rows, taps)
    target, columns = np.empty_like(truths[:1]), np.empty_like(truths[:1])
    for index in range(len(truths)):
        truth, best = truths[index : index + 1], -1.0
        energies = np.zeros(rows)
        for subband in range(subbands):
            for row in range(rows):
                energies[row] += _energy(truth[0, subband, row])
        for start in range(min(starts, 4 * rows)):
            if start % 4 == 0:
                reference = int(energies.argmax())
                energies[reference] = -1
            copy(truth, target)
            align(target[0], reference)
            for subband in range(subbands if start % 4 else 0):
                turn = np.exp(-0.5j * np.pi * (start % 4) * subband / subbands)
                for row in range(rows):
                    target[0, subband, row] *= turn
            for _ in range(rounds):
                _quantise(target[0], waves, counts[index], beams, layer)
                _rebuild(layer, waves, beams, target[0])
                sgcs = score(truth, target, columns)
                if sgcs > best:
                    best = sgcs
                    copy(vector, results[index])
                aim(truth, target, columns)
        if climb:
            best = _climb(truth, waves, beams, _view(results[index], rows, taps), best)
        scores[index] = best


@kernel
def _quantise(target: np.ndarray, waves: np.ndarray, count: int, beams: int, layer: Layer) -> None:
    subbands, rows = target.shape
    spectrum = np.zeros((subbands, rows), np.complex64)
    energy = np.empty((subbands, rows))
    for tap in range(subbands):
        for subband in range(subbands):
            wave = waves[tap, subband].conjugate()
            for row in range(rows):
                spectrum[tap, row] += wave * target[subband, row]
        for row in range(rows):
            energy[tap, row] = _energy(spectrum[tap, row])
    # The strongest coefficient's tap becomes tap 0, which only turns each subband's phase.
    origin, strongest = divmod(int(energy.argmax()), rows)
    _choose_taps(energy, origin, count, layer.taps)
    chosen = np.empty((rows, len(layer.taps)))
    for row in range(rows):
        for slot in range(len(layer.taps)):
            chosen[row, slot] = energy[(origin + layer.taps[slot]) % subbands, row]
    layer.amplitude.fill(ABSENT)
    layer.phase.fill(0)
    layer.amplitude[strongest, 0], layer.head[0], layer.head[1] = TOP_AMPLITUDE, strongest, 0
    chosen[strongest, 0] = -1
    for _ in range(count - 1 if energy[origin, strongest] > 1e-20 else 0):
        row, slot = divmod(int(chosen.argmax()), len(layer.taps))
        halvings = np.log2(max(chosen[row, slot] / energy[origin, strongest], 1e-12)) / 2
        chosen[row, slot] = -1
        if row // beams != strongest // beams:
            # Coefficients come strongest first, so the first one here sets the reference.
            if not layer.head[1]:
                layer.head[1] = max(1, TOP_REFERENCE + round(4 * halvings))
            halvings -= (layer.head[1] - TOP_REFERENCE) / 4
        level = TOP_AMPLITUDE + 2 * halvings
        if level > -2:
            value = spectrum[(origin + layer.taps[slot]) % subbands, row]
            value *= spectrum[origin, strongest].conjugate()
            layer.amplitude[row, slot] = min(max(round(level), 0), TOP_AMPLITUDE)
            turns = np.arctan2(value.imag, value.real) / (2 * np.pi)
            layer.phase[row, slot] = round(turns * PHASES) % PHASES
    layer.head[1] = max(layer.head[1], 1)


@kernel
def _choose_taps(energy: np.ndarray, origin: int, count: int, taps: np.ndarray) -> None:
    """The taps, counted from `origin`, that hold most in coefficients large enough to be kept."""
    subbands, rows = energy.shape
    flat, low, high = energy.reshape(-1), 0.0, energy.max()
    for _ in range(12):
        floor, above = (low + high) / 2 if low else high / 8, 0
        for value in flat:
            above += value > floor
        low, high = (floor, high) if above > count else (low, floor)
    worth = np.zeros(subbands)
    for tap in range(subbands):
        for row in range(rows):
            worth[(tap - origin) % subbands] += max(
                energy[tap, row] - low / 2, energy[tap, row] / 16
            )
    worth[0] = np.inf
    for _ in range(len(taps)):
        worth[worth.argmax()] = -1
    slot = 0
    for tap in range(subbands):
        if worth[tap] < 0:
            taps[slot], slot = tap, slot + 1


@kernel
def rebuild(results: np.ndarray, waves: np.ndarray, beams: int, layers: np.ndarray) -> None:
    """The vectors of `Layer`s to (layer, subband, row), not yet normalised."""
    rows = layers.shape[2]
    taps = (results.shape[1] - 2) // (2 * rows + 1)
    for index in range(len(results)):
        _rebuild(_view(results[index], rows, taps), waves, beams, layers[index])


@kernel
def _rebuild(layer: Layer, waves: np.ndarray, beams: int, out: np.ndarray) -> None:
    out.fill(0)
    for row in range(out.shape[1]):
        reference = 1.0 if row // beams == layer.head[0] // beams else REFERENCES[layer.head[1]]
        for slot in range(len(layer.taps)):
            if layer.amplitude[row, slot] != ABSENT:
                size = reference * AMPLITUDES[layer.amplitude[row, slot]]
                value = np.complex64(size * PHASORS[layer.phase[row, slot]])
                for subband in range(len(out)):
                    out[subband, row] += value * waves[layer.taps[slot], subband]


@kernel
def _climb(truth: np.ndarray, waves: np.ndarray, beams: int, layer: Layer, best: float) -> float:
    """Move single levels by one for as long as that raises SGCS."""
    amplitudes, phases = layer.amplitude.reshape(-1), layer.phase.reshape(-1)
    for _ in range(4):
        before = best
        best = _nudge(truth, waves, beams, layer, best, layer.head, 1, 1, TOP_REFERENCE)
        for place in range(len(phases)):
            if amplitudes[place] != ABSENT and place != layer.head[0] * len(layer.taps):
                best = _nudge(truth, waves, beams, layer, best, amplitudes, place, 0, TOP_AMPLITUDE)
                best = _nudge(truth, waves, beams, layer, best, phases, place, 0, PHASES - 1)
        if best == before:
            break
    return best


@kernel
def _nudge(
    truth: np.ndarray,
    waves: np.ndarray,
    beams: int,
    layer: Layer,
    best: float,
    levels: np.ndarray,
    place: int,
    low: int,
    high: int,
) -> float:
    """Try levels[place], a part of `layer`, one up and one down, wrapping round at the ends."""
    decoded, columns = np.empty_like(truth), np.empty_like(truth)
    start = kept = levels[place]
    for step in (-1, 1):
        levels[place] = (start + step - low) % (high + 1 - low) + low
        _rebuild(layer, waves, beams, decoded[0])
        sgcs = score(truth, decoded, columns)
        if sgcs > best:
            best, kept = sgcs, levels[place]
    levels[place] = kept
    return best


@kernel
def _energy(value: np.complex64) -> np.float32:
    return value.real * value.real + value.imag * value.imag
