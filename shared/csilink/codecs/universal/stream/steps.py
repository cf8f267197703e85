"""The UE's search for a predicted report, over the quantiser's steps that its header can name."""

from typing import NamedTuple

import numpy as np

from csilink.channel.eigen.layers import energy
from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.delays import Delays, synthesise
from csilink.codecs.coding.rate_model import MULTIPLIER_PER_STEP
from csilink.codecs.coding.search import Prediction, Round, appraise, candidates, rounds
from csilink.codecs.universal.stream.headers import LEADING, STEP_REACH
from csilink.codecs.universal.stream.phases import steer
from csilink.codecs.universal.stream.state import STEPS, VALUE_BITS, step_index, summary
from csilink.codecs.universal.stream.temporal_prior import TemporalPrior
from csilink.kernels.jit import kernel

# By effort. The candidates are the steps around the one that suits the budget.
ROUNDS = (
    rounds(
        Round(candidates=2, soft_passes=1, passes=1, paths=2),
        Round(candidates=1, soft_passes=0, passes=1, paths=4),
    ),
    rounds(
        Round(candidates=3, soft_passes=2, passes=2, paths=4),
        Round(candidates=1, soft_passes=1, passes=2, paths=8, restarts=3),
    ),
    rounds(
        Round(candidates=3, soft_passes=2, passes=2, paths=8, restarts=3),
        Round(candidates=2, soft_passes=2, passes=2, paths=16, restarts=16),
    ),
)
# With a step so many half octaves up, the UE is taken to be somewhere else.
_SURPRISING_CHANGE = 4
# The share that a prediction explains is taken of no less than this SGCS, in all layers.
_POOR_SGCS = 0.5


class Reference(NamedTuple):
    """Some UEs' states, and what both ends make of them before a report."""

    states: np.ndarray
    ages: np.ndarray
    temporal_prior: TemporalPrior

    def of(self, ues: np.ndarray) -> "Reference":
        if len(ues) == len(self.ages):
            return self
        return Reference(
            self.states[ues], self.ages[ues], TemporalPrior(*(a[ues] for a in self.temporal_prior))
        )


def predicted(
    coder: Coder, truths: np.ndarray, length: int, effort: int, reference: Reference
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best predicted reports, their SGCS, and the share that the prediction explains."""
    expected, local_start, prior = reference.temporal_prior
    (states, ages, _), count = reference, candidates(ROUNDS[effort])
    grids, turns, suited, explained = _appraised(
        coder.delays, coder.prior, truths, states, expected, prior, length
    )

    def searched(ues: np.ndarray | slice, finest: np.ndarray) -> tuple[np.ndarray, ...]:
        fields, steps = _named(states[ues], ages[ues], finest, count)
        past = Prediction(grids[ues], steps, local_start[ues], prior[ues], turns[ues])
        return _best(*coder.search(truths[ues, None], fields, length, ROUNDS[effort], past))

    finest = np.floor(suited + (1 - count / 2))
    bits, scores, missed = searched(slice(None), finest)
    # A large error that the context model does not expect fits only in coarser steps than those
    # that go with λ. Left out, it would grow, and be left out of every later report too.
    if np.count_nonzero(missed):
        while len(ues := np.flatnonzero(missed & (finest + count <= STEP_REACH))):
            finest[ues] = np.maximum(finest[ues], -STEP_REACH) + count
            coarser, reached, missed[ues] = searched(ues, finest[ues])
            better = reached > scores[ues]
            bits[ues[better]], scores[ues[better]] = coarser[better], reached[better]
    _as_shares(truths, suited, missed, scores, explained)
    return bits, scores, explained


@kernel
def _appraised(
    delays: Delays,
    usual_prior: np.ndarray,
    truths: np.ndarray,
    states: np.ndarray,
    expected: np.ndarray,
    prior: np.ndarray,
    length: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A `Prediction`'s grids and turns; the change of step that goes with λ; and its own Σ SGCS."""
    values = np.empty(expected.shape[:3], np.complex64)
    parts, integers = values.ravel().view(np.float32), expected.ravel()
    for index in range(len(parts)):
        parts[index] = integers[index] * 2.0**-VALUE_BITS
    grids = synthesise(delays, values)
    multipliers, explained = appraise(delays, truths, grids, prior, length)
    turns, suited = (
        steer(delays, usual_prior, truths, grids, multipliers, states, expected),
        np.empty(len(states)),
    )
    for ue in range(len(states)):
        index = np.log2(multipliers[ue] / MULTIPLIER_PER_STEP * (2.0**VALUE_BITS / STEPS[0]) ** 2)
        suited[ue] = index - summary(states[ue, 0])["step_index"]
    return grids, turns, suited, explained


@kernel
def _named(
    states: np.ndarray, ages: np.ndarray, finest: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Headers and steps of so many changes from the `finest` up, as near as a header takes them."""
    fields, steps = (
        np.zeros((len(ages), count, LEADING + 1), np.int64),
        np.empty((len(ages), count)),
    )
    for ue in range(len(ages)):
        last, first = summary(states[ue, 0])["step_index"], int(finest[ue])
        for own in range(count):
            index = step_index(last + min(max(first + own, -STEP_REACH), STEP_REACH))
            fields[ue, own, 0], fields[ue, own, LEADING] = ages[ue], index - last + STEP_REACH
            steps[ue, own] = STEPS[index] * 2.0**-VALUE_BITS
    return fields, steps


@kernel
def _best(
    bits: np.ndarray, scores: np.ndarray, missed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each UE's candidates."""
    ues, count, length = bits.shape
    best = np.empty((ues, length), np.uint8), np.empty(ues), np.empty(ues, np.bool_)
    for ue in range(ues):
        for own in range(count):
            if not own or scores[ue, own] > best[1][ue]:
                best[1][ue], best[2][ue] = scores[ue, own], missed[ue, own]
                for bit in range(length):
                    best[0][ue, bit] = bits[ue, own, bit]
    return best


@kernel
def _as_shares(
    truths: np.ndarray,
    suited: np.ndarray,
    missed: np.ndarray,
    scores: np.ndarray,
    explained: np.ndarray,
) -> None:
    """Turn `scores` into means over what is live, and `explained` into shares of those."""
    for ue in range(len(truths)):
        live = energy(truths[ue].ravel())
        # A step that lags far behind can mend nothing, and then any prediction would look good.
        surprised = missed[ue] or suited[ue] > _SURPRISING_CHANGE
        reached = max(scores[ue], _POOR_SGCS * live / truths.shape[1])
        explained[ue] = 0 if surprised else explained[ue] / reached
        scores[ue] /= live
