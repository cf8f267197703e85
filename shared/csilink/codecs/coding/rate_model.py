"""A quick model of what coefficients cost, for choices that cannot wait for the context model.

Sending a coefficient c is taken to cost R = κ · (prior[position] + log₂ max(|c|² / Δ², 1)) bits,
and to be worth it if |c|² > λR. Here λ is the Lagrange multiplier of D + λR, Δ is the quantiser's
step, and κ is learned from each pass of the real coder. Arrays are one report's grids of taps.
The tuned constants only steer the UE's search, and mean nothing to a decoder.
"""

import numpy as np

from csilink.codecs.coding.delays import Delays
from csilink.kernels.jit import subroutine
from csilink.kernels.lanes import LANES, load, power, rough_log2, spread, sqrt, store, total

LEAST_MULTIPLIER, MOST_MULTIPLIER = 1e-6, 0.1
MULTIPLIER_PER_STEP = 0.125  # λ / Δ²
# No coefficient costs fewer bits than this, so none under this many λ is shortlisted.
LEAST_RATE = 2.8
# A path's cost to go is tried at these multiples of the λ in hand.
MULTIPLES = (2.0 ** ((np.arange(LANES) - 8) / 3)).astype(np.float32)
COEFFICIENT = np.dtype([
    ("layer", "i8"), ("position", "i8"), ("energy", "f8"), ("angle", "f8"), ("rate", "f8"),
])  # fmt: skip
# The mean squared error of a point, in Δ².
_QUANTISER_ERROR = 0.13
# Where the smooth step from dropping to sending lies, in λR: for the rate, and for `shrink`.
_RATE_KNEE, _SHRINK_KNEE = 1.3, 0.8
# Where Newton's method starts, as λ · bits for a layer, and the sizes of its steps in ln λ.
_USUAL_SLOPE, _LONGEST_STEP, _LAST_STEP, _MOST_STEPS = 0.08, 2.5, 0.3, 12


def prior_rates(delays: Delays) -> np.ndarray:
    """prior[position] = 2 + 0.9 log₂(2 + position), as float32 (1, beam, padded taps)."""
    prior = np.ones((1, delays.beams.max() + 1, delays.analysis.shape[3]), np.float32)
    prior[0, delays.beams, delays.taps] = 2 + 0.9 * np.log2(2 + np.arange(len(delays.beams)))
    return prior


@subroutine
def solve_multiplier(
    taps: np.ndarray, prior: np.ndarray, bits: float, kappa: float, near: float
) -> float:
    """The λ at which what is worth sending takes `bits`, by Newton's method on ln R over ln λ.

    It starts from `near`, unless that is 0.
    """
    rank, beams, _, width = taps.shape
    multiplier, reach = near if near else _USUAL_SLOPE * rank / bits, _LONGEST_STEP
    last = 0.0
    for _ in range(_MOST_STEPS):
        spent, slope = spread(0.0), spread(0.0)
        for layer in range(rank):
            for beam in range(beams):
                for start in range(0, width, LANES):
                    ratio, rate = _weigh(taps, prior, layer, beam, start, multiplier, kappa)
                    kept = _keeping(ratio, _RATE_KNEE * rate)
                    spent, slope = (
                        spent + rate * kept,
                        slope + kept * (2 * rate * (1 - kept) + kappa),
                    )
        step = np.log((total(spent) + 1) / (bits + 1)) * (total(spent) + 1) / (total(slope) + 1e-3)
        # A step that turns back may be no more than half the last, so that it cannot swing.
        reach = abs(last) / 2 if step * last < 0 else reach
        last = min(max(step, -reach), reach)
        multiplier = min(max(multiplier * np.exp(last), LEAST_MULTIPLIER), MOST_MULTIPLIER)
        if abs(last) < _LAST_STEP or multiplier == LEAST_MULTIPLIER:
            break
    return multiplier


@subroutine
def shrink(taps: np.ndarray, prior: np.ndarray, multiplier: float, kappa: float) -> None:
    """A soft stand-in for the quantiser: fade out the coefficients that are not worth sending."""
    rank, beams, _, width = taps.shape
    for layer in range(rank):
        for beam in range(beams):
            for start in range(0, width, LANES):
                ratio, rate = _weigh(taps, prior, layer, beam, start, multiplier, kappa)
                kept = load(taps, layer, beam, start) * _keeping(ratio, _SHRINK_KNEE * rate)
                store(kept, taps, layer, beam, start)


@subroutine
def saving(taps: np.ndarray, prior: np.ndarray, multiplier: float) -> float:
    """The bits' worth by which coding lowers D + λR: Σ |c|²/λ − min(|c|²/λ, R), with a soft min."""
    rank, beams, _, width = taps.shape
    saved = spread(0.0)
    for layer in range(rank):
        for beam in range(beams):
            for start in range(0, width, LANES):
                ratio, rate = _weigh(taps, prior, layer, beam, start, multiplier, 1.0)
                saved += ratio - rate * sqrt(_keeping(ratio, rate))
    return float(total(saved))


@subroutine
def shortlist(
    delays: Delays,
    taps: np.ndarray,
    prior: np.ndarray,
    multiplier: float,
    kappa: float,
    listed: np.ndarray,
    cost_to_go: np.ndarray,
) -> int:
    """List the coefficients that might be sent, in the coder's order, and return their number.

    cost_to_go[i] = Σ min(|c|², quantiser's error + λ′R) over those after i, at each λ′ of
    `MULTIPLES`. With B bits left, their distortion will be about max (cost_to_go[i] − λ′B) over λ′.
    """
    count, squared_step = 0, multiplier / MULTIPLIER_PER_STEP
    for layer in range(len(taps)):
        for position in range(len(delays.beams)):
            beam, tap = delays.beams[position], delays.taps[position]
            real, imag = taps[layer, beam, 0, tap], taps[layer, beam, 1, tap]
            energy = real * real + imag * imag
            if energy > LEAST_RATE * multiplier:
                one, count = listed[count], count + 1
                one["layer"], one["position"], one["energy"] = layer, position, energy
                one["angle"] = np.arctan2(imag, real)
                fineness = np.log2(np.float32(max(energy / squared_step, 1)))
                one["rate"] = prior[min(layer, len(prior) - 1), beam, tap] + fineness
    later, multipliers = spread(0.0), multiplier * load(MULTIPLES, 0)
    for index in range(count - 1, -1, -1):
        store(later, cost_to_go, index, 0)
        sent = _QUANTISER_ERROR * squared_step + multipliers * (kappa * listed[index]["rate"])
        later += min(sent, listed[index]["energy"])
    return count


@subroutine
def _weigh(
    taps: np.ndarray,
    prior: np.ndarray,
    layer: int,
    beam: int,
    start: int,
    multiplier: float,
    kappa: float,
) -> tuple[np.ndarray, np.ndarray]:
    """|c|² / λ and R, for a lanes' worth of taps."""
    ratio = power(load(taps, layer, beam, start)) * (1 / multiplier)
    fineness = rough_log2(max(MULTIPLIER_PER_STEP * ratio, 1))
    return ratio, kappa * (load(prior, min(layer, len(prior) - 1), beam, start) + fineness)


@subroutine
def _keeping(ratio: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """A smooth step from 0 to 1 as |c|² / λ passes R."""
    squared = ratio * ratio
    return squared / (squared + rate * rate)
