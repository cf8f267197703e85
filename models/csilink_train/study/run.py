"""Train and score every run of a plan, keeping each result as soon as it is known."""

import hashlib
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from csilink import Decoder, Encoder, sgcs
from csilink.channel.channels import Channels
from csilink.channel.metrics import mean_present
from csilink.errors import FileError
from csilink.formats.files import atomic_write
from csilink.formats.manifest import MANIFEST
from csilink_train.run import load_samples, train
from csilink_train.study.plan import Plan, Run

RESULTS = "results.json"
BASELINES = ("beam-8x4", "etype2-c1-8x4", "etype2-c2-8x4", "etype2-c3-8x4")


class Score(BaseModel):
    bits: float
    sgcs: float


class Outcome(Score):
    run: Run
    training_sites: int
    training_links: int


class Results(BaseModel):
    """`inputs` is a hash of the plan and the data, so that a resumed study cannot mix two."""

    format: Literal[1] = 1
    inputs: str
    baselines: dict[str, Score] = {}
    outcomes: list[Outcome] = []

    @classmethod
    def resume(cls, folder: Path, inputs: str) -> Self:
        if not (folder / RESULTS).exists():
            return cls(inputs=inputs)
        results = cls.model_validate_json((folder / RESULTS).read_bytes())
        if results.inputs != inputs:
            raise FileError(f"{folder} holds a study of another size or data. Choose another.")
        return results

    def save(self, folder: Path) -> None:
        with atomic_write(folder / RESULTS) as stream:
            stream.write(self.model_dump_json(indent=1).encode() + b"\n")


def run_study(plan: Plan, source: str, test: Channels, folder: Path) -> Results:
    """`source` names the training links as a config does. Models go under `folder`/models."""
    digest = hashlib.sha256(repr(plan).encode())
    digest.update(b"" if source == "cities" else Path(source).read_bytes())
    for chunk in test.chunks():
        digest.update(chunk.data)
    results = Results.resume(folder, digest.hexdigest()[:16])
    results.baselines = results.baselines or {name: _score(name, test, 2) for name in BASELINES}
    results.save(folder)
    runs = plan.runs()
    for number, run in enumerate(runs, 1):
        if any(outcome.run == run for outcome in results.outcomes):
            continue
        config, model = plan.config(run, source), folder / "models" / run.name
        samples = load_samples(config) if (model / MANIFEST).exists() else train(config, model)
        score, links = _score(model, test, 0), samples.training
        sizes = {"training_sites": len(np.unique(links.site)), "training_links": len(links)}
        results.outcomes.append(Outcome(run=run, **sizes, **score.model_dump()))
        results.save(folder)
        print(
            f"{number}/{len(runs)} {run.name}: SGCS {score.sgcs:.4f} at {score.bits:g} bits",
            flush=True,
        )
    return results


def _score(model: str | Path, test: Channels, effort: int) -> Score:
    reports = Encoder.load(model).encode(test, effort=effort)
    scores = sgcs(test, Decoder.load(model).decode(reports))
    bits = np.mean([len(report) for report in reports if report])
    return Score(bits=float(bits), sgcs=float(mean_present(scores)))
