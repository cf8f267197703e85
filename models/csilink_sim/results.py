"""What a simulation finds. It prints as tables, and its JSON only ever gains fields."""

from typing import Self

from pydantic import BaseModel

from csilink.errors import counted
from csilink.evaluation.curves import SIGNS, Bound
from csilink.formats.tables import tabulate
from csilink_sim.settings import RunSettings

_MODES = {"su": "one UE a slot", "mu": "multi-user zero-forcing"}
_NOTES = """bits are one UE's in a period, with rank and CQI. It reports at `every` so many periods.
UE and p5 are the mean and the 5th percentile of UEs, in Mbit/s. load is the share of slots in use.
A rival runs `at` the bits nearest to those named. A `perfect` row is the true channel, unpredicted.
gap is the share that the model closes, from the rival to unquantised feedback.
Intervals are 95% over drops, and paired for gains."""
_UNSEARCHED = "Each scheme ran at a few fixed settings. --search finds its best, for fair gains."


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
    layers: in a slot that a cell sends in. load: the share of those. bler: of first tries.
    best: no other period of this model is better, or this codebook is on its family's curve.
    gain, p5_gain: in percent over the simulation's `reference`; None where that has nothing.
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
    every: int = 1
    load: float = 1
    best: bool = True
    gain: Estimate | None = None
    p5_gain: Estimate | None = None

    @property
    def label(self) -> str:
        return self.scheme + (f" every {self.every}" if self.every > 1 else "")

    def cells(self, settings: RunSettings) -> dict[str, str]:
        bps = self.uplink_bps
        return {
            "scheme": self.scheme,
            "every": "" if bps is None else str(self.every),
            "bits": "" if bps is None else f"{bps * settings.period_ms / 1000:.0f}",
            "kbit/s": "" if bps is None else f"{bps / 1000:.1f}",
            "cell Mbit/s": f"{self.cell_mbps:.1f}",
            "UE": f"{self.ue_mean_mbps:.2f}",
            "p5": f"{self.ue_p5_mbps.value:.2f}",
            "load %": f"{100 * self.load:.0f}",
            "BLER": f"{self.bler:.3f}",
            "ranks %": "/".join(f"{100 * share:.0f}" for share in self.ranks[: settings.max_rank]),
            "layers": f"{self.layers:.1f}",
        }


class ThroughputGain(BaseModel):
    """The UEs' mean and 5th percentile over a rival's at the same uplink bits, paired by drop.

    Where the rival's curve does not reach those bits, `reference_bps` is its nearer end.
    gap_percent: how much of the way from the rival to unquantised feedback the model gets. None
    where unquantised feedback is not surely better than the rival.
    """

    scheme: str
    budget: int | None
    over: str
    reference_bps: float
    percent: Estimate
    p5_percent: Estimate | None = None
    gap_percent: Estimate | None = None

    def cells(self) -> dict[str, str]:
        return {
            "throughput of": f"{self.scheme}@{self.budget}",
            "over": self.over,
            "at kbit/s": f"{self.reference_bps / 1000:.1f}",
            "gain %": f"{self.percent:+.1f}",
            "p5 gain %": f"{self.p5_percent:+.1f}" if self.p5_percent else "",
            "gap %": f"{self.gap_percent:.0f}" if self.gap_percent else "",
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
    """`assumed` says, in sentences, what the channels were taken to be.

    median_snr_db: of the links, with the interference of a network under full load.
    """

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
    cells: int = 1
    searched: bool = False
    reference: str = ""

    @property
    def shown(self) -> list[Throughput]:
        """The rows of the table and the plot. Of a search, those are the best."""
        return [one for one in self.results if one.best or not self.searched]

    @property
    def title(self) -> str:
        settings = self.settings
        users = "files" if settings.files else counted(settings.ues * self.cells, "UE")
        return (
            f"{self.channels}, panel {self.panel}, {counted(self.subbands, 'subband')}, "
            f"{_MODES[settings.mode]}, median {'SINR' if self.cells > 1 else 'SNR'} "
            f"{self.median_snr_db:.0f} dB\n{self.drops} drops of {users}, {self.counted_ms} ms "
            f"after {self.warm_up_ms} of warm-up; period {settings.period_ms} ms, delay "
            f"{settings.delay_ms} ms, {100 * settings.loss:g}% of reports lost"
        )

    def __str__(self) -> str:
        """What `csilink simulate` prints."""
        tables = (
            [one.cells(self.settings) for one in self.shown],
            [gain.cells() for gain in self.gains],
            [match.cells() for match in self.matches],
        )
        assumed = "\n- ".join(["Assumed:", *self.assumed])
        notes = _NOTES if self.searched or not self.gains else f"{_NOTES}\n{_UNSEARCHED}"
        return "\n\n".join([self.title, assumed, *map(tabulate, filter(None, tables)), notes])
