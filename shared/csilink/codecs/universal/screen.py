"""Screen a channel's poses for those in which it will be cheapest to send.

The pose with most power in front is seldom the best. Each lays the grid over the paths in another
way, and a good one saves several times the bits that it costs to name it.
"""

import numpy as np

from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.delays import Delays, transform
from csilink.codecs.coding.effort import SearchPlan
from csilink.codecs.coding.gradient import first_target
from csilink.codecs.coding.rate_model import LEAST_RATE, saving, solve_multiplier
from csilink.codecs.universal.pose import Pose, Rotation, polarise, to_beams, to_planar
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, greatest, load, padded, power, spread, total
from csilink.poses.beams import BeamWaves, beam_power

# With two polarisations, about this many states of each beam are screened.
_STATES_A_BEAM = 3


def screen(
    pose: Pose, coder: Coder, vectors: np.ndarray, bits: int, search: SearchPlan
) -> tuple[np.ndarray, np.ndarray]:
    """The grids and poses of the search's candidates, (report, candidate, ...), the best first."""
    (reports, rank, subbands, ports), states = vectors.shape, pose.shape[2]
    beams = min(-(-search.screened // min(states, _STATES_A_BEAM)), len(pose.grid))
    screened = min(search.screened, beams * states)
    count = min(search.candidates, screened)
    grids = np.empty((reports, count, rank, ports, 2, padded(subbands)), np.float32)
    poses = np.empty((reports, count, 3), np.int64)
    sizes, vectors = (beams, screened, bits), np.ascontiguousarray(vectors)
    _screen(pose.forth, pose.grid.waves, coder.delays, coder.prior, *sizes, vectors, grids, poses)
    return grids, poses


@kernel
def _screen(
    rotation: Rotation,
    waves: BeamWaves,
    delays: Delays,
    prior: np.ndarray,
    beams: int,
    screened: int,
    bits: int,
    vectors: np.ndarray,
    grids: np.ndarray,
    poses: np.ndarray,
) -> None:
    """Of the strongest beams' states, those with most power in front are weighed by `saving`."""
    states, rows, subbands = len(rotation.states), len(rotation.row_beams), vectors.shape[2]
    ports = np.zeros_like(grids[0, 0])
    spare, aligned = np.empty_like(ports), np.empty_like(ports)
    steered = np.empty((beams, *ports.shape), np.float32)
    merits, savings = np.empty(beams * states, np.float32), np.empty(screened, np.float32)
    strongest, likely, best = (
        np.empty(beams, np.int64),
        np.empty(screened, np.int64),
        np.empty(poses.shape[1], np.int64),
    )
    for report in range(len(vectors)):
        to_planar(vectors[report], ports)
        first = vectors[report, 0].reshape(1, -1, len(rotation.columns), len(rotation.rows))
        _greatest(beam_power(waves, first), strongest)
        for slot, beam in enumerate(strongest):
            to_beams(rotation, int(beam // rows), int(beam % rows), ports, spare, steered[slot])
            for state in range(states):
                merits[slot * states + state] = _merit(rotation.states[state], steered[slot])
        _greatest(merits, likely)
        multiplier = 0.0
        for index, pair in enumerate(likely):
            polarise(rotation, int(pair % states), steered[pair // states], spare)
            first_target(spare, aligned)
            transform(delays.analysis, aligned, LEAST_RATE * multiplier * subbands, spare)
            if not index:
                multiplier = solve_multiplier(spare, prior, bits, 1.0, 0.0)
            savings[index] = saving(spare, prior, multiplier)
        _greatest(savings, best)
        for candidate, chosen in enumerate(best):
            slot, state = divmod(likely[chosen], states)
            polarise(rotation, state, steered[slot], grids[report, candidate])
            pose = poses[report, candidate]
            pose[0], pose[1], pose[2] = strongest[slot] // rows, strongest[slot] % rows, state


@subroutine
def _merit(state: np.ndarray, grid: np.ndarray) -> float:
    """Layer 0's power on the first beam, in which the state's first polarisation counts twice."""
    summed, elements = spread(0.0), grid.shape[1] // len(state)
    for start in range(0, grid.shape[3], LANES):
        front = spread(0j)
        for polarisation in range(len(state)):
            values = load(grid, 0, polarisation * elements, start)
            front, summed = front + state[0, polarisation] * values, summed + power(values)
        summed += power(front)
    return float(total(summed))


@subroutine
def _greatest(values: np.ndarray, chosen: np.ndarray) -> None:
    """The indices of the len(chosen) greatest values, in falling order."""
    held, bar, part = 0, -np.inf, len(values) // (LANES * len(chosen))
    # The tops of as many interleaved parts as are wanted: a value under them all is never chosen.
    low = np.inf if part else -np.inf
    for first in range(len(chosen) if part else 0):
        tops = load(values, first * LANES)
        for index in range(1, part):
            tops = max(tops, load(values, (first + index * len(chosen)) * LANES))
        low = min(low, np.nextafter(greatest(tops), np.float32(-np.inf)))
    for start in range(0, len(values), LANES):
        stop = min(start + LANES, len(values))
        if part and stop - start == LANES and total(max(load(values, start) - low, 0.0)) == 0:
            continue
        for index in range(start, stop):
            if held < len(chosen) or values[index] > bar:
                held = min(held + 1, len(chosen))
                slot = held - 1
                while slot and values[chosen[slot - 1]] < values[index]:
                    chosen[slot], slot = chosen[slot - 1], slot - 1
                chosen[slot] = index
                bar = values[chosen[held - 1]]
