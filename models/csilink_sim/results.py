"""What a simulation finds. As JSON it is of format 1, which only ever gains fields."""

from pydantic import BaseModel

from csilink_sim.settings import RunSettings


class Figure(BaseModel):
    """With its 95% interval over drops."""

    value: float
    ci95: tuple[float, float]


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
    cell_mbps: Figure
    ue_mean_mbps: float
    ue_p5_mbps: Figure
    bler: float
    ranks: list[float]
    layers: float


class ThroughputGain(BaseModel):
    """Cell throughput over a family of codebooks at the same uplink bits, paired by drop.

    Where the family cannot do with so few, `reference_bps` is its least.
    """

    scheme: str
    budget: int | None
    over: str
    reference_bps: float
    percent: Figure


class Match(BaseModel):
    """The uplink rate at which a model has a codebook's throughput, or a `bound` on it."""

    codebook: str
    codebook_bps: float
    model: str
    model_bps: float
    bound: str | None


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
    matches: list[Match]

    def __str__(self) -> str:
        """The table that `csilink simulate` prints."""
        from csilink_sim.table import render

        return render(self)
