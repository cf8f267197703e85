"""The UE's search for the coded report with the best SGCS.

A channel enters in several forms, such as poses, each of which quantises it differently. A *pass*
quantises an entrant's target, scores the result, and takes a gradient step from there to the next
target. Each round of the search gives more passes to fewer entrants.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding import intervals
from csilink.codecs.coding.candidates import LEAST_RATE, shortlist, shrink, solve_multiplier
from csilink.codecs.coding.context import Context, starting_from
from csilink.codecs.coding.delays import Delays, add_wave, transform
from csilink.codecs.coding.gradient import align, first_target, follow_phases, gradient_step, score
from csilink.codecs.coding.quantiser import NONE, Beam, Pass, new_beam, quantise, rank_of
from csilink.codecs.coding.rings import point_value
from csilink.jit import kernel, subroutine
from csilink.lanes import LANES, load, planar, power, spread, sqrt, store

# `soft` passes only shrink the target. Then come `passes` of the real quantiser with so many
# `paths`, and all that again for each of `shakes` of each layer, from the best target so far.
ROUND = np.dtype([(name, "i8") for name in ("entrants", "soft", "passes", "paths", "shakes")])
_FIRST_KAPPA, _SHAKE_RADIANS, _REFERENCE_BEAMS = 1.35, 0.25, 5
# One fixed stream, so that a report depends neither on its neighbours nor on the run.
_NOISE = planar(np.random.default_rng(0).standard_normal((2048, 2)).view(complex).ravel())


class Entrants(NamedTuple):
    """Arrays of (report, entrant, ...). The search uses up `targets`, and fills the rest."""

    truths: np.ndarray  # grids of subbands
    targets: np.ndarray  # the same, in the phases to start from
    headers: np.ndarray  # int64 (..., field)
    bits: np.ndarray  # uint8 (..., bit): the best that was found
    losses: np.ndarray  # minus their SGCS, summed over layers and subbands; it starts above 0


class Prediction(NamedTuple):
    """What the BS expects of each report, so that only the error is sent. Empty without a past."""

    grids: np.ndarray  # (report, ...) of subbands
    steps: np.ndarray  # (report, entrant): the step that the header names
    local_start: np.ndarray  # (report, layer, place, channel), in place of the context's
    prior: np.ndarray  # (report, layer, beam, tap), in place of the geometry's


@kernel
def search(
    tables: Context,
    delays: Delays,
    usual_prior: np.ndarray,
    rounds: np.ndarray,
    entrants: Entrants,
    past: Prediction,
) -> None:
    (reports, count, rank), subbands = entrants.truths.shape[:3], delays.analysis.shape[1]
    most, length, predicted = 1, entrants.bits.shape[2], len(past.grids) > 0
    for each in rounds:
        most = max(most, each["paths"])
    beam, offsets = new_beam(tables, rank, most), np.empty(length, np.int64)
    work, leading = np.zeros((4, *entrants.truths.shape[2:]), np.float32), np.empty(count, np.bool_)
    target, taps, columns, nothing = work[0], work[1], work[2], work[3]
    for report in range(reports):
        context = starting_from(tables, past.local_start, report)
        prior = past.prior[report] if predicted else usual_prior
        expected = past.grids[report] if predicted else nothing
        losses, multiplier, kappa, shakes = entrants.losses[report], 0.0, _FIRST_KAPPA, 0
        for each in rounds:
            passes = each["soft"] + each["passes"]
            for entrant in range(count):
                leading[entrant] = rank_of(losses, count, entrant) < each["entrants"]
            for entrant in range(count):
                truth, kept = entrants.truths[report, entrant], entrants.targets[report, entrant]
                header = entrants.headers[report, entrant]
                bits = length - intervals.header_bits(context.header_weights, header)
                for turn in range(passes * (1 + rank * each["shakes"]) if leading[entrant] else 0):
                    soft = turn % passes < each["soft"]
                    if turn % passes == 0:
                        _copy(kept, target)
                    if turn and turn % passes == 0:
                        shakes += 1
                        _shake(truth, turn // passes, shakes, target)
                    if predicted:
                        _add(expected, -1.0, target)
                    transform(delays.analysis, target, LEAST_RATE * multiplier * subbands, taps)
                    if not soft or not multiplier:
                        multiplier = solve_multiplier(taps, prior, bits, kappa, multiplier)
                    if soft:
                        shrink(taps, prior, multiplier, kappa)
                        transform(delays.synthesis, taps, 0.1 * multiplier, target)
                    else:
                        listed = shortlist(
                            delays, taps, prior, multiplier, kappa, beam.candidates, beam.outlook
                        )
                        step = past.steps[report, entrant] if predicted else 0.0
                        job = Pass(rank, listed, each["paths"], multiplier, length, step)
                        path = quantise(context, beam, job, header, offsets)
                        kappa = _unwind(delays, beam, path, bits, target, offsets)
                    if predicted:
                        _add(expected, 1.0, target)
                    loss = -score(truth, target, columns)
                    gradient_step(truth, target, columns)
                    if not soft and loss < losses[entrant]:
                        losses[entrant] = loss
                        intervals.emit_bits(offsets, entrants.bits[report, entrant])
                        _copy(target, kept)


@kernel
def appraise(
    delays: Delays, truths: np.ndarray, expected: np.ndarray, prior: np.ndarray, bits: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each report's prediction: the λ at which its error takes `bits`, and its own Σ SGCS."""
    multipliers, scores = np.empty(len(truths)), np.empty(len(truths))
    target, taps = np.empty_like(truths[0]), np.empty_like(truths[0])
    for report in range(len(truths)):
        scores[report] = score(truths[report], expected[report], taps)
        first_target(truths[report], target)
        follow_phases(expected[report], target)
        _add(expected[report], -1.0, target)
        transform(delays.analysis, target, 0.0, taps)
        multipliers[report] = solve_multiplier(taps, prior[report], bits, _FIRST_KAPPA, 0.0)
    return multipliers, scores


