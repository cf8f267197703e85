"""How much of each stage's time goes to the network, and not to preparing its samples."""

import time

import numpy as np
import torch

from benchmarks.timing import show
from csilink.codecs.aligned.basis import Basis
from csilink.registry import load_codec
from csilink_train.config import Config
from csilink_train.loop import make_optimisers, take_step
from csilink_train.recipes.aligned.autoencoder import AutoencoderStage
from csilink_train.recipes.aligned.coder import AlignedCoderStage
from csilink_train.recipes.paper import PaperStage
from csilink_train.run import load_samples


def run() -> None:
    torch.set_num_threads(1)
    paper, urban = Config.load("paper"), Config.load("urban-8x4")
    codec, samples = load_codec("urban-8x4"), load_samples(urban)
    basis = codec.tables_as(Basis)
    coder = AlignedCoderStage(urban.recipe, samples, basis)
    coder.context.restore(codec.tables)
    rows = []
    for stage, schedule in (
        (PaperStage(paper.recipe, load_samples(paper), None), paper.recipe.schedule),
        (AutoencoderStage(urban.recipe, samples, basis), urban.recipe.autoencoder.schedule),
        (coder, urban.recipe.coder.schedule),
    ):
        optimisers = make_optimisers(stage.network, schedule.muon)
        with torch.no_grad():
            stage.validate()
        started = time.perf_counter()
        arrays = [torch.from_numpy(array) for array in stage.draw(np.random.default_rng(0))]
        drawn, count = time.perf_counter(), schedule.passes * len(arrays[0])
        for picks in (torch.randperm(count) % len(arrays[0])).split(schedule.batch):
            take_step(stage, optimisers, [array[picks] for array in arrays], 0.5, 1e-4)
        ended = time.perf_counter()
        rows.append({
            "stage": stage.name,
            "bare steps": f"{count / (ended - drawn):.0f}",
            "with preparation": f"{count / (ended - started):.0f}",
            "ratio": f"{(ended - drawn) / (ended - started):.2f}x",
        })  # fmt: skip
    show("Training samples a second", rows)
