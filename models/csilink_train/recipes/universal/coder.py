"""Train the generator and the post-filter on the reports that the coder itself writes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from csilink.codecs.coding.coder import LEAST_LAYER_BITS
from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.model import MAX_BITS
from csilink.codecs.universal.single import PostFilter, SingleCoder
from csilink.cores import in_order
from csilink.kernels.lanes import interleaved
from csilink_train.config import DataSection, UniversalRecipe
from csilink_train.loop import Stage, on_device
from csilink_train.nets.generator import PosedContext
from csilink_train.nets.mlp import PatchPostFilter
from csilink_train.nets.ops import as_complex, orthogonalised_sgcs
from csilink_train.samples import Draw, draw_rank
from csilink_train.sources import Setting, Source

_RANK_SHARES = (0.56, 0.24, 0.06, 0.14)
# A geometry is bound once for so many groups, and a group has so many budgets.
_GROUPS, _BUDGETS = 4, 4
_USUAL_CELLS = 32 * 13
# The scan order matters less than the probabilities, and shares their network.
_ORDER_WEIGHT = 0.1
# A geometry, and the channels of each of its groups.
Visit = tuple[Setting, Iterable[Draw]]


class Group(NamedTuple):
    """Reports of one geometry and rank, as the BS reads them, and what they stand for."""

    bound: Binding
    values: np.ndarray
    bits: Tensor
    header: Tensor
    symbols: Tensor
    true: Tensor  # (report, layer, beam, subband)


class UniversalCoderStage(Stage):
    """Each round codes new channels with the model so far, then fits the model to those reports.

    A sample is a `Group`.
    """

    name = "coder"

    def __init__(
        self, recipe: UniversalRecipe, source: Source, turns: np.ndarray, data: DataSection
    ) -> None:
        self._source, self._turns, self._links, self._data = source, turns, recipe.links, data
        self.context = PosedContext(recipe.state, recipe.hidden)
        self.post_filter = PatchPostFilter(recipe.width, recipe.layers)
        self.network = nn.ModuleList([self.context, self.post_filter])
        held_out = self._channels(data.validation_links, 1, np.random.default_rng(0), True)
        self._held_out = [(setting, list(draws)) for setting, draws in held_out]

    def tables(self) -> dict[str, np.ndarray]:
        return self.context.rounded() | {"turns": self._turns}

    def run_post_filter(self, inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.post_filter(torch.from_numpy(inputs).to(self.context.gain)).cpu().numpy()

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        channels = list(self._channels(self._data.links_per_round, _GROUPS, rng, False))
        self._groups = self._play(channels, rng)
        return [np.arange(len(self._groups))]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        losses = []
        for group in (self._groups[index] for index in batch[0]):
            nats, guessing = self.context(group.bound, group.header, group.symbols)
            nats = nats + _ORDER_WEIGHT * guessing
            # A bit counts for more in a short report, and a gain in SGCS for more in a fine one.
            losses.append(
                (nats / group.bits**0.75).mean() / 2 + torch.log(1.02 - self._scores(group)).mean()
            )
        return torch.stack(losses).mean()

    def validate(self) -> float:
        groups = self._play(self._held_out, np.random.default_rng(0))
        return float(np.mean([self._scores(group).mean().item() for group in groups]))

    def example(self) -> Tensor:
        """Real inputs of the post-filter."""
        (group,) = self._play(self._held_out[:1], np.random.default_rng(0))
        return torch.from_numpy(group.bound.patches.gather(group.values))

    def _channels(
        self, links: int, groups: int, rng: np.random.Generator, held_out: bool
    ) -> Iterator[Visit]:
        """Channels are made only as they are read, from a generator of the visit's own."""

        def draws(
            setting: Setting, sizes: list[tuple[int, int]], own: np.random.Generator
        ) -> Iterator[Draw]:
            return (self._source.draw(setting, count, rank, own, held_out) for count, rank in sizes)

        while links > 0:
            setting, sizes = self._source.setting(rng), []
            for _ in range(groups):
                rank, size = draw_rank(_RANK_SHARES, setting.panel, rng), relative_size(setting)
                count = _BUDGETS * max(1, round(self._links / _BUDGETS / (rank**0.7 * size**0.5)))
                sizes.append((count, rank))
                links -= count
            yield setting, draws(setting, sizes, *rng.spawn(1))

    def _play(self, visits: Sequence[Visit], rng: np.random.Generator) -> list[Group]:
        """On every core, with the results of one."""
        tables = self.tables()

        def groups(job: tuple[Visit, np.random.Generator]) -> list[Group]:
            (setting, draws), own = job
            bound = Binding(tables, *setting)
            return [_coded(bound, self.run_post_filter, draw, own) for draw in draws]

        jobs = zip(visits, rng.spawn(len(visits)), strict=True)
        return list(chain.from_iterable(in_order(groups, jobs, len(visits), thread_safe=True)))

    def _scores(self, group: Group) -> Tensor:
        """The SGCS of every sent layer, post-filtered as `patches.correct` does it."""
        bound, (reports, rank, positions) = group.bound, group.values.shape
        outputs = self.post_filter(on_device(bound.patches.gather(group.values)))
        layer, position = np.nonzero(values := group.values.reshape(-1, positions))
        sent, links = values[layer, position], bound.patches.neighbours[position]
        weights = (1 - 2 * (links & 1)) * (sent / np.sqrt(abs(sent)))[:, None]
        cells = layer[:, None] * (positions + 1) + np.append(bound.order, positions)[links >> 1]
        grid = np.zeros((len(values), positions + 1), np.complex64)
        grid[layer, bound.order[position]] = sent
        corrections = as_complex(outputs) * on_device(weights.astype(np.complex64))
        taps = (
            on_device(grid)
            .flatten()
            .index_add(0, on_device(cells).flatten(), corrections.flatten())
        )
        waves = on_device(bound.waves.astype(np.complex64))
        taps = taps.view(reports, rank, -1)[..., :positions].reshape(group.true.shape)
        beams = torch.cat([taps[:, :, :1] @ waves[0], taps[:, :, 1:] @ waves[1]], dim=2)
        return orthogonalised_sgcs(group.true.mT, beams.mT)


