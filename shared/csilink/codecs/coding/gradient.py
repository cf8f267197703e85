"""Score a decoded report, and find what to quantise next so that its SGCS rises.

The true eigenvectors are a poor target. SGCS ignores each subband's phase and length, and whatever
a layer shares with stronger ones, so those should be whatever is cheapest to send. This is the
joint optimisation of the paper's eq. 21. Arrays are one report's grids of subbands.
"""

import numpy as np

from csilink.kernels.jit import subroutine
from csilink.kernels.lanes import LANES, conj, load, power, spread, sqrt, store, total

# Keeps the step finite in a subband that decodes to little.
_DAMPING = 0.05
_TINY = 1e-12
# A prediction that overlaps the truth by less than this gives way to the strongest beam.
_LEAST_OVERLAP = 0.02


@subroutine
def follow_phases(prediction: np.ndarray, target: np.ndarray) -> None:
    """Turn each subband of a target to where it is nearest to the prediction."""
    for layer in range(len(target)):
        for start in range(0, target.shape[3], LANES):
            overlap = inner(target, layer, prediction, layer, start) + _LEAST_OVERLAP
            _turn(target, layer, start, overlap, target)


@subroutine
def turn_subbands(turns: np.ndarray, target: np.ndarray) -> None:
    """By the phases of planar `turns`, (layer, 2, padded subbands)."""
    for layer in range(len(turns)):
        for start in range(0, target.shape[3], LANES):
            _turn(target, layer, start, load(turns, layer, start), target)


@subroutine
def first_target(truth: np.ndarray, out: np.ndarray) -> None:
    """Align layer 0 on the first beam, which the pose made strong, and the others on their own."""
    for layer in range(len(truth)):
        align(truth, layer, int(layer > 0), out)


@subroutine
def align(truth: np.ndarray, layer: int, nth: int, out: np.ndarray) -> None:
    """Make a layer's nth strongest beam real and positive in each subband; for 0, the first."""
    reference, under = 0, np.inf
    for _ in range(nth):
        reference, under = _strongest_beam(truth, layer, under)
    for start in range(0, truth.shape[3], LANES):
        _turn(truth, layer, start, conj(load(truth, layer, reference, start)), out)


@subroutine
def score(truth: np.ndarray, decoded: np.ndarray, columns: np.ndarray) -> float:
    """Σ |vᴴw|² over layers and subbands, where the columns w are `decoded` after Gram-Schmidt."""
    rank, beams, _, width = truth.shape
    summed = spread(0.0)
    for start in range(0, width, LANES):
        for layer in range(rank):
            source, removed = decoded, spread(0.0)
            for stronger in range(layer):
                shared = inner(columns, stronger, source, layer, start)
                for beam in range(beams):
                    along = shared * load(columns, stronger, beam, start)
                    store(load(source, layer, beam, start) - along, columns, layer, beam, start)
                source, removed = columns, removed + power(shared)
            energy = 1e-5 * removed + _TINY
            for beam in range(beams):
                energy += power(load(source, layer, beam, start))
            scale = 1 / sqrt(energy)
            for beam in range(beams):
                store(load(source, layer, beam, start) * scale, columns, layer, beam, start)
            summed += power(inner(truth, layer, columns, layer, start))
    return float(total(summed))


@subroutine
def gradient_step(truth: np.ndarray, decoded: np.ndarray, columns: np.ndarray) -> None:
    """After `score`, move `decoded` up the gradient of SGCS, by the step that reaches the truth.

    With x scaled so that its mean energy is its SGCS, ℓ its length, w its column and o = vᴴw:
    x ← x + (o · Pv − |o|² · w) / ℓ, where P takes out the stronger columns.
    """
    rank, beams, _, width = truth.shape
    for layer in range(rank):
        energies, scores, live = spread(0.0), spread(0.0), spread(0.0)
        for start in range(0, width, LANES):
            energies += power(inner(columns, layer, decoded, layer, start))
            scores += power(inner(truth, layer, columns, layer, start))
            live += min(power(inner(truth, layer, truth, layer, start)) * (1 / _TINY), 1)
        scale = np.sqrt(total(scores) / (total(energies) + _TINY))
        mean = total(scores) / (total(live) + _TINY) + _TINY
        for start in range(0, width, LANES):
            squared = power(inner(columns, layer, decoded, layer, start)) * scale**2
            overlap = inner(truth, layer, columns, layer, start)
            stride = sqrt(squared) / ((1 - _DAMPING) * squared + _DAMPING * mean)
            # A subband that decodes to nothing has no gradient, so it starts from the truth.
            toward = stride * overlap + max(1 - squared / _TINY, 0)
            back = stride * power(overlap)
            for beam in range(beams):
                moved = scale * load(decoded, layer, beam, start)
                moved += toward * load(truth, layer, beam, start)
                store(moved - back * load(columns, layer, beam, start), decoded, layer, beam, start)
            for stronger in range(layer):
                shared = toward * inner(columns, stronger, truth, layer, start)
                for beam in range(beams):
                    along = shared * load(columns, stronger, beam, start)
                    store(load(decoded, layer, beam, start) - along, decoded, layer, beam, start)


@subroutine
def inner(first: np.ndarray, one: int, second: np.ndarray, other: int, start: int) -> np.ndarray:
    """first[one]ᴴ second[other], for a lanes' worth of subbands."""
    summed = spread(0j)
    for beam in range(first.shape[1]):
        summed += conj(load(first, one, beam, start)) * load(second, other, beam, start)
    return summed


@subroutine
def _strongest_beam(grid: np.ndarray, layer: int, under: float) -> tuple[int, float]:
    """Of those with less energy than `under`, and its energy."""
    best, most = 0, 0.0
    for beam in range(grid.shape[1]):
        energy = spread(0.0)
        for start in range(0, grid.shape[3], LANES):
            energy += power(load(grid, layer, beam, start))
        if most < total(energy) < under:
            best, most = beam, total(energy)
    return best, most


@subroutine
def _turn(grid: np.ndarray, layer: int, start: int, by: np.ndarray, out: np.ndarray) -> None:
    """Turn a lanes' worth of subbands by the phases of `by`, which may be zero."""
    phases = (by + _TINY) / sqrt(power(by + _TINY) + _TINY**3)
    for beam in range(grid.shape[1]):
        store(load(grid, layer, beam, start) * phases, out, layer, beam, start)
