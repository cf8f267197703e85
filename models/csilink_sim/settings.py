"""What a simulation assumes. Times are in milliseconds, which are slots."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from csilink.streams.ledger import LATEST_NACK


class Settings(BaseModel):
    """snr_db: of the median link, as for a CQI. The others lie around it by their path loss.

    noise_power: stands in for it, in the channels' own units at unit transmit power.
    max_rank: 4 for one UE a slot; 1 for several, since other UEs make better use of a layer.
    pilot_db: how far the SNR of a link's estimates lies over its own.
    step_ms: from one given channel to the next. A channel holds until then.
    delay_ms: from an estimate to the first slot that uses its report.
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
    delay_ms: int = Field(5, ge=0)
    step_ms: int = Field(1, ge=1)
    loss: float = Field(0, ge=0, le=1)
    predict: bool = True
    effort: int = Field(0, ge=0, le=2)
    subband_khz: float = Field(720, ge=180, le=100_000)
    seed: int = Field(0, ge=0)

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
