"""Train one autoencoder whose latent may be cut short at several lengths."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.latent import VALUE_BITS, leading_parts
from csilink.poses.beams import BeamPose
from csilink_train.config import AlignedRecipe
from csilink_train.loop import DEVICE, Stage, half_precision
from csilink_train.nets.basis import Synthesis
from csilink_train.nets.mlp import LatentDecoder, LatentEncoder
from csilink_train.nets.ops import sgcs, straight_through
from csilink_train.samples import Draw, Samples


class AutoencoderStage(Stage):
    name = "autoencoder"

    def __init__(self, recipe: AlignedRecipe, samples: Samples, basis: Basis) -> None:
        self._samples, self._basis, self._pose = samples, basis, BeamPose(samples.panel)
        self._count = min(recipe.coefficients, len(basis.rows))
        sizes = recipe.autoencoder
        self._lengths = np.array(sizes.lengths)
        vectors = samples.validation()
        self.held_out = self._arrays(Draw(vectors, vectors), np.random.default_rng(0))
        spread = torch.from_numpy(self.draw(np.random.default_rng(0))[0]).square().mean(dim=0)
        spread = spread.unflatten(0, (-1, 2)).mean(dim=1).sqrt().repeat_interleave(2) + 1e-3
        values = max(sizes.lengths)
        self.encoder = LatentEncoder(spread, sizes.width, sizes.encoder_blocks, values)
        self.decoder = LatentDecoder(spread, sizes.width, sizes.decoder_blocks, values)
        self._synthesis = Synthesis(basis).to(DEVICE)
        self.network = nn.ModuleList([self.encoder, self.decoder])

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        return self._arrays(self._samples.draw(rng), rng)

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        parts, true, lengths = batch
        with half_precision():
            latent = straight_through(self.encoder(parts), VALUE_BITS)
            sent = torch.arange(latent.shape[1], device=DEVICE) < lengths[:, None]
            decoded = self.decoder(latent * sent)
        return 1 - sgcs(true, self._synthesis(decoded)).mean()

    def validate(self) -> float:
        return 1 - float(self.loss([torch.from_numpy(a).to(DEVICE) for a in self.held_out], 1.0))

    def _arrays(self, draw: Draw, rng: np.random.Generator) -> Sequence[np.ndarray]:
        poses = self._pose.choose(draw.seen)[:, 0]
        seen, true = (self._basis.to_beams(self._pose.apply(v, poses)) for v in draw)
        parts = leading_parts(self._basis.delays(), seen, self._count)
        return [parts, true[:, 0], rng.choice(self._lengths, len(parts))]
