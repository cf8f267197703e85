"""The universal model's streams, on one geometry."""

from collections.abc import Iterator, Mapping

import numpy as np

from csilink.bits import Bits
from csilink.codecs.base import Coded, Past
from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.delays import Delays
from csilink.codecs.coding.reader import Parsed, read_headers
from csilink.codecs.universal.binding import columns
from csilink.codecs.universal.generator import generate
from csilink.codecs.universal.patches import correct
from csilink.codecs.universal.pose import Rotation
from csilink.codecs.universal.single import SingleCoder
from csilink.codecs.universal.stream import headers, state
from csilink.codecs.universal.stream.features import Scan
from csilink.codecs.universal.stream.headers import (
    FRESH,
    LEADING,
    STATELESS,
    STEADY,
    UNSTEADY,
    UNSURE,
)  # fmt: skip
from csilink.codecs.universal.stream.steps import Reference, predicted
from csilink.codecs.universal.stream.temporal_prior import TemporalPrior, Weights, predict
from csilink.groups import groups, merged, take
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, padded
from csilink.metrics import layer_sgcs, mean_present

# A fresh report is tried too where the prediction alone reaches less than this share of the SGCS,
# and is sent if it leads by this much: what is forgotten would have served later steps.
_TRUSTED_SHARE, _FRESH_LEAD = 0.8, 0.004
# Under this share over the rank, as weak layers are hard to predict, the UE is somewhere else.
_JUMPED_SHARE = 0.5
# The post-filter knows whole reports, and is about half right on the errors of a prediction.
_FILTERED_SHARE = 0.5