def _coded(bound: Binding, post_filter: PostFilter, draw: Draw, rng: np.random.Generator) -> Group:
    """Code and read back each link, at one of a few budgets drawn at random."""
    rank, single = draw.seen.shape[1], SingleCoder(bound, post_filter)
    budgets = [bound.pose.bits + draw_budget(bound.grid.cells, rank, rng) for _ in range(_BUDGETS)]
    parts = []
    for seen, length in zip(np.split(draw.seen, _BUDGETS), budgets, strict=True):
        parts.append(single.read(single.best(seen, length, effort=0), rank))
    header, values, symbols = map(np.concatenate, zip(*parts, strict=True))
    true = interleaved(bound.pose.apply(draw.true, header), bound.grid.subbands)
    bits = np.repeat(np.array(budgets, np.float32), len(header) // _BUDGETS)
    arrays = bits, header, symbols[..., None].view(np.int8), true
    return Group(bound, values, *map(on_device, arrays))


def relative_size(setting: Setting) -> float:
    """How many times as long as the usual geometry this one takes to train on, and at least 1."""
    return max(1, setting.panel.ports * setting.subbands / _USUAL_CELLS)


def draw_budget(cells: int, rank: int, rng: np.random.Generator, share: float = 1.0) -> int:
    """Bits without the pose: most near 64 at rank 1 on 32 ports, and a few far up."""
    least, most = LEAST_LAYER_BITS * rank, min(MAX_BITS - 16, (12 + 10 * cells) * rank)
    if rng.random() < 0.05:
        return int(least * (most / least) ** rng.uniform(0.5, 1))
    usual = share * 64 * rank**0.4 * (cells / _USUAL_CELLS) ** 0.22
    return int(np.clip(rng.lognormal(np.log(usual), 0.6), least, most))
