"""The universal model's streams, on one geometry."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from csilink.bits import from_text, to_text
from csilink.codecs.coding.candidates import MULTIPLIER_PER_STEP
from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.effort import rounds
from csilink.codecs.coding.reader import Reading, read_headers
from csilink.codecs.coding.search import Prediction, appraise
from csilink.codecs.memory import Memory
from csilink.codecs.universal.generator import generate
from csilink.codecs.universal.single import Single
from csilink.codecs.universal.stream import headers, state
from csilink.codecs.universal.stream.features import Places
from csilink.codecs.universal.stream.foresight import Foresight, Weights, foresee
from csilink.codecs.universal.stream.headers import (
    CALM,
    FRESH,
    LEADING,
    MOST_RESTLESS,
    STATELESS,
    STEP_REACH,
    UNSURE,
)  # fmt: skip
from csilink.codecs.universal.stream.state import POSE, RESTLESS, STEP, STEPS, VALUE_BITS
from csilink.kernels.lanes import LANES, padded
from csilink.metrics import layer_sgcs, mean_present

# By effort. The entrants are the steps around the one that suits the budget.
ROUNDS = (
    rounds((2, 1, 1, 2, 0), (1, 0, 1, 4, 0)),
    rounds((3, 2, 2, 4, 0), (1, 1, 2, 8, 3)),
    rounds((3, 2, 2, 8, 3), (2, 2, 2, 16, 16)),
)
# A fresh report is tried too where the prediction alone reaches less than this share of the SGCS,
# and is sent if it leads by this much: what is forgotten would have served later steps.
_TRUSTED_SHARE, _FRESH_LEAD = 0.8, 0.004
# Under this share, or with a step so many half octaves up, the UE is taken to be somewhere else.
_JUMPED_SHARE, _SURPRISING_CHANGE = 0.5, 4
# The share is taken of no less than this.
_POOR_SGCS = 0.5
# The polisher knows whole reports, and is about half right on the errors of a prediction.
_POLISHED_SHARE = 0.5


class Step(NamedTuple):
    """Some UEs' states, and what both ends make of them before a report."""

    states: np.ndarray
    ages: np.ndarray
    foresight: Foresight

    def of(self, ues: np.ndarray) -> "Step":
        if len(ues) == len(self.ages):
            return self
        return Step(self.states[ues], self.ages[ues], Foresight(*(a[ues] for a in self.foresight)))

    def restless(self, ages: np.ndarray) -> np.ndarray:
        """Which weights each UE's mode has, in a report that names these ages."""
        return np.where(ages, self.states[:, 0, -1, RESTLESS], STATELESS)


