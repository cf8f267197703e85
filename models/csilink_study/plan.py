"""Which runs the study makes. The systems that are compared get the same network and links."""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ConfigDict

from csilink.panel import Panel
from csilink.poses.systems import SystemName
from csilink_train.config import Config, DataSection, Loss, Network, PaperRecipe, Schedule

SYSTEMS: tuple[SystemName, ...] = get_args(SystemName)
LOSSES: tuple[Loss, ...] = get_args(Loss)
PANEL, SUBBANDS, HEADLINE_BITS = Panel(8, 4), 13, 45
_CONTROL_BITS, _VALUE_BITS, _FEED_FORWARD = 9, 6, 2048


class Run(BaseModel):
    """`sites` is None for every training site."""

    model_config = ConfigDict(frozen=True)

    system: SystemName
    loss: Loss = "sgcs"
    network: Network = "mlp"
    budget: int = HEADLINE_BITS
    sites: int | None = None
    seed: int = 0

    @property
    def name(self) -> str:
        system, sites = self.system.replace("+", "-plus"), self.sites or "all"
        return f"{system}-{self.network}-{self.loss}-b{self.budget}-n{sites}-s{self.seed}"


@dataclass(frozen=True)
class StudyPlan:
    """The headline point is the paper's: one whole map and 45 bits."""

    budgets: tuple[int, ...] = (21, 45, 69, 105)
    site_counts: tuple[int, ...] = (1, 4, 16, 64)
    seeds: int = 3
    transnet_systems: tuple[SystemName, ...] = ("universalnet+", "universalnet", "mixed")
    links_per_round: int = 32768
    validation_links: int = 4096
    mlp_width: int = 256
    mlp_rounds: int = 6

    @property
    def fingerprint(self) -> str:
        """Stored results hold a hash of this text, so it stays as it is."""
        return f"Plan({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def runs(self) -> list[Run]:
        """The longest come first, so that the cores finish together."""
        transnets = product(self.transnet_systems, LOSSES)
        points: list[dict[str, int]] = [
            *({"seed": seed} for seed in range(self.seeds)),
            *({"budget": budget} for budget in self.budgets if budget != HEADLINE_BITS),
            *({"sites": sites} for sites in self.site_counts),
        ]
        return [
            *(Run(system=system, loss=loss, network="transnet") for system, loss in transnets),
            *(
                Run.model_validate({"system": system, "loss": loss} | point)
                for point, system, loss in product(points, SYSTEMS, LOSSES)
            ),
        ]

    def schedule(self, network: Network) -> Schedule:
        if network == "mlp":
            return Schedule(rounds=self.mlp_rounds, passes=2, batch=256, learning_rate=2e-3)
        return Schedule(rounds=16, patience=10, batch=128, learning_rate=2e-3, muon=True)

    def config(self, run: Run, source: Path) -> Config:
        # Mixed Datasets sends no pose, so it gets those bits as values, rounded up in its favour.
        values = math.ceil((run.budget - _CONTROL_BITS * (run.system != "mixed")) / _VALUE_BITS)
        return Config(
            name=run.name,
            seed=run.seed,
            data=DataSection(
                source=str(source),
                sites=run.sites,
                augment=False,
                links_per_round=self.links_per_round,
                validation_links=self.validation_links,
            ),
            recipe=PaperRecipe(
                kind="paper",
                system=run.system,
                network=run.network,
                loss=run.loss,
                values=values,
                hidden=self.mlp_width if run.network == "mlp" else _FEED_FORWARD,
                schedule=self.schedule(run.network),
            ),
        )


QUICK = StudyPlan(
    budgets=(),
    site_counts=(),
    seeds=1,
    transnet_systems=(),
    links_per_round=512,
    validation_links=256,
    mlp_width=16,
    mlp_rounds=1,
)
