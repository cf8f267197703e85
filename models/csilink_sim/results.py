"""What a simulation finds. It prints as tables, and its JSON only ever gains fields."""

from typing import Self

from pydantic import BaseModel

from csilink.errors import counted
from csilink.evaluation.curves import SIGNS, Bound
from csilink.formats.tables import tabulate
from csilink_sim.settings import RunSettings

_MODES = {"su": "one UE a slot", "mu": "multi-user zero-forcing"}
_NOTES = """bits are one UE's in a period, with rank and CQI. p5 is the 5th percentile of UEs.
Intervals are 95% over drops, and paired for gains.
Gains flatter the model: each codebook runs at this period, and not at its own best."""


class Estimate(BaseModel):
    """With its 95% interval over drops."""

    value: float
    ci95: tuple[float, float]

    @classmethod
    def around(cls, value: float, margin: float) -> Self:
        return cls(value=value, ci95=(value - margin, value + margin))

    def __format__(self, form: str) -> str:
        return f"{self.value:{form}} +-{self.ci95[1] - self.value:.1f}"


class Throughput(BaseModel):
    """cell_mbps: the sum over a cell's UEs. ue_p5_mbps: the 5th percentile of all UEs.

    uplink_bps: of one UE; None for a bound. ranks: the share of ranks 1 to 4 among those reported.
    layers: sent in a slot.
    """

    scheme: str
    family: str
    role: str
    budget: int | None
    uplink_bps: float | None
    cell_mbps: Estimate
    ue_mean_mbps: float
    ue_p5_mbps: Estimate
    bler: float
    ranks: list[float]
    layers: float

    def cells(self, settings: RunSettings) -> dict[str, str]:
        bps, (low, high) = self.uplink_bps, self.ue_p5_mbps.ci95
        return {
            "scheme": self.scheme,
            "bits": "" if bps is None else f"{bps * settings.period_ms / 1000:.0f}",
            "kbit/s": "" if bps is None else f"{bps / 1000:.1f}",
            "cell Mbit/s": f"{self.cell_mbps:.1f}",
            "p5 Mbit/s": f"{self.ue_p5_mbps.value:.2f} ({low:.2f}-{high:.2f})",
            "BLER": f"{self.bler:.3f}",
            "ranks %": "/".join(f"{100 * share:.0f}" for share in self.ranks[: settings.max_rank]),
            "layers": f"{self.layers:.1f}",
        }


class ThroughputGain(BaseModel):
    """Cell throughput over a family of codebooks at the same uplink bits, paired by drop.

    Where the family cannot do with so few, `reference_bps` is its least.
    """

    scheme: str
    budget: int | None
    over: str
    reference_bps: float
    percent: Estimate

    def cells(self) -> dict[str, str]:
        return {
            "throughput of": f"{self.scheme}@{self.budget}",
            "over": self.over,
            "at kbit/s": f"{self.reference_bps / 1000:.1f}",
            "gain %": f"{self.percent:+.1f}",
        }


class ThroughputMatch(BaseModel):
    """The uplink rate at which a model has a codebook's throughput, or a `bound` on it."""

    codebook: str
    codebook_bps: float
    model: str
    model_bps: float
    bound: Bound

    def cells(self) -> dict[str, str]:
        return {
            "to match": self.codebook,
            "at kbit/s": f"{self.codebook_bps / 1000:.1f}",
            "model": self.model,
            "needs": f"{SIGNS[self.bound]}{self.model_bps / 1000:.1f}",
        }


class Simulation(BaseModel):
    """`assumed` says, in sentences, what the channels were taken to be."""

    format: int = 1
    channels: str
    panel: str
    subbands: int
    drops: int
    median_snr_db: float
    warm_up_ms: int
    counted_ms: int
    settings: RunSettings
    assumed: list[str] = []
    results: list[Throughput]
    gains: list[ThroughputGain]
    matches: list[ThroughputMatch]

    @property
    def title(self) -> str:
        settings = self.settings
        return (
            f"{self.channels}, panel {self.panel}, {counted(self.subbands, 'subband')}, "
            f"{_MODES[settings.mode]}, median SNR {self.median_snr_db:.0f} dB\n"
            f"{self.drops} drops of {counted(settings.ues, 'UE')}, {self.counted_ms} ms "
            f"after {self.warm_up_ms} of warm-up; period {settings.period_ms} ms, delay "
            f"{settings.delay_ms} ms, {100 * settings.loss:g}% of reports lost"
        )

    def __str__(self) -> str:
        """What `csilink simulate` prints."""
        tables = (
            [one.cells(self.settings) for one in self.results],
            [gain.cells() for gain in self.gains],
            [match.cells() for match in self.matches],
        )
        assumed = "\n- ".join(["Assumed:", *self.assumed])
        return "\n\n".join([self.title, assumed, *map(tabulate, filter(None, tables)), _NOTES])
