"""Undo what a receiver changes between two estimates: its timing, its gain and its chains' phases.

None moves an eigenvector, but a predictor would take each for the channel's own doing. Fading can
look like any of them, so each is undone only where the estimate clearly calls for it.
"""

from typing import NamedTuple

import numpy as np

from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, conj, load, power, spread, store, total
from csilink.tracking.algebra import fast_length, fourier
from csilink.tracking.autoregression import TINY
from csilink.tracking.denoise import measure
from csilink.tracking.expectation import Expected, append, expect
from csilink.tracking.history import History, Moment, gather, scatter
from csilink.tracking.klt import Bases, to_beams, to_frequencies, to_taps

# A delay, and a phase for each chain, must take this share off the misfit to be believed.
_DELAY_SHARE, _CHAINS_SHARE = 0.01, 0.03
# A delay of under this share of a tap is not looked into.
_LEAST_DELAY = 0.004
# And so many variances more, which chance alone may give.
_CHANCE = 4.0
# Chains need twice their share at a past of this length, and more while fading is less foreseen.
_YOUNG = 5
# The nepers from which a gain is believed; and so many more if nothing could be predicted.
_LEAST_GAIN, _UNFORESEEN_GAIN = 0.02, 0.1
# It is read from coefficients so many times over the noise, which need not step with the rest.
_STRONG = 10.0
# It may differ by this factor from the change in power.
_DISSENT = 1.5
# Added to each variance, in a link of unit power: to be safe, or to weigh all coefficients alike.
_LEAST_VARIANCE, _EQUAL = 1e-6, 1e4
# A UE has jumped if errors beyond so many times their variance hold this share of its power.
_PLAUSIBLE, _JUMP_SHARE = 4.0, 0.3


class Match(NamedTuple):
    """Sums over an estimate y and the expected e, with each coefficient weighted by 1 / variance.

    overlaps: of e·conj(y), for each chain. energy: of |y|².
    known, unknown: the parts of the expected energy that e holds, and that it does not.
    """

    overlaps: np.ndarray
    energy: float
    known: float
    unknown: float


