"""Train the streams' networks in closed loop, on the reports that they themselves lead to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, embedding

from csilink.codecs.base import Past
from csilink.codecs.coding.delays import Delays, transform
from csilink.codecs.coding.gradient import gradient_step, score
from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.single import PostFilter, SingleCoder
from csilink.codecs.universal.stream import features, state
from csilink.codecs.universal.stream.coder import StreamCoder
from csilink.codecs.universal.stream.features import Scan, describe, new_description
from csilink.codecs.universal.stream.headers import FRESH, LEADING
from csilink.codecs.universal.stream.temporal_prior import LIKELIHOOD
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES
from csilink_train.config import DataSection, StreamSection
from csilink_train.loop import Stage, on_device
from csilink_train.mixture import Mixture
from csilink_train.nets.temporal_prior import StreamContext
from csilink_train.recipes.universal.coder import draw_budget, relative_size
from csilink_train.samples import draw_rank
from csilink_train.sources import Setting

_RANK_SHARES = (0.72, 0.2, 0.03, 0.05)
# The wavelengths that a UE moves in a step: from standing to far past any use of the last report.
_SLOWEST, _FASTEST = 0.012, 1.5
# The shares of steps that come after a gap, and that change the budget.
_GAPS, _NEW_BUDGETS = 0.04, 0.05
# A stream's budgets against those of single reports.
_BUDGET_SHARE = 0.6
# A coefficient's error costs about log(1 + _KNEE · error / step²) nats.
_KNEE, _GUESS_WEIGHT = 1.0, 0.2


class Episode(NamedTuple):
    """Some UEs of one geometry and rank over time."""

    setting: Setting
    vectors: np.ndarray  # (step, ue, layer, subband, tx)
    ages: np.ndarray  # (step, ue)


class Predicted(NamedTuple):
    """Predicted reports, the states that they were coded against, and what they aimed at."""

    states: np.ndarray
    ages: np.ndarray
    bits: np.ndarray
    changes: np.ndarray
    steps: np.ndarray
    symbols: np.ndarray
    targets: np.ndarray  # complex (report, layer, position)


class StreamStage(Stage):
    """A sample is a group of predicted reports of one episode."""

    name = "stream"
    network: StreamContext

    def __init__(
        self,
        sizes: StreamSection,
        mixture: Mixture,
        tables: Mapping[str, np.ndarray],
        post_filter: PostFilter,
        data: DataSection,
    ) -> None:
        self._sizes, self._mixture, self._data = sizes, mixture, data
        self._tables, self._post_filter = tables, post_filter
        self.network = StreamContext(sizes.state, sizes.hidden)
        self._held_out = list(self._episodes(data.validation_links, np.random.default_rng(0), True))

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        self._groups: list[tuple[Binding, Scan, Predicted]] = []
        for episode in self._episodes(self._data.links_per_round, rng, False):
            bound, coder = self._bind(episode.setting)
            reports = list(self._play(bound, coder, episode, rng, []))
            if reports:
                whole = Predicted(*map(np.concatenate, zip(*reports, strict=True)))
                for picks in np.array_split(rng.permutation(len(whole.ages)), self._sizes.groups):
                    group = Predicted(*(array[picks] for array in whole))
                    self._groups += [(bound, coder.scan, group)] if len(picks) else []
        return [np.arange(len(self._groups))]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        return torch.stack([self._loss(*self._groups[index]) for index in batch[0]]).mean()

    def validate(self) -> float:
        """In steady state: over the last two thirds of each episode."""
        rng, scores = np.random.default_rng(0), list[float]()
        for episode in self._held_out:
            list(self._play(*self._bind(episode.setting), episode, rng, scores))
        return float(np.mean(scores))

    def _loss(self, bound: Binding, scan: Scan, group: Predicted) -> Tensor:
        """The nats of the reports, and about those that the prediction's errors will take."""
        net, rank = self.network, group.targets.shape[1]
        known = state.of_positions(group.states[:, :rank])["rms"] > 0
        inputs, terms = _describe_all(scan, group.states, group.ages, group.bits // rank, known)
        outputs = net.foresight(on_device(inputs))
        symbols, changes = (
            on_device(group.symbols[..., None].view(np.int8)),
            on_device(group.changes),
        )
        embedded, cells = embedding(changes, net.change_embed), net.cells(bound.features)
        nats = net.body_nats(bound, cells, symbols, embedded, outputs[..., :LANES])
        guessing = binary_cross_entropy_with_logits(
            outputs[..., LIKELIHOOD], (symbols[..., 0] > 0).float(), reduction="none"
        )
        nats = nats + net.change_nats(changes) + _GUESS_WEIGHT * guessing.sum(dim=(1, 2))

        where = np.flatnonzero(known)
        report = where // group.targets[0].size
        moved = (group.targets - state.last_values(group.states[:, :rank])).ravel()[where]
        weights = embedding(on_device(where), outputs.flatten(0, 2))[:, LANES:LIKELIHOOD, None]
        errors = on_device(moved[:, None].view(np.float32)) - (weights * on_device(terms)).sum(1)
        ratios = errors.square().sum(1) / on_device(group.steps[report]) ** 2
        nats = nats.index_add(0, on_device(report), torch.log1p(_KNEE * ratios))
        return (nats / on_device(group.bits) ** 0.75).mean()

    def _episodes(
        self, reports: int, rng: np.random.Generator, held_out: bool
    ) -> Iterator[Episode]:
        while reports > 0:
            setting = self._mixture.setting(rng)
            rank = draw_rank(_RANK_SHARES, setting.panel, rng)
            size = rank * relative_size(setting)
            shape = max(2, round(self._sizes.ues / size**0.7)), self._sizes.steps
            ages = np.where(rng.random(shape) < _GAPS, rng.integers(2, 7, shape), 1)
            speeds = _SLOWEST * (_FASTEST / _SLOWEST) ** rng.random((shape[0], 1))
            vectors = self._mixture.moving(setting, rank, speeds * ages.cumsum(1), rng, held_out)
            reports -= ages.size
            yield Episode(setting, np.ascontiguousarray(vectors.swapaxes(0, 1)), ages.T.copy())

    def _bind(self, setting: Setting) -> tuple[Binding, StreamCoder]:
        bound = Binding(self._tables, *setting)
        return bound, StreamCoder(SingleCoder(bound, self._post_filter), self.network.rounded())

    def _play(
        self,
        bound: Binding,
        coder: StreamCoder,
        episode: Episode,
        rng: np.random.Generator,
        scores: list[float],
    ) -> Iterator[Predicted]:
        """Code an episode step by step, and add the SGCS of its later reports to `scores`."""
        rank, length = episode.vectors.shape[2], 0
        for step, (vectors, ages) in enumerate(zip(episode.vectors, episode.ages, strict=True)):
            first = not step
            if first or rng.random() < _NEW_BUDGETS:
                length = bound.pose.bits + draw_budget(bound.grid.cells, rank, rng, _BUDGET_SHARE)
            if first:
                past = Past(state.blank(len(vectors), rank, bound.grid.cells), ages, restart=True)
                states = np.asarray(coder.write(vectors, length, 0, past, decode=False).states)
                continue
            reference = coder.reference(states, ages, rank, length)
            states = np.empty_like(states)
            bits = coder.write_bits(vectors, length, 0, reference)
            for ues, mode, parsed, after in coder.follow(bits, coder.ages(bits), reference):
                states[ues], grids = after, bound.coder.delays.to_grids(state.last_values(after))
                truths = bound.pose.apply(vectors[ues], state.poses(after))
                targets, found = _targets(bound.coder.delays, truths, grids)
                if step >= len(episode.ages) // 3:
                    scores.extend(found / (rank * bound.grid.subbands))
                if mode != FRESH:
                    yield Predicted(
                        reference.states[ues],
                        ages[ues],
                        np.full(len(ues), length),
                        parsed.header[:, LEADING],
                        state.steps(after),
                        parsed.symbols,
                        targets,
                    )


@kernel
def _targets(
    delays: Delays, truths: np.ndarray, grids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients that each decoded grid should rather have had, and its Σ SGCS."""
    targets = np.empty((*grids.shape[:2], len(delays.beams)), np.complex64)
    scores, taps = np.empty(len(grids)), np.empty_like(grids[0])
    for report in range(len(grids)):
        scores[report] = score(truths[report], grids[report], taps)
        gradient_step(truths[report], grids[report], taps)
        transform(delays.analysis, grids[report], 0.0, taps)
        for layer, position in np.ndindex(targets.shape[1:]):
            beam, tap = delays.beams[position], delays.taps[position]
            targets[report, layer, position] = complex(
                taps[layer, beam, 0, tap], taps[layer, beam, 1, tap]
            )
    return targets, scores


@kernel
def _describe_all(
    scan: Scan, states: np.ndarray, ages: np.ndarray, layer_bits: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs (report, layer, position, feature), and the terms where a past is `known`."""
    seen, shape = new_description(scan), known.shape
    inputs, count = np.zeros((*shape, features.FEATURES), np.float32), 0
    terms = np.empty((known.sum(), features.TERMS, 2), np.float32)
    for report, layer in np.ndindex(shape[:2]):
        describe(scan, states[report], layer, ages[report], layer_bits[report], seen)
        for position in range(shape[2]):
            row, has_past = (inputs[report, layer, position], known[report, layer, position])
            for index in range(features.OF_LAYER):
                row[index] = seen.layer[index] * 2.0**-features.FEATURE_BITS
            for index in range(features.OF_POSITION + features.OF_PAST * has_past):
                row[features.OF_LAYER + index] = (
                    seen.positions[position, index] * 2.0**-features.FEATURE_BITS
                )
            if has_past:
                for term, part in np.ndindex(terms.shape[1:]):
                    terms[count, term, part] = (
                        seen.terms[position, term, part] * 2.0**-state.VALUE_BITS
                    )
                count += 1
    return inputs, terms
