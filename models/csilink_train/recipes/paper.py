"""One of the paper's systems around an autoencoder of fixed length, trained on SGCS or MSE."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import pack_tables
from csilink.poses.shifts import dft, make_benchmark
from csilink.poses.systems import make_system
from csilink_train.config import Config, PaperRecipe
from csilink_train.export import export, restore
from csilink_train.loop import DEVICE, Stage, Trainer, half_precision
from csilink_train.nets.mlp import small_autoencoder
from csilink_train.nets.ops import as_complex, as_real, energy, sgcs, straight_through
from csilink_train.nets.transnet import transnet
from csilink_train.recipes.trained import Trained, manifest
from csilink_train.samples import Samples

_NETWORKS = {"transnet": transnet, "mlp": small_autoencoder}


def train(
    config: Config,
    recipe: PaperRecipe,
    samples: Samples,
    trainer: Trainer,
    start: LearnedModel | None,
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
    return manifest(config, recipe.model_dump(include={"system", "values", "value_bits"})), contents


class PaperStage(Stage):
    def __init__(self, recipe: PaperRecipe, samples: Samples, benchmark: np.ndarray | None) -> None:
        self.name, self._recipe, self._samples = recipe.network, recipe, samples
        vectors = samples.draw(np.random.default_rng(0)).true[:, 0]
        self.benchmark = make_benchmark(vectors) if benchmark is None else benchmark
        self._system = make_system(recipe.system, samples.panel, self.benchmark)
        typical = torch.from_numpy(np.abs(self._system.apply(vectors)[0]).mean(axis=0))
        self.encoder, self.decoder = _NETWORKS[recipe.network](
            typical.repeat_interleave(2, dim=1), recipe.values, recipe.hidden
        )
        self.network = nn.ModuleList([self.encoder, self.decoder])
        delays = dft(samples.subbands) if self._system.has_delays else np.eye(samples.subbands)
        self._to_subbands = torch.tensor(delays, dtype=torch.complex64, device=DEVICE)
        self.held_out = self._system.apply(samples.validation()[:, 0])[0]

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        return [self._system.apply(self._samples.draw(rng).seen[:, 0])[0]]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (matrices,) = batch
        decoded = self._through(matrices, progress >= self._recipe.unquantised_share)
        if self._recipe.loss == "mse":
            return energy(decoded - matrices).mean()
        return 1 - self._sgcs(matrices, decoded).mean()

    def validate(self) -> float:
        chunks = torch.split(torch.from_numpy(self.held_out).to(DEVICE), 64)
        return float(torch.cat([self._sgcs(c, self._through(c, True)) for c in chunks]).mean())

    def _through(self, matrices: Tensor, quantised: bool) -> Tensor:
        # The fused attention kernel is made for long sequences, and is slow on 13 tokens.
        with half_precision(), sdpa_kernel(SDPBackend.MATH):
            latent = self.encoder(as_real(matrices))
            if quantised:
                latent = straight_through(latent, self._recipe.value_bits)
            return as_complex(self.decoder(latent))

    def _sgcs(self, matrices: Tensor, decoded: Tensor) -> Tensor:
        return sgcs(self._to_subbands @ matrices, self._to_subbands @ decoded)
