"""What an evaluation finds. As JSON it is of format 1, which only ever gains fields."""

from pydantic import BaseModel


class LayerScore(BaseModel):
    sgcs: float
    sgcs_p5: float


class Rates(BaseModel):
    """In bit/s/Hz."""

    single_user: float
    zero_forcing_sum: float


class Gain(BaseModel):
    """In mean SGCS over the row `reference`, with a 95% interval paired by channel."""

    reference: str
    gain_percent: float
    gain_percent_ci95: tuple[float, float]


class Pair(Gain):
    """Two rows that were to be compared."""

    scheme: str


class Comparison(Gain):
    """How a scheme stands against standard eType II.

    `reference` is the shortest `combination` with the scheme's mean bits or more, to the nearest
    bit, or a shorter one that scores more. `bits_for_same_sgcs` is eType II's, between its
    combinations; `bits_bound` says where that is only a bound.
    """

    combination: int
    bits_for_same_sgcs: float
    bits_bound: str | None


class Result(LayerScore):
    model: str
    family: str
    budget: float
    mean_bits: float
    max_bits: float
    layers: list[LayerScore]
    versus_etype2: Comparison | None
    rates: Rates | None


class Summary(BaseModel):
    """`results` are the schemes asked for, and `baselines` those added to compare them with."""

    format: int = 1
    panel: str
    subbands: int
    rank: int
    channels: int
    empty_channels: int
    estimation_snr_db: float | None
    snr_db: float | None
    perfect_feedback: Rates | None
    results: list[Result]
    baselines: list[Result]
    comparisons: list[Pair]

    def __str__(self) -> str:
        """The table that `csilink evaluate` prints."""
        from csilink.evaluation.table import render

        return render(self)
