"""The UE's search for a predicted report, over the quantiser's steps that its header can name."""

from typing import NamedTuple

import numpy as np

from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.rate_model import MULTIPLIER_PER_STEP
from csilink.codecs.coding.search import Prediction, Round, appraise, rounds
from csilink.codecs.universal.stream import state
from csilink.codecs.universal.stream.headers import LEADING, STEP_REACH
from csilink.codecs.universal.stream.phases import steer
from csilink.codecs.universal.stream.state import STEPS, VALUE_BITS
from csilink.codecs.universal.stream.temporal_prior import TemporalPrior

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
# The share that a prediction explains is taken of no less than this SGCS.
_POOR_SGCS = 0.5
# The first and the last. NumPy clips to its own integers in half the time.
STEP_INDICES = np.int64(0), np.int64(len(STEPS) - 1)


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
    values = (expected * 2.0**-VALUE_BITS).astype(np.float32).view(np.complex64)[..., 0]
    grids = coder.delays.to_grids(values)
    multipliers, explained = appraise(coder.delays, truths, grids, prior, length)
    turns = steer(coder.delays, coder.prior, truths, grids, multipliers, reference.states, expected)
    last = state.of_ues(reference.states)["step_index"].astype(np.int64)
    count = int(ROUNDS[effort][0]["candidates"])

    def searched(ues: np.ndarray | slice, finest: np.ndarray) -> list[np.ndarray]:
        """The best of so many steps from the `finest` up, as near as the header can take them."""
        before, indices = last[ues, None], finest[:, None] + np.arange(count)
        indices = indices.clip(before - STEP_REACH, before + STEP_REACH).clip(*STEP_INDICES)
        fields = np.zeros((*indices.shape, LEADING + 1), np.int64)
        fields[..., 0] = reference.ages[ues, None]
        fields[..., LEADING] = indices - before + STEP_REACH
        steps = STEPS[indices] * 2.0**-VALUE_BITS
        past = Prediction(grids[ues], steps, local_start[ues], prior[ues], turns[ues])
        candidates = truths[ues, None].repeat(count, axis=1)
        found = coder.search(candidates, fields, length, ROUNDS[effort], past)
        best = np.arange(len(finest)), found[1].argmax(axis=1)
        return [each[best] for each in found]

    suited = np.log2(multipliers / MULTIPLIER_PER_STEP * (2.0**VALUE_BITS / STEPS[0]) ** 2)
    finest = np.floor(suited + 1 - count / 2).astype(np.int64)
    bits, scores, missed = searched(slice(None), finest)
    # A large error that the context model does not expect fits only in coarser steps than those
    # that go with λ. Left out, it would grow, and be left out of every later report too.
    while missed.any() and (again := missed & (finest + count <= last + STEP_REACH)).any():
        ues = np.flatnonzero(again)
        finest[ues] = np.maximum(finest, last - STEP_REACH)[ues] + count
        coarser, reached, missed[ues] = searched(ues, finest[ues])
        better = reached > scores[ues]
        bits[ues[better]], scores[ues[better]] = coarser[better], reached[better]
    live = np.square(truths).reshape(len(truths), -1).sum(axis=1)
    # A step that lags far behind can mend nothing, and then any prediction would look good.
    surprised = missed | (suited > last + _SURPRISING_CHANGE)
    share = explained / np.maximum(scores, _POOR_SGCS * live)
    return bits, scores / live, np.where(surprised, 0, share)
