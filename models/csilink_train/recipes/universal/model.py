"""Run the stages, and put their results together as a model."""

import torch

from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import pack_tables
from csilink.codecs.universal.model import FORMER_FILE, STREAM_FILE, UniversalModel
from csilink_train.config import Config, StreamsRecipe, UniversalRecipe
from csilink_train.export import export, restore
from csilink_train.loop import Trainer
from csilink_train.mixture import Mixture
from csilink_train.recipes.trained import Trained, manifest
from csilink_train.recipes.universal.basis import UniversalBasisStage
from csilink_train.recipes.universal.coder import UniversalCoderStage
from csilink_train.recipes.universal.stream import StreamStage
from csilink_train.sources import Source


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
        sparsity = UniversalBasisStage(recipe, source, config.data)
        trainer.fit(sparsity, recipe.basis, share=0.1)
        turns = sparsity.result()

    torch.manual_seed(config.seed)
    coder = UniversalCoderStage(recipe, source, turns, config.data)
    if start:
        coder.context.restore(start.tables)
        restore(coder.post_filter, start.contents["polisher.onnx"])
    trainer.fit(
        coder, recipe.coder, share=0.8 if recipe.streams and isinstance(source, Mixture) else 1
    )
    contents = {
        "polisher.onnx": export(coder.post_filter, coder.example()),
        "tables.npz": pack_tables(coder.tables()),
    }
    if recipe.streams and isinstance(source, Mixture):
        torch.manual_seed(config.seed)
        tables, post_filter = coder.tables(), coder.run_post_filter
        streams = StreamStage(recipe.streams, source, tables, post_filter, config.data)
        trainer.fit(streams, recipe.streams.schedule)
        contents[STREAM_FILE] = pack_tables(streams.network.rounded())
    elif start and STREAM_FILE in start.contents:
        # A user's file has no time axis, and the streams' networks serve any geometry as they are.
        contents[STREAM_FILE] = start.contents[STREAM_FILE]
    return manifest(config, {}).model_copy(update={"unpaired": [STREAM_FILE]}), contents


def train_streams(
    config: Config, recipe: StreamsRecipe, source: Mixture, trainer: Trainer, start: UniversalModel
) -> Trained:
    """The model keeps its pairing ID, and so also the tables that its former streams need."""
    assert start.streams
    streams = StreamStage(recipe, source, start.tables, start.post_filter, config.data)
    streams.network.restore(start.streams.tables)
    trainer.fit(streams, recipe.schedule)
    files = {
        STREAM_FILE: pack_tables(streams.network.rounded()),
        FORMER_FILE: start.contents[start.former_file],
    }
    changes = {"name": config.name, "unpaired": sorted({*start.manifest.unpaired, *files})}
    return start.manifest.model_copy(update=changes), {**start.contents, **files}