class UniversalMemory(Memory):
    max_age = headers.MAX_AGE

    def __init__(self, single: Single, tables: Mapping[str, np.ndarray], pairing_id: str) -> None:
        self.pairing_id, self._single, self._bound = pairing_id, single, single.binding
        self._weights, self.places = Weights.of(tables), Places.of(self._bound)
        header = headers.running_sums([tables["change_weights"]]), tables["change_embed"][None]
        self.context = generate(tables, self._bound.grid, self._bound.order, header)
        # By restlessness: the coders of predicted reports, and the writers of fresh ones.
        self._coders, self._fresh, usual = [], [], self._bound.coder
        for restless in range(STATELESS + 1):
            self._coders.append(Coder(headers.behind_leading(self.context, restless), usual.delays))
            coder = Coder(headers.behind_leading(usual.context, restless), usual.delays)
            leading = int(restless != STATELESS), FRESH
            self._fresh.append(Single(self._bound, single.polisher, coder, leading))

    def blank(self, ues: int, layers: int) -> np.ndarray:
        return np.zeros((ues, layers, self._bound.grid.cells + 1, state.FIELDS), np.int16)

    def restart(
        self, vectors: np.ndarray, bits: int, effort: int, layers: int
    ) -> tuple[list[str], np.ndarray]:
        written = self._single.best(vectors, bits, effort)
        return to_text(written), self._begun(self._single.read(written, vectors.shape[1]), layers)

    def read_restart(
        self, reports: Sequence[str], rank: int, layers: int
    ) -> tuple[np.ndarray, np.ndarray]:
        reading = self._single.read(from_text(reports), rank)
        return self._single.columns(reading), self._begun(reading, layers)

    def ages(self, reports: Sequence[str]) -> np.ndarray:
        return self._ages(from_text(reports))

    def write(
        self, vectors: np.ndarray, bits: int, effort: int, states: np.ndarray, ages: np.ndarray
    ) -> tuple[list[str], np.ndarray]:
        step = self.foresee(states, ages, vectors.shape[1], bits)
        written, after = self.write_bits(vectors, bits, effort, step), np.empty_like(states)
        for ues, _, _, own in self.follow(written, step):
            after[ues] = own
        return to_text(written), after

    def read(
        self, reports: Sequence[str], rank: int, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        bits, grid = from_text(reports), self._bound.grid
        step = self.foresee(states, self._ages(bits), rank, bits.shape[1])
        columns = np.empty((len(bits), rank, grid.subbands, grid.ports), np.complex64)
        after = np.empty_like(states)
        for ues, mode, reading, own in self.follow(bits, step):
            after[ues] = own
            if mode == FRESH:
                columns[ues] = self._single.columns(reading)
            else:
                guessed = self._single.polish(reading.values) - reading.values
                guessed *= _POLISHED_SHARE * state.steps(own)[:, None, None]
                values = state.last_values(own[:, :rank]) + guessed
                columns[ues] = self._bound.columns(values, poses(own))
        return columns, after

    def foresee(self, states: np.ndarray, ages: np.ndarray, rank: int, bits: int) -> Step:
        grid, ues = self._bound.grid, len(states)
        out = Foresight(
            np.zeros((ues, rank, grid.cells, 2), np.int64),
            np.empty((ues, rank, grid.cells, LANES), np.int16),
            np.ones((ues, rank, grid.ports, padded(grid.subbands)), np.float32),
        )
        states, ages = np.ascontiguousarray(states), np.ascontiguousarray(ages, np.int64)
        foresee(
            self._weights, self.places, self.context.local_start, states, ages, bits // rank, out
        )
        return Step(states, ages, out)

    def write_bits(self, vectors: np.ndarray, length: int, effort: int, step: Step) -> np.ndarray:
        """Each UE's predicted report, or its fresh one if that is better."""
        bits, scores = np.zeros((len(vectors), length), np.uint8), np.full(len(vectors), -1.0)
        foreseen = np.zeros(len(vectors))
        for restless, ues in _groups(step.restless(step.ages)):
            if restless != STATELESS:
                found = self._predicted(restless, vectors[ues], length, effort, step.of(ues))
                bits[ues], scores[ues], foreseen[ues] = found
        if not (foreseen >= _TRUSTED_SHARE).all():
            self._try_fresh(vectors, effort, step, foreseen, scores, bits)
        return bits

    def follow(
        self, bits: np.ndarray, step: Step
    ) -> Iterator[tuple[np.ndarray, int, Reading, np.ndarray]]:
        """Read the reports, kind by kind: which UEs, their mode, what was read, and their states.

        The UE too learns its new state by reading its own bits, so the two ends cannot part.
        """
        rank, layers = step.foresight.expected.shape[1], step.states.shape[1]
        for restless, alike in _groups(step.restless(self._ages(bits))):
            weights = self._coders[restless].context.header_weights[:LEADING]
            for mode, chosen in _groups(read_headers(weights, bits[alike])[:, 1]):
                ues = alike[chosen]
                if mode == FRESH:
                    reading = self._fresh[restless].read(bits[ues], rank)
                    after = self._begun(reading, layers)
                    if restless != STATELESS:
                        after[:, 0, -1, RESTLESS] = MOST_RESTLESS
                else:
                    own, coder = step.of(ues), self._coders[restless]
                    reading = coder.read(bits[ues], rank, own.foresight.local_start)
                    after = own.states.copy()
                    index = after[:, 0, -1, STEP] + reading.header[:, LEADING] - STEP_REACH
                    after[:, 0, -1, STEP] = index.clip(0, len(STEPS) - 1)
                    after[:, 0, -1, RESTLESS] = max(restless - 1, CALM)
                    state.advance(after, own.foresight.expected, reading.values)
                yield ues, mode, reading, after

    def _ages(self, bits: np.ndarray) -> np.ndarray:
        return read_headers(self._coders[CALM].context.header_weights[:1], bits)[:, 0]

    def _begun(self, reading: Reading, layers: int) -> np.ndarray:
        states = self.blank(len(reading.values), layers)
        state.begin(reading.values, reading.header, states)
        states[:, 0, -1, RESTLESS] = UNSURE
        return states

    def _try_fresh(
        self,
        vectors: np.ndarray,
        effort: int,
        step: Step,
        foreseen: np.ndarray,
        scores: np.ndarray,
        bits: np.ndarray,
    ) -> None:
        """Where little was `foreseen`, put a fresh report in `bits` if it beats their `scores`."""
        kinds = step.restless(step.ages == 1)
        kinds[kinds == CALM] = STATELESS
        for restless, ues in _groups(kinds, foreseen < _TRUSTED_SHARE):
            single, efforts = self._fresh[restless], np.full(len(ues), effort)
            if restless == STATELESS:
                # A jump out of the blue is rare, and more search makes good its long header.
                efforts[foreseen[ues] < _JUMPED_SHARE] = max(effort, 1)
            for own_effort, chosen in _groups(efforts):
                some = ues[chosen]
                fresh = single.best(vectors[some], bits.shape[1], own_effort)
                sgcs = layer_sgcs(vectors[some], single.read_bits(fresh, vectors.shape[1]))
                better = mean_present(sgcs, axis=1) > scores[some] + _FRESH_LEAD
                bits[some[better]] = fresh[better]

    def _predicted(
        self, restless: int, vectors: np.ndarray, length: int, effort: int, step: Step
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best predicted reports, their SGCS, and the share of it that was foreseen."""
        (expected, local_start, prior), coder = step.foresight, self._coders[restless]
        values = (expected * 2.0**-VALUE_BITS).astype(np.float32).view(np.complex64)[..., 0]
        grids = coder.delays.to_grids(values)
        truths = self._bound.pose.apply(vectors, poses(step.states))
        multipliers, foreseen = appraise(coder.delays, truths, grids, prior, length)
        # The steps around the one that goes with λ, as near as the header can take them.
        count, last = int(ROUNDS[effort][0]["entrants"]), step.states[:, 0, -1, STEP, None]
        suited = np.log2(multipliers / MULTIPLIER_PER_STEP * (2.0**VALUE_BITS / STEPS[0]) ** 2)
        indices = np.floor(suited[:, None] + 1 - count / 2).astype(np.int64) + np.arange(count)
        indices = indices.clip(last - STEP_REACH, last + STEP_REACH).clip(0, len(STEPS) - 1)
        fields = np.zeros((*indices.shape, LEADING + 1), np.int64)
        fields[..., 0], fields[..., LEADING] = step.ages[:, None], indices - last + STEP_REACH
        past = Prediction(grids, STEPS[indices] * 2.0**-VALUE_BITS, local_start, prior)
        entrants = truths[:, None].repeat(count, axis=1)
        bits, scores = coder.search(entrants, fields, length, ROUNDS[effort], past)
        best = np.arange(len(bits)), scores.argmax(axis=1)
        live = np.square(truths).reshape(len(truths), -1).sum(axis=1)
        # A step that lags far behind can mend nothing, and then any prediction would look good.
        surprised = suited > last[:, 0] + _SURPRISING_CHANGE
        share = foreseen / np.maximum(scores[best], _POOR_SGCS * live)
        return bits[best], scores[best] / live, np.where(surprised, 0, share)


def poses(states: np.ndarray) -> np.ndarray:
    return states[:, 0, -1, POSE:STEP].astype(np.int64)


def _groups(kinds: np.ndarray, among: np.ndarray | bool = True) -> Iterator[tuple[int, np.ndarray]]:
    """Each kind that there is, and where."""
    for kind in set(kinds.tolist()):
        if len(where := np.flatnonzero((kinds == kind) & among)):
            yield kind, where
