"""The training loop: seeded, resumable, and keeping the weights that validate best."""

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from tqdm import tqdm

from csilink.formats.files import atomic_write
from csilink_train.config import Schedule
from csilink_train.muon import Muon

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_WARM_UP = 0.02
# Validation has levelled off when its best gains less than this.
_LEVEL = 0.002


class Stage(ABC):
    """One network to train, with its samples and its objective."""

    name: str
    network: nn.Module
    measure = "SGCS"

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        """The arrays of one round, with samples along their first axis."""

    @abstractmethod
    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        """`progress` runs from 0 to 1 over the stage."""

    @abstractmethod
    def validate(self) -> float:
        """The stage's `measure` on held-out links; more is better."""


class Trainer:
    """Runs stages, with one checkpoint file for each in `folder`, until `deadline` at most.

    The deadline is on the clock of `time.monotonic`.
    """

    def __init__(self, folder: Path, seed: int, deadline: float = math.inf) -> None:
        self._folder, self._seed, self._deadline = folder, seed, deadline
        self.log: dict[str, dict[str, Any]] = {}

    def fit(self, stage: Stage, schedule: Schedule, share: float = 1.0) -> None:
        """Train, or go on training, and leave the best weights in the stage's network.

        The stage may take `share` of the time that is left.
        """
        network = stage.network.to(DEVICE)
        optimisers = make_optimisers(network, schedule.muon)
        file = self._folder / f"{stage.name}.pt"
        if file.exists():
            state: dict[str, Any] = torch.load(file, DEVICE)
            network.load_state_dict(state["last"])
            for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
                optimiser.load_state_dict(saved)
        else:
            # The weights as they come are a candidate too, so going on from a model never hurts.
            state = {"rounds": 0, "seconds": 0.0, "score": _score(stage), "best": _weights(network)}
            state["limit_s"] = max(share * (self._deadline - time.monotonic()), 1.0)
        started, curve = time.monotonic() - state["seconds"], state.setdefault("curve", [])

        def time_used() -> float:
            return float((time.monotonic() - started) / state["limit_s"])

        with tqdm(desc=stage.name, total=100, bar_format="{l_bar}{bar}| {elapsed}{postfix}") as bar:
            while True:
                at_peak = rounds_at_peak(curve, schedule.patience)
                if (done := max((state["rounds"] - at_peak) / schedule.rounds, time_used())) >= 1:
                    break
                bar.update(100 * done - bar.n)
                self._round(stage, schedule, optimisers, state["rounds"], at_peak, time_used)
                curve.append(score := _score(stage))
                state |= {"rounds": state["rounds"] + 1, "last": _weights(network)}
                if score > state["score"]:
                    state |= {"score": score, "best": state["last"]}
                state["optimisers"] = [optimiser.state_dict() for optimiser in optimisers]
                state["seconds"] = time.monotonic() - started
                with atomic_write(file) as stream:
                    torch.save(state, stream)
                bar.set_postfix_str(f"validation {stage.measure} {score:.4f}")
            bar.update(100 - bar.n)
        if state["score"] not in curve:
            print(f"No new {stage.name} weights did better, so the old ones stay.", file=sys.stderr)
        network.load_state_dict(state["best"])
        network.cpu().eval()
        self.log[stage.name] = {key: state[key] for key in ("score", "rounds", "seconds", "curve")}

    def _round(
        self,
        stage: Stage,
        schedule: Schedule,
        optimisers: list[Optimizer],
        number: int,
        at_peak: int,
        time_used: Callable[[], float],
    ) -> None:
        # Seeding each round anew makes a resumed run equal to one that never stopped.
        rng = np.random.default_rng([self._seed, number, *stage.name.encode()])
        torch.manual_seed(int(rng.integers(2**63)))
        arrays = [on_device(array) for array in stage.draw(rng)]
        order = torch.cat([torch.randperm(len(arrays[0])) for _ in range(schedule.passes)])
        steps = max(1, len(order) // schedule.batch)
        stage.network.train()
        for step, picks in enumerate(order.tensor_split(steps)):
            elapsed = (number + (step + 0.5) / steps) / schedule.rounds
            progress = max(elapsed - at_peak / schedule.rounds, time_used())
            if progress >= 1:
                return
            rate = schedule.learning_rate * min(max(elapsed, progress) / _WARM_UP, 1 - progress)
            take_step(stage, optimisers, [array[picks] for array in arrays], progress, rate)


def rounds_at_peak(curve: Sequence[float], patience: int) -> int:
    """How many rounds the validation scores took to level off; or, until they do, one more."""
    if not patience:
        return 0
    best = np.maximum.accumulate(curve)
    level = np.flatnonzero(best[patience:] - best[:-patience] < _LEVEL)
    return int(level[0]) + patience + 1 if len(level) else len(curve) + 1


def take_step(
    stage: Stage, optimisers: list[Optimizer], batch: list[Tensor], progress: float, rate: float
) -> None:
    stage.network.zero_grad()
    stage.loss(batch, progress).backward()
    nn.utils.clip_grad_norm_(stage.network.parameters(), 1.0, foreach=True)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()


def on_device(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(DEVICE)


def half_precision() -> torch.autocast:
    """Run layers in bfloat16 where the processor has it, which trains about twice as fast."""
    native = DEVICE.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=native)


def make_optimisers(network: nn.Module, muon: bool) -> list[Optimizer]:
    """AdamW, or Muon for the weights of linear layers and AdamW for the rest."""
    matrices = [m.weight for m in network.modules() if muon and isinstance(m, nn.Linear)]
    rest = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    adam = AdamW(rest, betas=(0.9, 0.98), fused=True)
    if not matrices:
        return [adam]
    return [adam, Muon(matrices, weight_decay=0.02)]


def _score(stage: Stage) -> float:
    stage.network.eval()
    with torch.no_grad():
        return stage.validate()


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}
