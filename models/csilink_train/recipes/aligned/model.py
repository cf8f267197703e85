"""Run the three stages, and put their results together as a model."""

from functools import cache

import numpy as np
import torch

from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.codec import AlignedCodec
from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import pack_tables
from csilink.metrics import layer_sgcs, mean_present
from csilink_train.config import AlignedRecipe, Config
from csilink_train.export import export, restore
from csilink_train.loop import Trainer
from csilink_train.recipes.aligned.autoencoder import AutoencoderStage
from csilink_train.recipes.aligned.basis import AlignedBasisStage
from csilink_train.recipes.aligned.coder import AlignedCoderStage
from csilink_train.recipes.trained import Trained, manifest
from csilink_train.samples import Samples

# The long form takes over once it leads by this much, so that more bits score more elsewhere too.
_CLEAR_LEAD = 0.006
_LATEST_CROSSOVER = 24


def train(
    config: Config,
    recipe: AlignedRecipe,
    samples: Samples,
    trainer: Trainer,
    start: LearnedModel | None,
) -> Trained:
    """Going on from `start` keeps its basis, on which all its other weights depend."""
    if start:
        basis = start.tables_as(Basis)
    else:
        sparsity = AlignedBasisStage(samples)
        trainer.fit(sparsity, recipe.basis, share=0.08)
        basis = sparsity.result()

    torch.manual_seed(config.seed)
    short = AutoencoderStage(recipe, samples, basis)
    if start:
        restore(short.encoder, start.contents["encoder.onnx"])
        restore(short.decoder, start.contents["decoder.onnx"])
    trainer.fit(short, recipe.autoencoder.schedule, share=0.25)

    torch.manual_seed(config.seed)
    long = AlignedCoderStage(recipe, samples, basis)
    if start:
        long.context.restore(start.tables)
        restore(long.post_filter, start.contents["polisher.onnx"])
    trainer.fit(long, recipe.coder.schedule)

    parts = torch.from_numpy(short.held_out[0][:64])
    contents = {
        "encoder.onnx": export(short.encoder, parts),
        "decoder.onnx": export(short.decoder, short.encoder(parts).detach()),
        "polisher.onnx": export(long.post_filter, long.example()),
        "tables.npz": pack_tables(basis._asdict() | long.context.rounded()),
    }
    lengths = sorted(set(recipe.autoencoder.lengths))
    parameters = {"coefficients": parts.shape[1] // 2, "latent_lengths": lengths, "coded_from": 0}
    draft = AlignedCodec(manifest(config, parameters), contents)
    parameters["coded_from"] = _crossover(draft, samples.validation())
    return manifest(config, parameters), contents


def _crossover(codec: AlignedCodec, vectors: np.ndarray) -> int:
    """The least budget at which the long form beats the short one, on held-out links."""

    @cache
    def score(bits: int, coded: bool) -> float:
        codec.coded_from = bits if coded else bits + 1
        columns = codec.decode(codec.encode(vectors, bits, effort=0), rank=1)
        return float(mean_present(layer_sgcs(vectors, columns)))

    longest = codec.short_lengths[-1]
    budgets = range(codec.short_lengths[0] + 1, longest + _LATEST_CROSSOVER)
    leads = (b for b in budgets if score(b, True) > score(min(b, longest), False) + _CLEAR_LEAD)
    return next(leads, budgets.stop)