class StreamCoder:
    """Both ends' steps from one state to the next, as in `Codec.write` and `Codec.read`.

    A layer's `count` of reports stops at `settled`.
    """

    def __init__(
        self, single: SingleCoder, tables: Mapping[str, np.ndarray], settled: int = state.SETTLED
    ) -> None:
        self._single, self._bound, self._settled = single, single.binding, settled
        self._weights, self.scan = Weights.of(tables), Scan.of(self._bound)
        header = headers.running_sums([tables["change_weights"]]), tables["change_embed"][None]
        self.context = generate(tables, self._bound.grid, self._bound.order, header)
        # By the mode's context: the coders of predicted reports, and the writers of fresh ones.
        self._coders, self._fresh, usual = [], [], self._bound.coder
        for mode_context in range(STATELESS + 1):
            self._coders.append(
                Coder(headers.behind_leading(self.context, mode_context), usual.delays)
            )
            coder = Coder(headers.behind_leading(usual.context, mode_context), usual.delays)
            leading = int(mode_context != STATELESS), FRESH
            self._fresh.append(SingleCoder(self._bound, single.post_filter, coder, leading))
        self._leading = np.array([one.context.header_weights[:LEADING] for one in self._coders])

    def write(self, vectors: np.ndarray, bits: int, effort: int, past: Past, decode: bool) -> Coded:
        rank = vectors.shape[1]
        if past.restart:
            return self._restarted(self._single.best(vectors, bits, effort), rank, past, decode)
        reference = self.reference(past.states, past.ages, rank, bits)
        written = self.write_bits(vectors, bits, effort, reference)
        return self._followed(written, self.ages(written), reference, decode)

    def read(self, bits: np.ndarray, rank: int, past: Past) -> Coded:
        if past.restart:
            return self._restarted(bits, rank, past, True)
        ages = self.ages(bits)
        reference = self.reference(past.states, ages, rank, bits.shape[1])
        return self._followed(bits, ages, reference, True)

    def reference(self, states: np.ndarray, ages: np.ndarray, rank: int, bits: int) -> Reference:
        grid, ues = self._bound.grid, len(states)
        out = TemporalPrior(
            np.zeros((ues, rank, grid.cells, 2), np.int64),
            np.empty((ues, rank, grid.cells, LANES), np.int16),
            np.empty((ues, rank, grid.ports, padded(grid.subbands)), np.float32),
        )
        out.prior.fill(1)
        states, ages = np.ascontiguousarray(states), np.ascontiguousarray(ages, np.int64)
        predict(self._weights, self.scan, self.context.local_start, states, ages, bits // rank, out)
        return Reference(states, ages, out)

    def write_bits(
        self, vectors: np.ndarray, length: int, effort: int, reference: Reference
    ) -> np.ndarray:
        """Each UE's predicted report, or its fresh one if that is better."""
        kinds, parts = [], []
        for mode_context, ues in _groups(state.mode_contexts(reference.states, reference.ages)):
            kinds.append(ues)
            if mode_context == STATELESS:
                nothing = np.zeros(len(ues))
                parts.append((np.zeros((len(ues), length), np.uint8), nothing - 1, nothing))
            else:
                own = reference.of(ues)
                truths = self._bound.pose.apply(take(vectors, ues), state.poses(own.states))
                parts.append(predicted(self._coders[mode_context], truths, length, effort, own))
        bits, scores, explained = (merged(kinds, some) for some in zip(*parts, strict=True))
        if not all(share >= _TRUSTED_SHARE for share in explained.tolist()):
            self._try_fresh(vectors, effort, reference, explained, scores, bits)
        return bits

    def follow(
        self, bits: np.ndarray, ages: np.ndarray, reference: Reference
    ) -> Iterator[tuple[np.ndarray, int, Parsed, np.ndarray]]:
        """Read the reports, kind by kind: which UEs, their mode, what was read, and their states.

        `ages` are those that they name. The UE too learns its new state by reading its own bits,
        so the two ends cannot part.
        """
        rank, layers = reference.temporal_prior.expected.shape[1], reference.states.shape[1]
        for kind, ues in _groups(_kinds(self._leading, reference.states, ages, bits)):
            mode_context, mode = divmod(kind, 2)
            if mode == FRESH:
                parsed = self._fresh[mode_context].read(take(bits, ues), rank)
                after = self._begun(parsed, layers)
                if mode_context != STATELESS:
                    state.of_ues(after)["mode_context"] = UNSTEADY
            else:
                states, _, (expected, local_start, _) = reference.of(ues)
                parsed = self._coders[mode_context].read(take(bits, ues), rank, local_start)
                after = state.advance(states, expected, parsed.header, parsed.values, self._settled)
            yield ues, mode, parsed, after

    def ages(self, bits: np.ndarray) -> np.ndarray:
        return read_headers(self._leading[STEADY, :1], bits).ravel()

    def _restarted(self, bits: np.ndarray, rank: int, past: Past, decode: bool) -> Coded:
        parsed, ages = self._single.read(bits, rank), np.zeros(len(bits), np.int64)
        found = self._single.columns(parsed) if decode else None
        return Coded(Bits.filling(bits), found, self._begun(parsed, past.states.shape[1]), ages)

    def _followed(
        self, bits: np.ndarray, ages: np.ndarray, reference: Reference, decode: bool
    ) -> Coded:
        kinds, modes, read, states = zip(*self.follow(bits, ages, reference), strict=True)
        found = merged(kinds, list(map(self._columns, modes, read, states))) if decode else None
        return Coded(Bits.filling(bits), found, merged(kinds, states), ages)

    def _columns(self, mode: int, parsed: Parsed, states: np.ndarray) -> np.ndarray:
        if mode == FRESH:
            return self._single.columns(parsed)
        bound = self._bound
        outputs = self._single.post_filter(bound.patches.gather(parsed.values))
        geometry = bound.coder.delays, bound.pose.back, bound.patches.neighbours
        return _predicted_columns(*geometry, parsed.values, outputs, states)

    def _begun(self, parsed: Parsed, layers: int) -> np.ndarray:
        states = state.blank(len(parsed.values), layers, self._bound.grid.cells)
        state.begin(parsed.values, parsed.header, states)
        state.of_ues(states)["mode_context"] = UNSURE
        return states

    def _try_fresh(
        self,
        vectors: np.ndarray,
        effort: int,
        reference: Reference,
        explained: np.ndarray,
        scores: np.ndarray,
        bits: np.ndarray,
    ) -> None:
        """Where little was `explained`, put a fresh report in `bits` if it beats their `scores`."""
        kinds = state.mode_contexts(reference.states, (reference.ages == 1).astype(np.int64))
        kinds[kinds == STEADY] = STATELESS
        for mode_context, ues in _groups(kinds, explained < _TRUSTED_SHARE):
            single, efforts = self._fresh[mode_context], np.full(len(ues), effort)
            if mode_context == STATELESS:
                # A jump out of the blue is rare, and more search makes good its long header.
                efforts[explained[ues] < _JUMPED_SHARE / vectors.shape[1]] = max(effort, 1)
            for own_effort, chosen in _groups(efforts):
                some = ues[chosen]
                fresh = single.best(vectors[some], bits.shape[1], own_effort)
                sgcs = layer_sgcs(vectors[some], single.read_bits(fresh, vectors.shape[1]))
                better = mean_present(sgcs, axis=1) > scores[some] + _FRESH_LEAD
                bits[some[better]] = fresh[better]


@kernel
def _kinds(
    leading: np.ndarray, states: np.ndarray, ages: np.ndarray, bits: np.ndarray
) -> np.ndarray:
    """Twice each report's mode context, plus its mode. `leading` has each context's weights."""
    kinds = state.mode_contexts(states, ages)
    for ue, mode_context in enumerate(kinds):
        kinds[ue] = 2 * mode_context + read_headers(leading[mode_context], bits[ue : ue + 1])[0, 1]
    return kinds


@kernel
def _predicted_columns(
    delays: Delays,
    back: Rotation,
    neighbours: np.ndarray,
    errors: np.ndarray,
    outputs: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """Of the states that these errors led to, with the post-filter's `outputs` for them."""
    values = state.refined(states, errors, correct(neighbours, errors, outputs), _FILTERED_SHARE)
    return columns(delays, back, values, state.poses(states))


def _groups(kinds: np.ndarray, among: np.ndarray | None = None) -> list[tuple[int, np.ndarray]]:
    return [(kind, np.array(ues)) for kind, ues in groups(kinds.tolist(), among)]
