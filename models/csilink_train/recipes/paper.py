"""UniversalNet+: EigJO, standardisation and TransNet, trained for SGCS."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from csilink.codecs.learned import LearnedCodec
from csilink.manifest import pack_tables
from csilink.poses.shifts import ShiftPose, dft, make_benchmark, to_sparse
from csilink_train.config import Config, PaperRecipe
from csilink_train.export import export, restore
from csilink_train.loop import DEVICE, Stage, Trainer, half_precision
from csilink_train.nets.ops import as_complex, as_real, sgcs, straight_through
from csilink_train.nets.transnet import TransNetDecoder, TransNetEncoder
from csilink_train.recipes.trained import Trained, manifest
from csilink_train.samples import Samples


def train(
    config: Config,
    recipe: PaperRecipe,
    samples: Samples,
    trainer: Trainer,
    start: LearnedCodec | None,
) -> Trained:
    torch.manual_seed(config.seed)
    stage = PaperStage(recipe, samples, start.tables["benchmark"] if start else None)
    if start:
        restore(stage.encoder, start.contents["encoder.onnx"])
        restore(stage.decoder, start.contents["decoder.onnx"])
    trainer.fit(stage, recipe.schedule)
    example = as_real(torch.from_numpy(stage.held_out[:64]))
    contents = {
        "encoder.onnx": export(stage.encoder, example),
        "decoder.onnx": export(stage.decoder, stage.encoder(example).detach()),
        "tables.npz": pack_tables({"benchmark": stage.benchmark}),
    }
    return manifest(config, {"values": recipe.values, "value_bits": recipe.value_bits}), contents


class PaperStage(Stage):
    name = "transnet"

    def __init__(self, recipe: PaperRecipe, samples: Samples, benchmark: np.ndarray | None) -> None:
        self._recipe, self._samples = recipe, samples
        shape = samples.subbands, 2 * samples.panel.ports, recipe.values, recipe.feed_forward
        self.encoder, self.decoder = TransNetEncoder(*shape), TransNetDecoder(*shape)
        self.network = nn.ModuleList([self.encoder, self.decoder])
        vectors = samples.draw(np.random.default_rng(0)).true[:, 0]
        # The sample whose energy is most in one place is a line of sight.
        peaks = np.abs(to_sparse(vectors)).max(axis=(1, 2))
        self.benchmark = make_benchmark(vectors[peaks.argmax()]) if benchmark is None else benchmark
        self._pose = ShiftPose(self.benchmark)
        typical = np.abs(self._pose.apply(vectors)[0]).mean(axis=(0, 1))
        self.decoder.start_from(torch.from_numpy(typical.repeat(2) / typical.max()))
        self._to_subbands = torch.from_numpy(dft(samples.subbands)).to(DEVICE)
        self.held_out = self._pose.apply(samples.validation()[:, 0])[0]

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        return [self._pose.apply(self._samples.draw(rng).true[:, 0])[0]]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        # The fused attention kernel is made for long sequences, and is slow on 13 tokens.
        with half_precision(), sdpa_kernel(SDPBackend.MATH):
            latent = self.encoder(as_real(batch[0]))
            if progress >= self._recipe.unquantised_share:
                latent = straight_through(latent, self._recipe.value_bits)
            decoded = self.decoder(latent)
        # Shifts and the angular DFT are unitary in each subband, so SGCS needs neither undone.
        return (
            1 - sgcs(self._to_subbands @ batch[0], self._to_subbands @ as_complex(decoded)).mean()
        )

    def validate(self) -> float:
        chunks = torch.from_numpy(self.held_out).to(DEVICE).split(64)
        return 1 - sum(len(c) * float(self.loss([c], 1.0)) for c in chunks) / len(self.held_out)
