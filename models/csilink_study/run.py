"""Train and score every run of a plan, keeping each result as soon as it is known."""

import hashlib
import io
import multiprocessing
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from csilink import Decoder, Encoder, sgcs
from csilink.channel.channels import Channels
from csilink.codecs.manifest import MANIFEST, Manifest
from csilink.cores import core_count
from csilink.errors import FileError, counted
from csilink.metrics import mean_present
from csilink_study.plan import Run, StudyPlan
from csilink_study.results import Results, RunScore, Score
from csilink_train.run import load_samples, train

RESULTS = "results.json"
BASELINES = ("beam-8x4", "etype2-c1-8x4", "etype2-c2-8x4", "etype2-c3-8x4")
# Each takes about a gigabyte.
_MOST_WORKERS = 8


def run_study(plan: StudyPlan, source: Path, test: Channels, folder: Path) -> Results:
    """`source` holds the path lists to train on. Models go under `folder`/models.

    Each run has one core, so its result does not depend on how many there are.
    """
    digest = hashlib.sha256(plan.fingerprint.encode())
    digest.update(source.read_bytes())
    for chunk in test.chunks():
        digest.update(chunk.data)
    file, inputs = folder / RESULTS, digest.hexdigest()[:16]
    results = Results.load(file) if file.exists() else Results(inputs=inputs)
    if results.inputs != inputs:
        raise FileError(f"{folder} holds a study of another size or data. Choose another.")
    results.baselines = results.baselines or {name: _score(name, test, 2) for name in BASELINES}
    results.save(file)
    runs, done = plan.runs(), {outcome.run for outcome in results.outcomes}
    if not (left := [run for run in runs if run not in done]):
        return results
    workers, models = min(core_count(), _MOST_WORKERS, len(left)), folder / "models"
    print(f"Training {counted(len(left), 'model')}, {workers} at a time.", flush=True)
    with _pool(workers) as pool:
        started = {pool.submit(_train, plan, source, models, run): run for run in left}
        for future in as_completed(started):
            run, training = started[future], future.result()
            score = _score(models / run.name, test, 0)
            results.outcomes.append(RunScore(run=run, **training, **score.model_dump()))
            results.outcomes.sort(key=lambda each: runs.index(each.run))
            results.save(file)
            place = f"{len(results.outcomes)}/{len(runs)}"
            print(f"{place} {run.name}: SGCS {score.sgcs:.4f} at {score.bits:g} bits", flush=True)
    return results


@contextmanager
def _pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """Processes that are ended at once, since a run takes long and has its checkpoint."""
    spawn, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, spawn, _start_worker) as pool:
        try:
            yield pool
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()


def _start_worker() -> None:
    # Ctrl-C is for the parent, which then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)
    # tqdm's own lock is a semaphore, which a worker that is ended would leave behind.
    tqdm.set_lock(threading.RLock())


def _train(plan: StudyPlan, source: Path, models: Path, run: Run) -> dict[str, Any]:
    """Make the run's model, and give what a `RunScore` says of its training."""
    config, model = plan.config(run, source), models / run.name
    # The progress bars of several runs would overwrite each other.
    with redirect_stderr(io.StringIO()):
        samples = load_samples(config) if (model / MANIFEST).exists() else train(config, model)
    return {
        "training_sites": len(np.unique(samples.training.site)),
        "training_links": len(samples.training),
        "round_samples": plan.links_per_round * plan.schedule(run.network).passes,
        "validation": Manifest.read(model).training["stages"][run.network]["curve"],
    }


def _score(model: str | Path, test: Channels, effort: int) -> Score:
    reports = Encoder.load(model).encode(test, effort=effort)
    scores = sgcs(test, Decoder.load(model).decode(reports))
    bits = np.mean([len(report) for report in reports if report])
    return Score(bits=float(bits), sgcs=float(mean_present(scores)))
