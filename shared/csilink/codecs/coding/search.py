"""The UE's search for the coded report with the best SGCS.

A channel enters in several forms, such as poses, each of which quantises it differently. A *pass*
quantises a candidate's target, scores the result, and takes a gradient step from there to the next
target. Each round of the search gives more passes to fewer candidates.
"""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding import intervals
from csilink.codecs.coding.context import Context, starting_from
from csilink.codecs.coding.delays import Delays, add_wave, transform
from csilink.codecs.coding.gradient import (
    align,
    first_target,
    follow_phases,
    gradient_step,
    score,
    turn_subbands,
)
from csilink.codecs.coding.quantiser import (
    NONE,
    QuantiserPass,
    Tree,
    count_ahead,
    has_missed,
    new_tree,
    quantise,
)
from csilink.codecs.coding.rate_model import LEAST_RATE, shortlist, shrink, solve_multiplier
from csilink.codecs.coding.rings import point_value
from csilink.grids import copy
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, load, planar, power, spread, sqrt, store

# κ starts here. A few bits on both sides of its ratio, and bounds, keep an almost empty report
# from misleading it.
_FIRST_KAPPA, _KAPPA_BITS, _LEAST_KAPPA, _MOST_KAPPA = 1.35, 4, 0.2, 5
# A soft pass drops a beam that it has shrunk to under this many λ.
_FADED_BITS = 0.1
# A pass that is done again takes so many times its λ.
_COARSER = 2
_RESTART_RADIANS, _REFERENCE_BEAMS, _NOISE_STRIDE = 0.25, 5, 211
# One fixed stream, so that a report depends neither on its neighbours nor on the run.
_NOISE = planar(np.random.default_rng(0).standard_normal((2048, 2)).view(complex).ravel())


class Round(NamedTuple):
    """What each of the best so many `candidates` gets.

    `soft_passes` only shrink the target. Then come `passes` of the real quantiser with so many
    `paths`, and all that again for each of `restarts` of each layer, from the best target so far
    in other phases.
    """

    candidates: int
    soft_passes: int
    passes: int
    paths: int
    restarts: int = 0


def rounds(*each: Round) -> np.ndarray:
    """As records, so that one compiled search serves any number of them."""
    return np.array(list(each), [(name, np.int64) for name in Round._fields])


def candidates(rounds: np.ndarray) -> int:
    """How many enter the first round."""
    return int(rounds.item(0)[0])


class _Candidate(NamedTuple):
    """`loss` and `missed` are arrays of one entry, so that a pass can change them."""

    truth: np.ndarray  # a grid of subbands
    target: np.ndarray  # the same, in the phases to start from
    header: np.ndarray  # int64 (field,)
    bits: np.ndarray  # uint8 (bit,): the best that was found
    loss: np.ndarray  # minus their SGCS, summed over layers and subbands; it starts above 0
    missed: np.ndarray


class Prediction(NamedTuple):
    """What the BS expects of each report, so that only the error is sent. Empty without a past."""

    grids: np.ndarray  # (report, ...) of subbands
    steps: np.ndarray  # (report, candidate): the step that the header names
    local_start: np.ndarray  # (report, layer, position, channel), in place of the context's
    prior: np.ndarray  # (report, layer, beam, tap), in place of the geometry's
    turns: np.ndarray  # planar (report, layer, 2, subband): each pass turns its target by these


class _Report(NamedTuple):
    """What a report's candidates share. Without a past, `expected` and `turns` have no layers."""

    context: Context
    delays: Delays
    prior: np.ndarray
    expected: np.ndarray
    turns: np.ndarray


class _Kind(NamedTuple):
    """Of a pass. One with no `paths` is soft. `step` is as in `QuantiserPass`."""

    paths: int
    step: float
    last: bool


class _Scratch(NamedTuple):
    tree: Tree
    offsets: np.ndarray  # (bit,), for `emit_bits`
    target: np.ndarray  # a grid of subbands, and two more grids
    taps: np.ndarray
    columns: np.ndarray


