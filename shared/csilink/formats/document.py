"""Reports as JSON: the schema, and what each format must state."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from csilink.errors import ReportError, explain
from csilink.formats.slot import LONGEST_ID, Slot
from csilink.options import Cqi

_Numbers = Annotated[list[int], Field(fail_fast=True)]
_SINCE_FORMAT_2 = ("panel", "subbands", "bits")


class ReportsDocument(BaseModel):
    """The reply of `/v1/encode`, the request of `/v1/decode`, and `reports.json`.

    Format 2 states `panel`, `subbands` and the budget, `bits`; `bits` and `rank` are one value,
    or one for each report. Format 1 has none of the three, and one rank. `cqi` says that each
    report begins with a CQI, and the rank "auto" that it indicates its own, up to `max_rank`.
    `stream` marks one step of a stream, which only a stream's receiver reads. In format 3 it
    names the step's UEs, each of which has its own clock, and `monitor` says that each report
    holds its quality. `calibration` is the ID of the one that they were written with. Reports that
    need none of these are written in format 2.
    """

    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2, 3] = 1
    pairing_id: Annotated[str, Field(max_length=LONGEST_ID)]
    panel: Annotated[str, Field(max_length=16)] | None = None
    subbands: int | None = None
    bits: int | _Numbers | None = None
    rank: int | _Numbers | Literal["auto"]
    max_rank: int | _Numbers | None = None
    cqi: Cqi | None = None
    monitor: bool = False
    calibration: Annotated[str, Field(max_length=LONGEST_ID)] | None = None
    stream: Slot | None = None
    reports: Annotated[list[str], Field(fail_fast=True)]
    ports: _Numbers | None = None


class _Received(ReportsDocument):
    """The reply of `/v1/feedback` holds reports too."""

    real: Any = None
    imag: Any = None
    sgcs: Any = None
    csi: Any = None


def read_document(text: str | bytes) -> ReportsDocument:
    try:
        document = _Received.model_validate_json(text)
    except ValidationError as error:
        if any(fault["loc"] == ("steps",) for fault in error.errors()):
            raise ReportError("This is a whole stream: use load_stream or --stream.") from None
        raise ReportError(f"These are not reports: {explain(error)}.") from None
    number, slot = document.format, document.stream
    for name in _SINCE_FORMAT_2:
        if (name in document.model_fields_set) != (number > 1):
            verb = "must state" if number > 1 else "do not have"
            raise ReportError(f"Reports of format {number} {verb} {name!r}.")
    if number > 1 and document.bits is None:
        raise ReportError(f"Reports of format {number} must state 'bits'.")
    if number < 3 and (document.monitor or document.calibration is not None):
        name = "monitor" if document.monitor else "calibration"
        raise ReportError(f"Reports of format {number} do not have {name!r}.")
    if slot and number < 3:
        document.stream = slot.of_format_2(document.pairing_id, len(document.reports))
    return document
