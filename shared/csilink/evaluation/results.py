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
    """In mean SGCS over the row `reference`, with a 95% interval paired by channel.

    The interval allows for neighbours in the file that are alike, as the links of a site are.
    """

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
    sgcs_over_time: list[float] | None = None


class Timing(BaseModel):
    """An evaluation over time. The precoder of step t is scored on the channel of t + `delay`.

    Reports are lost with the probability `loss`, and their NACKs come `nack_delay` steps late, or
    never. The first `warm_up` steps count only in `sgcs_over_time`.
    """

    ues: int
    steps: int
    delay: int
    ahead: float
    loss: float
    nack_delay: int | None
    refresh: int | None
    warm_up: int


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
    denoise_snr_db: float | None = None
    stream: Timing | None = None

    def __str__(self) -> str:
        """The table that `csilink evaluate` prints."""
        from csilink.evaluation.table import render

        return render(self)