@kernel
def search(
    tables: Context,
    delays: Delays,
    usual_prior: np.ndarray,
    rounds: np.ndarray,
    truths: np.ndarray,
    headers: np.ndarray,
    length: int,
    past: Prediction,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `Coder.search`."""
    (reports, count, _), rank, most = headers.shape, truths.shape[2], 1
    for each in rounds:
        most = max(most, each["paths"])
    grids, leading = np.zeros((3 + count, *truths.shape[2:]), np.float32), np.empty(count, np.bool_)
    bits, missed = (
        np.zeros((reports, count, length), np.uint8),
        np.zeros((reports, count), np.bool_),
    )
    scores, losses, predicted = np.empty((reports, count)), np.empty(count), len(past.grids) > 0
    target, targets = grids[0], grids[3:]
    scratch = _Scratch(
        new_tree(tables, rank, most), np.empty(length, np.int64), target, grids[1], grids[2]
    )
    for report in range(reports):
        forms = truths[report]
        for candidate in range(count):
            first_target(forms[candidate % len(forms)], targets[candidate])
            if predicted:
                follow_phases(past.grids[report], targets[candidate])
            losses[candidate] = 1
        shared = _Report(
            starting_from(tables, past.local_start, report),
            delays,
            past.prior[report] if predicted else usual_prior,
            past.grids[report] if predicted else target[:0],
            past.turns[report] if predicted else target[0, :0],
        )
        multiplier, kappa, restarts = 0.0, _FIRST_KAPPA, 0
        for number, each in enumerate(rounds):
            passes, starts = each["soft_passes"] + each["passes"], 1 + rank * each["restarts"]
            for candidate in range(count):
                leading[candidate] = count_ahead(losses, count, candidate) < each["candidates"]
            for candidate in range(count):
                at, one = (report, candidate), slice(candidate, candidate + 1)
                truth, flag = forms[candidate % len(forms)], missed[report, one]
                own = _Candidate(
                    truth, targets[candidate], headers[at], bits[at], losses[one], flag
                )
                step = past.steps[at] if predicted else 0.0
                for start, done in np.ndindex(starts if leading[candidate] else 0, passes):
                    if not done:
                        copy(own.target, target)
                    if start and not done:
                        restarts += 1
                        _restart(own.truth, start, restarts, target)
                    last = (number + 1, start + 1, done + 1) == (len(rounds), starts, passes)
                    kind = _Kind(0 if done < each["soft_passes"] else each["paths"], step, last)
                    multiplier, kappa = _pass(shared, own, scratch, kind, multiplier, kappa)
        for candidate in range(count):
            scores[report, candidate] = -losses[candidate]
    return bits, scores, missed


@subroutine
def _pass(
    report: _Report,
    own: _Candidate,
    scratch: _Scratch,
    kind: _Kind,
    multiplier: float,
    kappa: float,
) -> tuple[float, float]:
    """Move `scratch.target` on, and keep one candidate's best bits. Returns λ and κ for the next.

    A candidate's last pass is done again, in coarser steps, until it misses no vital coefficient.
    A step that the header names would not follow λ, so there the miss is left to the caller.
    """
    (context, delays, prior, expected, turns), (paths, step, last) = report, kind
    tree, offsets, target, taps, columns = scratch
    bits = len(offsets) - intervals.header_bits(context.header_weights, own.header)
    turn_subbands(turns, target)
    _add(expected, -1.0, target)
    transform(delays.analysis, target, LEAST_RATE * multiplier * delays.analysis.shape[1], taps)
    if paths or not multiplier:
        multiplier = solve_multiplier(taps, prior, bits, kappa, multiplier)
    tried, again, missed = multiplier, True, False
    while again:
        if paths:
            listed = shortlist(delays, taps, prior, tried, kappa, tree.shortlist, tree.cost_to_go)
            job = QuantiserPass(len(target), listed, paths, tried, len(offsets), step)
            path = quantise(context, tree, job, own.header, offsets)
            kappa = _unwind(delays, tree, path, bits, target, offsets)
            tried, missed = _COARSER * tried, (last or step > 0) and has_missed(tree, job, path)
        else:
            shrink(taps, prior, multiplier, kappa)
            transform(delays.synthesis, taps, _FADED_BITS * multiplier, target)
        again = missed and not step
        _add(expected, 1.0, target)
        loss = -score(own.truth, target, columns)
        gradient_step(own.truth, target, columns)
        if paths and loss < own.loss[0]:
            own.loss[0], own.missed[0] = loss, missed
            intervals.emit_bits(offsets, own.bits)
            copy(target, own.target)
    return multiplier, kappa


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
def _restart(truth: np.ndarray, number: int, seed: int, target: np.ndarray) -> None:
    """Turn each subband of one layer by a random phase.

    A later layer has no beam of its own in front, so it may start anew from another.
    """
    rank, beams, _, width = target.shape
    layer, visit = number % rank, number // rank
    if layer and visit % 2 == 0:
        align(truth, layer, visit // 2 % _REFERENCE_BEAMS + 1, target)
        return
    for start in range(0, width, LANES):
        noise = load(_NOISE, (seed * _NOISE_STRIDE + start) % (_NOISE.shape[1] - LANES))
        turn = 1 + _RESTART_RADIANS * noise
        turn = turn / sqrt(power(turn))
        for beam in range(beams):
            store(load(target, layer, beam, start) * turn, target, layer, beam, start)


@subroutine
def _add(grid: np.ndarray, weight: float, to: np.ndarray) -> None:
    for layer in range(len(grid)):
        for beam in range(grid.shape[1]):
            for start in range(0, grid.shape[3], LANES):
                summed = load(to, layer, beam, start) + weight * load(grid, layer, beam, start)
                store(summed, to, layer, beam, start)


@subroutine
def _unwind(
    delays: Delays, tree: Tree, path: int, bits: float, grid: np.ndarray, offsets: np.ndarray
) -> float:
    """Put what a path sends in a grid of subbands, and in `offsets`. Returns κ for its `bits`."""
    for layer in range(len(grid)):
        for beam in range(grid.shape[1]):
            for start in range(0, grid.shape[3], LANES):
                store(spread(0j), grid, layer, beam, start)
    last = tree.paths[path]
    before, modelled = last["before"], 0.0
    while before != NONE:
        node = tree.sent[before]
        coefficient, before = tree.shortlist[node["coefficient"]], node["before"]
        # A layer's own phase is free, and is left as its anchor sets it.
        point = point_value(node["size"], node["sector"], node["detail"], node["dither"])
        add_wave(delays, coefficient["layer"], coefficient["position"], node["step"] * point, grid)
        offsets[node["unread"]] += node["offset"]
        modelled += coefficient["rate"]
    spent = bits - np.log2(last["width"]) - last["unread"]
    kappa = (spent + _KAPPA_BITS) / (modelled + _KAPPA_BITS)
    return float(min(max(kappa, _LEAST_KAPPA), _MOST_KAPPA))
