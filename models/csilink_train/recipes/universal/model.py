"""Run the stages, and put their results together as a model."""

import torch

from csilink.codecs.learned import LearnedModel
from csilink.formats.manifest import pack_tables
from csilink_train.config import Config, UniversalRecipe
from csilink_train.data.sources import Source
from csilink_train.export import export, restore
from csilink_train.loop import Trainer
from csilink_train.recipes.trained import Trained, manifest
from csilink_train.recipes.universal.basis import BasisStage
from csilink_train.recipes.universal.coder import CoderStage


def train(
    config: Config,
    recipe: UniversalRecipe,
    source: Source,
    trainer: Trainer,
    start: LearnedModel | None,
) -> Trained:
    """Going on from `start` keeps its basis, on which all its other weights depend."""
    if start:
        turns = start.tables["turns"]
    else:
        torch.manual_seed(config.seed)
        sparsity = BasisStage(recipe, source, config.data)
        trainer.fit(sparsity, recipe.basis, share=0.1)
        turns = sparsity.result()

    torch.manual_seed(config.seed)
    coder = CoderStage(recipe, source, turns, config.data)
    if start:
        coder.context.restore(start.tables)
        restore(coder.polisher, start.contents["polisher.onnx"])
    trainer.fit(coder, recipe.coder)
    contents = {
        "polisher.onnx": export(coder.polisher, coder.example()),
        "tables.npz": pack_tables(coder.tables()),
    }
    return manifest(config, {}), contents
