"""What a simulation assumes. Times are in milliseconds, which are slots."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from csilink.errors import OptionError, explain
from csilink.link.ledger import LATEST_NACK

_USUAL_DELAY_MS = 5


class CellSettings(BaseModel):
    """The cell and its feedback.

    ues: in a drop.
    snr_db: of the median link, as for a CQI. The others lie around it by their path loss.
    noise_power: stands in for it, in the channels' own units at unit transmit power.
    max_rank: 4 for one UE a slot; 1 for several, since other UEs make better use of a layer.
    pilot_db: how far the SNR of a link's estimates lies over its own.
    delay_ms: from an estimate to the first slot that uses its report; or 5, in whole steps.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    mode: Literal["su", "mu"] = "mu"
    ues: int = Field(16, ge=1, le=128)
    max_rank: int = Field(
        default_factory=lambda given: 4 if given.get("mode") == "su" else 1, ge=1, le=4
    )
    snr_db: float = Field(10, ge=-50, le=80)
    noise_power: float | None = Field(None, ge=1e-30, le=1e30)
    pilot_db: float = Field(6, ge=-50, le=100)
    period_ms: int = Field(5, ge=1, le=320)
    delay_ms: int | None = Field(None, ge=0)
    loss: float = Field(0, ge=0, le=1)
    predict: bool = True
    effort: int = Field(0, ge=0, le=2)
    seed: int = Field(0, ge=0)

    @classmethod
    def checked(cls, **fields: object) -> Self:
        """With a wrong field as an `OptionError`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise OptionError(f"{explain(error).removeprefix('Value error, ')}.") from None


class RunSettings(CellSettings):
    """A cell's settings on the grid of its links, whose channels each hold for `step_ms`."""

    delay_ms: int = Field(ge=0)
    step_ms: int = Field(ge=1)
    subband_khz: float = Field(ge=180, le=100_000)

    @classmethod
    def of(cls, cell: CellSettings, step_ms: int, subband_khz: float) -> Self:
        if cell.noise_power is not None and "snr_db" in cell.model_fields_set:
            raise OptionError("Give --snr-db or --noise-power, and not both.")
        fields = cell.model_dump() | {"step_ms": step_ms, "subband_khz": subband_khz}
        if cell.delay_ms is None:
            fields["delay_ms"] = -(-_USUAL_DELAY_MS // step_ms) * step_ms
        return cls.checked(**fields)

    @model_validator(mode="after")
    def _in_whole_steps(self) -> Self:
        if self.period_ms % self.step_ms or self.delay_ms % self.step_ms:
            raise ValueError(
                f"The period and the delay must be multiples of the step, {self.step_ms} ms"
            )
        if self.late_periods > LATEST_NACK:
            raise ValueError(f"The delay may be {LATEST_NACK} periods at most")
        return self

    @property
    def late_periods(self) -> int:
        """How many more reports a UE has sent when the BS first needs one."""
        return self.delay_ms // self.period_ms

    @property
    def ahead(self) -> float:
        """How many periods the UEs predict: the mean age of a report in use."""
        age_ms = self.delay_ms + (self.period_ms - self.step_ms) / 2
        return age_ms / self.period_ms if self.predict else 0.0
