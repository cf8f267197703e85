"""How much of each stage's time goes to the network, and not to preparing its samples."""

import time

import numpy as np
import torch

from benchmarks.timing import show
from csilink.registry import load_model
from csilink_data import sets
from csilink_train.config import Config
from csilink_train.export import restore
from csilink_train.loop import make_optimisers, take_step
from csilink_train.mixture import Mixture
from csilink_train.recipes.paper import PaperStage
from csilink_train.recipes.universal.coder import UniversalCoderStage
from csilink_train.run import load_samples


def run() -> None:
    torch.set_num_threads(1)
    paper, universal, model = Config.load("paper"), Config.load("universal"), load_model()
    cities = Mixture(None, sets.stored("cities"), universal.data, universal.seed)
    coder = UniversalCoderStage(universal.recipe, cities, model.tables["turns"], universal.data)
    coder.context.restore(model.tables)
    restore(coder.post_filter, model.contents["polisher.onnx"])
    rows = []
    for stage, schedule, data in (
        (PaperStage(paper.recipe, load_samples(paper), None), paper.recipe.schedule, paper.data),
        (coder, universal.recipe.coder, universal.data),
    ):
        optimisers = make_optimisers(stage.network, schedule.muon)
        with torch.no_grad():
            stage.validate()
        started = time.perf_counter()
        arrays = [torch.from_numpy(array) for array in stage.draw(np.random.default_rng(0))]
        drawn, count = time.perf_counter(), schedule.passes * len(arrays[0])
        for picks in (torch.randperm(count) % len(arrays[0])).split(schedule.batch):
            take_step(stage, optimisers, [array[picks] for array in arrays], 0.5, 1e-4)
        ended, links = time.perf_counter(), schedule.passes * data.links_per_round
        rows.append({
            "stage": stage.name,
            "bare steps": f"{links / (ended - drawn):.0f}",
            "with preparation": f"{links / (ended - started):.0f}",
            "ratio": f"{(ended - drawn) / (ended - started):.2f}x",
        })  # fmt: skip
    show("Training links a second", rows)
