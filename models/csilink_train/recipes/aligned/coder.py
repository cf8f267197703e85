"""Train the context model and the post-filter on the reports that the coder itself writes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from csilink.channel.eigen import MAX_RANK
from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.codec import MAX_BITS, QUICK
from csilink.codecs.aligned.coded import post_filter_input
from csilink.codecs.aligned.tables import stored_context
from csilink.codecs.coding.coder import LEAST_LAYER_BITS, Coder
from csilink.kernels.lanes import planar
from csilink.poses.beams import BeamPose
from csilink_train.config import AlignedRecipe
from csilink_train.loop import DEVICE, Stage, half_precision
from csilink_train.nets.basis import Synthesis
from csilink_train.nets.context import StoredContext
from csilink_train.nets.mlp import DensePostFilter
from csilink_train.nets.ops import as_real, orthogonalised_sgcs
from csilink_train.nets.rates import code_length
from csilink_train.samples import Draw, Samples, draw_rank

_RANK_SHARES = (0.6, 0.2, 0.08, 0.12)
# Reports that share a rank and a budget.
_GROUP = 32


class AlignedCoderStage(Stage):
    """Each round codes new channels with the model so far, then fits the model to those reports."""

    name = "coder"

    def __init__(self, recipe: AlignedRecipe, samples: Samples, basis: Basis) -> None:
        self._samples, self._basis, self._pose = samples, basis, BeamPose(samples.panel)
        self._count = min(recipe.coefficients, len(basis.rows))
        self._rank = min(MAX_RANK, samples.panel.ports)
        self.context = StoredContext(len(basis.rows), recipe.coder.state)
        self.post_filter = DensePostFilter(2 * self._count, recipe.coder.width, recipe.coder.blocks)
        self._synthesis = Synthesis(basis).to(DEVICE)
        self.network = nn.ModuleList([self.context, self.post_filter])
        self._held_out = samples.validation(self._rank)

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        return self._play(self._samples.draw(rng, self._rank), rng)

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        ranks, symbols, *rest = batch
        scores = self._scores(ranks, *rest)
        each = [code_length(self.context, symbols[ranks == r, :r]) for r in ranks.unique()]
        nats = torch.cat(each).sum() / ranks.sum()
        # The logarithm makes a gain count as much in a fine report as in a coarse one.
        return nats / 50 + torch.log(1.02 - scores).mean()

    def validate(self) -> float:
        arrays = self._play(Draw(self._held_out, self._held_out), np.random.default_rng(0))
        ranks, _, *rest = (torch.from_numpy(array).to(DEVICE) for array in arrays)
        return float(self._scores(ranks, *rest).mean())

    def example(self) -> Tensor:
        """Real inputs of the post-filter."""
        few = self._held_out[:_GROUP]
        return torch.from_numpy(self._play(Draw(few, few), np.random.default_rng(0))[3][:, 0])

    def _scores(self, ranks: Tensor, values: Tensor, features: Tensor, true: Tensor) -> Tensor:
        """The SGCS of every layer that was sent, after the post-filter and Gram-Schmidt."""
        scores = []
        for rank in ranks.unique():
            alike = np.s_[ranks == rank, :rank]
            with half_precision():
                corrections = self.post_filter(features[alike].flatten(0, 1))
            parts = as_real(values[alike]).flatten(0, 1)
            parts = parts + pad(corrections, (0, parts.shape[1] - corrections.shape[1]))
            beams = self._synthesis(parts).view_as(true[alike])
            scores.append(orthogonalised_sgcs(true[alike], beams).flatten())
        return torch.cat(scores)

    def _play(self, draw: Draw, rng: np.random.Generator) -> Sequence[np.ndarray]:
        """Code and read back each link, at a rank and a budget drawn at random."""
        coder = Coder(stored_context(self.context.rounded()), self._basis.delays())
        links, positions = len(draw.seen), len(self._basis.rows)
        ranks, true = np.zeros(links, np.int64), np.zeros_like(draw.true)
        symbols = np.zeros((links, self._rank, positions, 3), np.int8)
        values = np.zeros((links, self._rank, positions), np.complex64)
        features = np.zeros(
            (links, *post_filter_input(values[:1], self._count).shape[1:]), np.float32
        )
        for start in range(0, links, _GROUP):
            rank = draw_rank(_RANK_SHARES, self._samples.panel, rng)
            group = np.s_[start : start + _GROUP, :rank]
            poses = self._pose.choose(draw.seen[group])[:, 0]
            seen, true[group] = (
                self._basis.to_beams(self._pose.apply(v[group], poses)) for v in draw
            )
            grids, headers = planar(seen.mT)[:, None], np.zeros((len(seen), 1, 0), np.int64)
            bits = coder.search(
                grids, headers, _budget(rank, MAX_BITS - self._pose.bits, rng), QUICK.rounds
            )[0][:, 0]
            parsed = coder.read(bits, rank)
            values[group], symbols[group] = parsed.values, parsed.symbols[..., None].view(np.int8)
            features[group], ranks[group[0]] = post_filter_input(parsed.values, self._count), rank
        return [ranks, symbols, values, features, true]


def _budget(rank: int, most: int, rng: np.random.Generator) -> int:
    """Bits without the pose: most near 70 at rank 1, and some anywhere up to the limit."""
    least = LEAST_LAYER_BITS * rank
    if rng.random() < 0.04:
        return int(rng.integers(least, most + 1))
    return int(np.clip(rng.lognormal(np.log(72 * rank**0.5), 0.65), least, most))
