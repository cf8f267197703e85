"""What a simulation assumes. Times are in milliseconds."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from csilink.errors import OptionError, explain
from csilink.link.ledger import LATEST_NACK

_USUAL_DELAY_MS = 5
# Of a resource block's 14 symbols, control and demodulation signals take 3.
_ELEMENTS_PER_BLOCK = 12 * 11
# A resource block is so wide in slots of 1 ms, and twice as wide in those of half that.
BLOCK_KHZ = 180
CELL_UES, NETWORK_UES = 16, 10
# In TDD, the last slot of so many is the uplink's.
TDD_SLOTS = 5
# The lowest power offset of TS 38.214, 5.2.2.3.1, from CSI-RS to the data that a CQI assumes.
_SHARED_POWER_DB = -8


class CellSettings(BaseModel):
    """Each cell, its traffic and its feedback. None is a default that depends on the channels.

    ues: of one cell with full buffers; 16, or 10 in a network.
    snr_db: of the median link of a lone cell. The others lie around it by their path loss.
    noise_power: stands in for it, in the channels' own units at unit transmit power.
    max_rank: 4 for one UE a slot. For several, 2 in a network and 1 in a lone cell.
    pilot_db: how far the SNR of a link's estimates lies over its own SINR.
    delay_ms: from an estimate to the first slot that uses its report; or 5, in whole steps.
    load: files in place of full buffers, so many that cells send in this percentage of slots.
    files_per_s: or so many a second in each cell. Each has `file_kb` kilobytes.
    tdd: the BS has SRS, from `srs_antennas` of each UE at `ue_dbm` at most, at each `srs_every`th
        period.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    mode: Literal["su", "mu"] = "mu"
    ues: int | None = Field(None, ge=1, le=128)
    max_rank: int | None = Field(None, ge=1, le=4)
    snr_db: float = Field(10, ge=-50, le=80)
    noise_power: float | None = Field(None, ge=1e-30, le=1e30)
    pilot_db: float = Field(6, ge=-50, le=100)
    period_ms: int = Field(5, ge=1, le=320)
    delay_ms: int | None = Field(None, ge=0)
    slot_ms: float = 1.0
    loss: float = Field(0, ge=0, le=1)
    load: float | None = Field(None, ge=5, le=90)
    files_per_s: float | None = Field(None, gt=0, le=1000)
    file_kb: int = Field(500, ge=1, le=100_000)
    tdd: bool = False
    ue_dbm: float = Field(23, ge=-40, le=40)
    srs_antennas: int = Field(4, ge=1, le=4)
    srs_every: int = Field(1, ge=1, le=64)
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

    @model_validator(mode="after")
    def _has_a_slot_of_nr(self) -> Self:
        if self.slot_ms not in (1, 0.5):
            raise ValueError(f"A slot takes 1 or 0.5 ms, and not {self.slot_ms:g}")
        return self

    @property
    def files(self) -> bool:
        return bool(self.load or self.files_per_s)


class RunSettings(CellSettings):
    """A cell's settings on the grid of its links, whose channels each hold for `step_ms`."""

    ues: int
    max_rank: int
    delay_ms: int = Field(ge=0)
    step_ms: int = Field(ge=1)
    subband_khz: float = Field(ge=BLOCK_KHZ, le=100_000)

    @classmethod
    def of(cls, cell: CellSettings, step_ms: int, subband_khz: float, network: bool) -> Self:
        noises = {"snr_db"} & cell.model_fields_set, cell.noise_power
        if network and any(noises):
            raise OptionError("A network has its own noise, so no --snr-db or --noise-power.")
        if all(noises):
            raise OptionError("Give --snr-db or --noise-power, and not both.")
        if cell.load and cell.files_per_s:
            raise OptionError("Give --load or --files-per-s, and not both.")
        if cell.files and not network:
            raise OptionError("Each file goes to a new UE, which takes --network.")
        if cell.tdd and not network:
            raise OptionError("SRS has the UEs' real powers, so --tdd takes --network.")
        if cell.files and cell.ues:
            raise OptionError("Each file goes to a new UE, so --ues is for full buffers alone.")
        usual = {
            "ues": NETWORK_UES if network else CELL_UES,
            "max_rank": 4 if cell.mode == "su" else 2 if network else 1,
            "delay_ms": -(-_USUAL_DELAY_MS // step_ms) * step_ms,
        }
        given = cell.model_dump(exclude_none=True)
        return cls.checked(**(usual | given), step_ms=step_ms, subband_khz=subband_khz)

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

    @property
    def sharing(self) -> float:
        """A UE finds its rank and CQI at 1 / this of the power, if it will share that with many."""
        return 10 ** (-_SHARED_POWER_DB / 10) if self.mode == "mu" and not self.files else 1.0

    @property
    def downlink_share(self) -> float:
        return 1 - self.tdd / TDD_SLOTS

    def elements(self, subbands: int, ports: int) -> float:
        """A slot's resource elements for data. CSI-RS takes one a port, block and period."""
        blocks = subbands * self.subband_khz * self.slot_ms / BLOCK_KHZ
        slots = self.period_ms / self.slot_ms * self.downlink_share
        return blocks * (_ELEMENTS_PER_BLOCK - ports / slots)