@kernel
def admit(
    history: History,
    bases: Bases,
    now: Moment,
    estimate: np.ndarray,
    chains: int,
    steps: int,
    gain: float,
) -> float:
    """Put an estimate `steps` periods after `now` into `past` and `present`, aligned as expected.

    estimate: (frequency, branch, element), of unit power; `gain` gives it the level of the past, if
    the receiver's is as it was. Returns the gain that it got, or 0 if the UE has jumped elsewhere.
    """
    expected = expect(history, now, steps)
    by_frequency = to_beams(bases, estimate)
    grid = to_taps(bases, by_frequency)
    new = gather(history.cells, grid)
    match = _match(new, expected, chains, _LEAST_VARIANCE)

    wanted = np.zeros_like(grid)
    scatter(history.cells, expected.values, wanted)
    delay = _best_delay(by_frequency, to_frequencies(bases, wanted, 1), chains)
    if delay:
        _delay(by_frequency, delay)
        retimed = to_taps(bases, by_frequency)
        own = gather(history.cells, retimed)
        other = _match(own, expected, chains, _LEAST_VARIANCE)
        level = max(_gain(match), _gain(other))
        before, after = _misfit(match, level, True), _misfit(other, level, True)
        if _mends(before, after, match.known, _DELAY_SHARE):
            grid, new, match = retimed, own, other

    strong = _match(new, expected, chains, _LEAST_VARIANCE + _STRONG * now.noise)
    level, unforeseen = _gain(strong), np.sqrt(strong.unknown / (strong.known + strong.unknown))
    if abs(np.log(level / gain)) > _LEAST_GAIN + _UNFORESEEN_GAIN * unforeseen:
        # Power where none was expected is no gain, so the plain sum of powers must bear it out.
        plain = _gain(_match(new, expected, chains, _EQUAL))
        gain = min(max(level, min(plain / _DISSENT, gain)), max(plain * _DISSENT, gain))

    share = _CHAINS_SHARE * (1 + (_YOUNG / now.length) ** 2)
    apart = _mends(_misfit(match, level, False), _misfit(match, level, True), match.known, share)

    taps, branches, _, width = grid.shape
    together, turns = match.overlaps.sum(), np.empty(branches, np.complex64)
    for branch in range(branches):
        overlap = TINY + (match.overlaps[branch * chains // branches] if apart else together)
        turns[branch] = gain * overlap / abs(overlap)
    for tap in range(taps):
        for branch in range(branches):
            for beam in range(0, width, LANES):
                value = load(grid, tap, branch, beam) * turns[branch]
                store(value, history.present, tap, branch, beam)
    new = gather(history.cells, history.present)
    append(history, now.length, expected, new)
    return 0.0 if _jumped(history, new, expected) else gain


@kernel
def _match(new: np.ndarray, expected: Expected, chains: int, floor: float) -> Match:
    blocks, branches, _, _ = new.shape
    overlaps, each = np.zeros(chains, np.complex128), branches // chains
    energy = known = unknown = spread(TINY)
    for chain in range(chains):
        overlap = spread(0j)
        for block in range(blocks):
            weight = 1.0 / (load(expected.variances, block, 0) + floor)
            unknown += load(expected.unknown, block, 0) * weight * float(each)
            for branch in range(chain * each, (chain + 1) * each):
                y = load(new, block, branch, 0)
                e = load(expected.values, block, branch, 0)
                overlap += e * conj(y) * weight
                energy += power(y) * weight
                known += power(e) * weight
        overlaps[chain] = total(overlap)
    return Match(overlaps, float(total(energy)), float(total(known)), float(total(unknown)))


@kernel
def _gain(match: Match) -> float:
    """The factor that gives the estimate the expected energy."""
    return float(np.sqrt((match.known + match.unknown) / match.energy))


@kernel
def _misfit(match: Match, gain: float, each_chain: bool) -> float:
    """Σ |gain · y − e|² in the best phase: one for each chain, or one for all."""
    together, apart = 0j, 0.0
    for overlap in match.overlaps:
        together, apart = together + overlap, apart + abs(overlap)
    overlap = apart if each_chain else abs(together)
    return float(max(gain**2 * match.energy + match.known - 2 * gain * overlap, TINY))


@kernel
def _mends(before: float, after: float, known: float, share: float) -> bool:
    """Whether a misfit falls by this share: of itself, or of what is known if that is less."""
    return before - after > share / (1 / after + 1 / known) + _CHANCE


@kernel
def _best_delay(new: np.ndarray, wanted: np.ndarray, chains: int) -> float:
    """The θ that maximises |Σ_f exp(jθf) · ⟨wanted[f], new[f]⟩|², in radians a frequency.

    The chains add in amplitude, or in power where that is more, as it is if their phases jump.
    Each lane transforms the overlaps with its own fraction of a tap. It is 0 if next to none.
    """
    frequencies, branches, _, width = new.shape
    length, each = fast_length(frequencies), branches // chains
    size, steps = length * LANES, np.empty((2, LANES), np.float32)
    for lane in range(LANES):
        steps[0, lane] = np.cos(2 * np.pi * lane / size)
        steps[1, lane] = np.sin(2 * np.pi * lane / size)
    overlaps, turns = np.empty((frequencies, chains, 2, LANES), np.float32), spread(1 + 0j)
    for frequency in range(frequencies):
        for chain in range(chains):
            summed = spread(0j)
            for branch in range(chain * each, (chain + 1) * each):
                for lane in range(0, width, LANES):
                    other = load(wanted, frequency, branch, lane)
                    summed += load(new, frequency, branch, lane) * conj(other)
            store(turns * total(summed), overlaps, frequency, chain, 0)
        turns *= load(steps, 0)
    transformed, profile = fourier(overlaps, length, 1), np.empty(size, np.float32)
    for tap in range(length):
        powers, together = spread(0.0), spread(0j)
        for chain in range(chains):
            value = load(transformed, tap, chain, 0)
            powers, together = powers + power(value), together + value
        store(max(powers, power(together)), profile, tap * LANES)
    peak = 0
    for index in range(size):
        if profile[index] > profile[peak]:
            peak = index
    # The top of a parabola through the highest three.
    before, after = profile[peak - 1], profile[(peak + 1) % size]
    place = peak + (after - before) / (2 * (2 * profile[peak] - before - after) + TINY)
    turned = abs((place + size / 2) % size - size / 2) / LANES
    return float(2 * np.pi * place / size) if turned > _LEAST_DELAY else 0.0


@kernel
def _delay(grid: np.ndarray, radians: float) -> None:
    turn, step = 1 + 0j, np.exp(1j * radians)
    for frequency in range(len(grid)):
        for branch in range(grid.shape[1]):
            for lane in range(0, grid.shape[3], LANES):
                store(load(grid, frequency, branch, lane) * turn, grid, frequency, branch, lane)
        turn *= step


@kernel
def _jumped(history: History, new: np.ndarray, expected: Expected) -> bool:
    """Whether the aligned `present`, with its tracked cells `new`, is too far from the expected.

    Of the other cells, no more is expected than their recent power.
    """
    powers = np.zeros_like(history.measured)
    measure(history.present, 1.0, powers)
    energy, surprise = powers.sum(), spread(0.0)
    for tap, beam in history.cells:
        powers[tap, beam] = 0
    for tap in range(len(powers)):
        for beam in range(0, powers.shape[1], LANES):
            usual = load(history.measured, tap, beam)
            surprise += max(load(powers, tap, beam) - usual * _PLAUSIBLE, 0.0)
    for block in range(len(new)):
        missed = spread(0.0)
        for branch in range(new.shape[1]):
            missed += power(load(new, block, branch, 0) - load(expected.values, block, branch, 0))
        plausible = load(expected.variances, block, 0) * _PLAUSIBLE
        surprise += max(missed * (1 / new.shape[1]) - plausible, 0.0)
    return bool(total(surprise) > _JUMP_SHARE * energy)
