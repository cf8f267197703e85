"""Which runs the study makes. All systems get the same network, links and steps."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

from csilink.poses.systems import SystemName
from csilink_train.config import Config, Data, PaperRecipe, Schedule

SYSTEMS: tuple[SystemName, ...] = get_args(SystemName)
HEADLINE_BITS = 45
_CONTROL_BITS, _VALUE_BITS = 9, 6


class Run(BaseModel):
    """`sites` is None for every training site."""

    model_config = ConfigDict(frozen=True)

    system: SystemName
    network: Literal["transnet", "mlp"] = "mlp"
    budget: int = HEADLINE_BITS
    sites: int | None = None
    seed: int = 0

    @property
    def name(self) -> str:
        system = self.system.replace("+", "-plus")
        return f"{system}-{self.network}-b{self.budget}-n{self.sites or 'all'}-s{self.seed}"


@dataclass(frozen=True)
class Plan:
    """The headline point is the paper's: one environment and 45 bits."""

    systems: tuple[SystemName, ...] = SYSTEMS
    budgets: tuple[int, ...] = (21, 33, 45, 69, 105)
    site_counts: tuple[int, ...] = (1, 2, 4, 8, 16)
    headline_networks: tuple[Literal["transnet", "mlp"], ...] = ("mlp", "transnet")
    seeds: int = 3
    rounds: int = 12
    links_per_round: int = 4096
    mlp_width: int = 256

    def runs(self) -> list[Run]:
        by_bits = (Run(system=s, budget=b) for b, s in product(self.budgets, self.systems))
        by_sites = (Run(system=s, sites=n) for n, s in product(self.site_counts, self.systems))
        headline = (
            Run(system=system, network=network, sites=1, seed=seed)
            for network, seed, system in product(
                self.headline_networks, range(self.seeds), self.systems
            )
        )
        return list(dict.fromkeys([*by_bits, *by_sites, *headline]))

    def config(self, run: Run, source: str) -> Config:
        # Mixed Datasets sends no pose, so it gets those bits as values, rounded up in its favour.
        values = math.ceil((run.budget - _CONTROL_BITS * (run.system != "mixed")) / _VALUE_BITS)
        if run.network == "mlp":
            hidden = self.mlp_width
            schedule = Schedule(rounds=self.rounds, passes=6, batch=256, learning_rate=2e-3)
        else:
            hidden = 2048
            schedule = Schedule(rounds=self.rounds, passes=2, batch=64, learning_rate=1.5e-3)
        return Config(
            name=run.name,
            seed=run.seed,
            data=Data(
                source=source,
                sites=run.sites,
                augment=False,
                links_per_round=self.links_per_round,
                validation_links=512,
            ),
            recipe=PaperRecipe(
                kind="paper",
                system=run.system,
                network=run.network,
                values=values,
                hidden=hidden,
                schedule=schedule,
            ),
        )


QUICK = Plan(
    budgets=(45,),
    site_counts=(1,),
    headline_networks=(),
    rounds=1,
    links_per_round=256,
    mlp_width=16,
)
