"""The query of `/v1/encode`, `/v1/feedback` and `/v1/stream`."""

from functools import cached_property, lru_cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qs

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
)

from csilink.adaptation import options as adaptation
from csilink.errors import OptionError, explain
from csilink.formats.packets import Cqi

Number = TypeVar("Number", int, float)
# One number for all reports, or one for each with commas between.
Listed = Annotated[
    list[Number],
    BeforeValidator(lambda text: text.split(",")),
    AfterValidator(lambda values: values if len(values) > 1 else values[0]),
]
Numbers = Annotated[
    Listed[int], WithJsonSchema({"type": "string", "pattern": "^[0-9]+(,[0-9]+)*$"})
]
Ranks = Annotated[
    Numbers,
    WrapValidator(lambda text, numbers: text if text == "auto" else numbers(text)),
    WithJsonSchema({"type": "string", "pattern": "^(auto|[0-9]+(,[0-9]+)*)$"}),
]
Levels = Annotated[
    Listed[float], WithJsonSchema({"type": "string", "pattern": "^-?[0-9][0-9.,eE+-]*$"})
]


class EncodeQuery(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = Field(None, description="A served model's name or pairing ID, or `auto`.")
    panel: str | None = Field(None, description="The BS's antennas, like 8x4 or 8x2-dualpol.")
    bits: Numbers | None = Field(None, description="The budget for all layers; or one a report.")
    rank: Ranks | None = Field(None, description="Layers, 1 unless given; one a report; or auto.")
    effort: int = Field(0, description="0 is the quickest; 1 and 2 search for better bits.")
    ports: str | None = Field(None, description="The port order: a name, or a list with commas.")
    subbands: int | None = Field(None, description="How many subbands the frequencies make.")
    subband_size: int | None = Field(None, description="Or how many frequencies make one.")
    max_rank: Numbers | None = Field(None, description="The most that the rank auto may choose.")
    snr_db: Levels | None = Field(None, description="Adds a CQI, at this SNR on a unit-power link.")
    noise_power: Levels | None = Field(
        None, description="Or at this noise, in the channel's units."
    )
    cqi: Cqi | None = Field(None, description="subband adds a CQI for each subband.")
    denoise_snr_db: Levels | None = Field(None, description="The SNR of a noisy channel estimate.")

    @cached_property
    def coding(self) -> dict[str, Any]:
        """Those that were given for `Encoder.plan`."""
        names = "bits", "rank", "effort", *adaptation.Options.__annotations__
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}


class StreamQuery(EncodeQuery):
    ahead: float = 0.0
    refresh: int | None = None


Parsed = TypeVar("Parsed", bound=EncodeQuery)


@lru_cache(maxsize=256)
def parse_options(query: bytes) -> EncodeQuery:
    return parse_query(query, EncodeQuery)


def parse_query(query: bytes, kind: type[Parsed]) -> Parsed:
    """An option without a value keeps its default, and one that is repeated is a list."""
    given = parse_qs(query.decode("latin-1"))
    try:
        return kind.model_validate({name: ",".join(values) for name, values in given.items()})
    except ValidationError as error:
        raise OptionError(f"The query is wrong: {explain(error)}.") from None
