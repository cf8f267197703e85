"""Fit the network by which the BS weighs a report against its SRS, and write `link/fusion.npz`.

    python -m benchmarks.fusion

It needs Sionna, and about ten minutes of one core. The fit raises the mean SGCS of all
cases, and pays dearly for one that ends under the better of its two sources.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from benchmarks.fusion_cases import TRIED, Case, cases, scenes
from csilink.cores import core_count
from csilink.link.evidence import Evidence
from csilink.link.fusion import NETWORK
from csilink_train.loop import DEVICE

SCENES, UNITS, STEPS, BATCH = 1800, 48, 4000, 512
# What a case pays for its shortfall. Where a source is wrong unawares, some cannot be helped.
PENALTY = {"fresh": 20.0, "stale": 6.0, "miscalibrated": 6.0, "held": 6.0}


class Table:
    """Cases, side by side."""

    def __init__(self, some: list[Case]) -> None:
        kinds, evidence, scores, better = zip(*some, strict=True)
        self.kinds, sizes = np.array(kinds), list(map(len, scores))
        rows = np.concatenate(evidence), np.concatenate(scores), better, sizes
        self.evidence, self.scores, self.better, self.sizes = map(self._tensor, rows)
        self.penalty = self._tensor([PENALTY[kind] for kind in kinds])
        self.owner = torch.arange(len(some), device=DEVICE).repeat_interleave(self.sizes.long())

    def gains(self, network: nn.Module, chosen: Tensor) -> Tensor:
        """Of each case over its better source, where `chosen` is true."""
        rows = chosen[self.owner].nonzero()[:, 0]
        at = (network(self.evidence[rows])[:, 0] - TRIED[0]).clamp(0, len(TRIED) - 1.001)
        low, high = (self.scores[rows, at.long() + one] for one in (0, 1))
        sums = torch.zeros_like(self.better).index_add(
            0, self.owner[rows], low.lerp(high, at.frac())
        )
        return (sums / self.sizes - self.better)[chosen]

    def fit(self) -> nn.Sequential:
        mean, spread = self.evidence.mean(0), self.evidence.std(0)
        first = nn.Linear(len(Evidence._fields), UNITS)
        later = nn.ReLU(), nn.Linear(UNITS, UNITS), nn.ReLU(), nn.Linear(UNITS, 1)
        network, given = nn.Sequential(first, *later).to(DEVICE), self.evidence
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
        rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
        self.evidence = (given - mean) / spread
        for _ in tqdm(range(STEPS), disable=None):
            chosen = torch.rand_like(self.better) < BATCH / len(self.better)
            gains = self.gains(network, chosen)
            short = ((-gains).relu().square() + 0.003**2).sqrt()
            optimiser.zero_grad()
            (self.penalty[chosen] * short - gains).mean().backward()
            optimiser.step()
            rates.step()
        # The first layer takes over the standardising.
        self.evidence, first.weight.data = given, first.weight.data / spread
        first.bias.data -= first.weight.data @ mean
        return network.requires_grad_(False)

    @staticmethod
    def _tensor(values: object) -> Tensor:
        return torch.tensor(np.asarray(values, np.float32), device=DEVICE)


def main(found: list[Case]) -> None:
    torch.manual_seed(0)
    split = len(found) * 5 // 6
    network, left_out = Table(found[:split]).fit(), Table(found[split:])
    gains = left_out.gains(network, left_out.sizes > 0).cpu().numpy()
    for kind in PENALTY:
        own = gains[left_out.kinds == kind]
        print(
            f"{kind}: {len(own)} cases left out of the fit gain {own.mean():+.4f} on the better "
            f"source; {np.mean(own < -0.003):.1%} lose over 0.003, and the worst {-own.min():.3f}."
        )
    np.savez(NETWORK, *(torch.vstack([one.weight.T, one.bias]).cpu() for one in network[::2]))


def drawn(count: int) -> list[Case]:
    with ProcessPoolExecutor(core_count(), get_context("spawn")) as pool:
        return list(chain(*tqdm(pool.map(cases, scenes(count)), total=count, disable=None)))


if __name__ == "__main__":
    main(drawn(SCENES))
