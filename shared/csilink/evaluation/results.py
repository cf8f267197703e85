"""What an evaluation finds. It prints as a table, and its JSON only ever gains fields."""

import math

from pydantic import BaseModel

from csilink.errors import counted
from csilink.evaluation.curves import SIGNS, Bound
from csilink.formats.tables import tabulate
from csilink.options import MAX_EVERY, EstimationSnr

# By then the predictor's history is full, and a codec's memory has settled.
STEADY_STEPS = 32


class LayerScore(BaseModel):
    sgcs: float
    sgcs_p5: float


class Adaptation(BaseModel):
    """Under the rank auto. A rate is rank · efficiency(CQI), in bit/s/Hz.

    A report `claims` that of its own CQI, and `gets` that of the CQI which its precoder has on the
    true channel when it is used. A user's own precoders claim nothing, which is NaN.
    """

    mean_rank: float
    claims: float
    gets: float

    def cells(self) -> dict[str, str]:
        claims = "-" if math.isnan(self.claims) else f"{self.claims:.2f}"
        return {"rank": f"{self.mean_rank:.2f}", "claims": claims, "gets": f"{self.gets:.2f}"}


class Rates(BaseModel):
    """In bit/s/Hz."""

    single_user: float
    zero_forcing_sum: float

    def cells(self) -> dict[str, str]:
        together = "-" if math.isnan(self.zero_forcing_sum) else f"{self.zero_forcing_sum:.2f}"
        return {"SU": f"{self.single_user:.2f}", "ZF-4": together}


class Gain(BaseModel):
    """In mean SGCS over the row `reference`, with a 95% interval paired by channel.

    The interval allows for neighbours in the file that are alike, as the links of a site are.
    Under the rank auto, the rate that is got takes the place of SGCS, here and in `Comparison`.
    """

    reference: str
    gain_percent: float
    gain_percent_ci95: tuple[float, float]

    def __str__(self) -> str:
        margin = self.gain_percent_ci95[1] - self.gain_percent
        return f"{self.gain_percent:+.1f}%" + ("" if math.isnan(margin) else f" +-{margin:.1f}")


class Pair(Gain):
    """Two rows that were to be compared."""

    scheme: str


class Comparison(Gain):
    """How a scheme stands against standard eType II.

    `reference` is the shortest `combination` with the scheme's mean bits or more, to the nearest
    bit, or a shorter one that scores more. Over time it is the best within the same budget, which
    reports at `every` so many steps. `bits_for_same_sgcs` is eType II's, between the points of its
    curve; `bits_bound` says where that is only a bound.
    """

    combination: int
    bits_for_same_sgcs: float
    bits_bound: Bound
    every: int | None = None

    def cells(self) -> dict[str, str]:
        needs = f"{SIGNS[self.bits_bound]}{self.bits_for_same_sgcs:.0f}"
        over = f"c{self.combination}" + (f"/{self.every}" if self.every else "")
        return {"gain": str(self), "over": over, "needs": needs}


class CurvePoint(BaseModel):
    """A combination of eType II at its full length, which no other beats with fewer bits."""

    model: str
    every: int
    mean_bits: float
    sgcs: float
    gets: float | None = None


class Result(LayerScore):
    """Over time, bits are those of one step, and a report has `report_bits` at `every` so many.

    `sgcs_by_every` has the row's best at each period that it tried. Under the rank auto that
    is the best by `gets_by_every`, and SGCS is over the layers that were sent.
    """

    model: str
    family: str
    budget: float
    mean_bits: float
    max_bits: float
    layers: list[LayerScore]
    versus_etype2: Comparison | None
    rates: Rates | None
    sgcs_over_time: list[float] | None = None
    every: int | None = None
    report_bits: int | None = None
    sgcs_by_every: dict[int, float] = {}
    gets_by_every: dict[int, float] = {}
    adaptation: Adaptation | None = None

    @property
    def gets(self) -> float | None:
        return self.adaptation.gets if self.adaptation else None

    def cells(self) -> dict[str, str]:
        cells = {
            "model": self.model,
            "bits": f"{self.mean_bits:.1f}",
            "max": f"{round(self.max_bits, 1):g}",
            "SGCS": f"{self.sgcs:.4f}",
            "p5": f"{self.sgcs_p5:.3f}",
        }
        if self.every:
            cells |= {"every": str(self.every), "report": str(self.report_bits)}
        by_layer = self.layers if self.layers[1:] and self.gets is None else []
        for number, layer in enumerate(by_layer, 1):
            score = "-" if math.isnan(layer.sgcs) else f"{layer.sgcs:.3f} ({layer.sgcs_p5:.3f})"
            cells[f"layer {number} (p5)"] = score
        cells |= self.rates.cells() if self.rates else {}
        cells |= self.adaptation.cells() if self.adaptation else {}
        return cells | (self.versus_etype2.cells() if self.versus_etype2 else {})