@subroutine
def _shake(truth: np.ndarray, number: int, seed: int, target: np.ndarray) -> None:
    """Turn each subband of one layer by a random phase.

    A later layer has no beam of its own in front, so it may start anew from another.
    """
    rank, beams, _, width = target.shape
    layer, visit = number % rank, number // rank
    if layer and visit % 2 == 0:
        align(truth, layer, visit // 2 % _REFERENCE_BEAMS + 1, target)
        return
    for start in range(0, width, LANES):
        turn = 1 + _SHAKE_RADIANS * load(_NOISE, (seed * 211 + start) % (_NOISE.shape[1] - LANES))
        turn = turn / sqrt(power(turn))
        for beam in range(beams):
            store(load(target, layer, beam, start) * turn, target, layer, beam, start)


@subroutine
def _copy(grid: np.ndarray, to: np.ndarray) -> None:
    for layer in range(len(grid)):
        for beam in range(grid.shape[1]):
            for start in range(0, grid.shape[3], LANES):
                store(load(grid, layer, beam, start), to, layer, beam, start)


@subroutine
def _add(grid: np.ndarray, weight: float, to: np.ndarray) -> None:
    for layer in range(len(grid)):
        for beam in range(grid.shape[1]):
            for start in range(0, grid.shape[3], LANES):
                summed = load(to, layer, beam, start) + weight * load(grid, layer, beam, start)
                store(summed, to, layer, beam, start)


@subroutine
def _unwind(
    delays: Delays, beam: Beam, path: int, bits: float, grid: np.ndarray, offsets: np.ndarray
) -> float:
    """Put what a path sends in a grid of subbands, and in `offsets`. Returns κ for its `bits`."""
    for layer in range(len(grid)):
        for row in range(grid.shape[1]):
            for start in range(0, grid.shape[3], LANES):
                store(spread(0j), grid, layer, row, start)
    last = beam.paths[path]
    before, modelled = last["before"], 0.0
    while before != NONE:
        node = beam.sent[before]
        candidate, before = beam.candidates[node["candidate"]], node["before"]
        # A layer's own phase is free, and is left as its anchor sets it.
        point = point_value(node["size"], node["sector"], node["detail"], node["dither"])
        add_wave(delays, candidate["layer"], candidate["place"], node["step"] * point, grid)
        offsets[node["unread"]] += node["offset"]
        modelled += candidate["rate"]
    spent = bits - np.log2(last["width"]) - last["unread"]
    # A few bits on both sides, and the bounds, keep an almost empty report from misleading.
    return float(min(max((spent + 4) / (modelled + 4), 0.2), 5))