class Timing(BaseModel):
    """An evaluation over time. The precoder of step t is scored on the channel of t + `delay`.

    Reports are lost with the probability `loss`, and their NACKs come `nack_delay` steps late, or
    never. The first `warm_up` steps count only in `sgcs_over_time`. Each row is at its best of
    `periods`, unless `every` fixes that of the rows asked for.
    """

    ues: int
    steps: int
    delay: int
    ahead: float
    loss: float
    nack_delay: int | None
    refresh: int | None
    warm_up: int
    every: int | None = None
    periods: list[int] = [1]

    def __str__(self) -> str:
        last = self.steps - self.delay - 1
        parts = [f"{counted(self.ues, 'UE')}, steps {self.warm_up} to {last}, delay {self.delay}"]
        if self.ahead:
            parts.append(f"predicted {self.ahead:g} ahead")
        if self.loss:
            nacks = "no NACKs" if self.nack_delay is None else f"NACKs {self.nack_delay} late"
            parts.append(f"{100 * self.loss:g}% lost, {nacks}")
        if self.refresh:
            parts.append(f"refresh {self.refresh}")
        return ", ".join(parts)

    def notes(self, longest: int) -> list[str]:
        """For a table whose `longest` chosen period is that."""
        periods = ", ".join(map(str, self.periods))
        notes = [
            "Bits are those of one step. A report of so many bits is sent at every so many steps.",
            f"Each {'baseline' if self.every else 'row'} has its best period of {periods}, "
            "as found on these same channels.",
        ]
        if longest == self.periods[-1] < MAX_EVERY:
            notes.append("A longer period may be better still, and needs more steps to judge.")
        if self.warm_up < STEADY_STEPS:
            notes.append(
                f"These streams are young: their steady state needs a warm-up of {STEADY_STEPS} "
                "steps or more."
            )
        return notes


class SrsSetting(BaseModel):
    """A TDD BS's own estimates, from so many of the UE's `antennas`, at this SNR in an entry.

    They were `given`, or else are the true channels with noise. An SNR of None was found in each.
    """

    given: bool
    snr_db: float | None
    antennas: int

    def __str__(self) -> str:
        level = "the SNR that each shows" if self.snr_db is None else f"{self.snr_db:g} dB"
        source = "the given uplink" if self.given else "an exactly reciprocal uplink"
        return (
            f"srs is {source} from {counted(self.antennas, 'antenna')}, denoised for {level}. "
            "It costs no bits here."
        )


class Summary(BaseModel):
    """`results` are the schemes asked for, and `baselines` those added to compare them with.

    With `auto_rank`, each UE chose its rank, and `rank` is the most that it could.
    """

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
    denoise_snr_db: EstimationSnr | None = None
    calibration: str | None = None
    stream: Timing | None = None
    etype2_curve: list[CurvePoint] = []
    auto_rank: bool = False
    perfect_adaptation: Adaptation | None = None
    srs: SrsSetting | None = None

    @property
    def _merit(self) -> str:
        return "rate" if self.auto_rank else "SGCS"

    @property
    def named_rank(self) -> str:
        return f"rank auto, up to {self.rank}" if self.auto_rank else f"rank {self.rank}"

    def __str__(self) -> str:
        """The table that `csilink evaluate` prints."""
        rows = [result.cells() for result in [*self.results, *self.baselines]]
        if self.perfect_feedback:
            rows.append({"model": "perfect feedback"} | self.perfect_feedback.cells())
            rows[-1] |= self.perfect_adaptation.cells() if self.perfect_adaptation else {}
        lines = tabulate(rows).splitlines()
        if self.baselines:
            lines.insert(1 + len(self.results), "to compare with:")
        if pairs := [
            {f"{self._merit} of": pair.scheme, "over": pair.reference, "gain": str(pair)}
            for pair in self.comparisons
        ]:
            lines += ["", tabulate(pairs)]
        if by_every := self._by_every():
            lines += ["", tabulate(by_every)]
        return "\n".join([self._title(), "", *lines, "", *self._notes()])

    def _by_every(self) -> list[dict[str, str]]:
        """The rows that had a choice of periods."""
        blank = dict.fromkeys(map(str, self.stream.periods if self.stream else []), "-")
        named = [(one.model, one) for one in self.results]
        named += [(one.family, one) for one in self.baselines]
        return [
            {f"{self._merit} at every": f"{name}@{one.budget:g}", **blank}
            | {str(n): f"{at:.3f}" for n, at in (one.gets_by_every or one.sgcs_by_every).items()}
            for name, one in named
            if len(one.sgcs_by_every) > 1
        ]

    def _title(self) -> str:
        title = counted(self.channels, "channel")
        if self.empty_channels:
            title += f" ({self.empty_channels:,} all zero, left out)"
        title += f", panel {self.panel}, {counted(self.subbands, 'subband')}, {self.named_rank}"
        if self.calibration:
            title += ", calibrated"
        if self.estimation_snr_db is not None:
            title += f", estimated at {self.estimation_snr_db:g} dB"
        if self.denoise_snr_db == "auto":
            title += ", denoised for the SNR that each shows"
        elif self.denoise_snr_db is not None:
            title += f", denoised for {self.denoise_snr_db:g} dB"
        return f"{title}\n{self.stream}" if self.stream else title

    def _notes(self) -> list[str]:
        notes = ["p5 is the 5th percentile."]
        if self.stream:
            notes[0] += " Intervals are paired by UE."
            chosen = [*([] if self.stream.every else self.results), *self.baselines]
            notes += self.stream.notes(max((one.every or 0 for one in chosen), default=0))
        if self.srs:
            notes.append(str(self.srs))
        if any(result.versus_etype2 for result in [*self.results, *self.baselines]):
            notes += [
                f"gain is in {self._merit}, with its paired 95% interval, over the eType II named "
                "beside it.",
                f"needs is the mean bits with which eType II reaches the same {self._merit}.",
            ]
        elif self.comparisons:
            notes.append(f"gain is in {self._merit}, with its paired 95% interval.")
        if self.snr_db is not None:
            notes.append(
                f"SU and ZF-4 are bit/s/Hz at {self.snr_db:g} dB: one user, and the sum of four."
            )
        if self.auto_rank:
            notes += [
                "claims is the rate of the reported rank and CQI, and gets is their precoder's on "
                "the true channel.",
                "Rows are judged by the rate that they get. SGCS is only of the layers sent.",
            ]
        return notes
