"""Options as a URL's query, for every door, from `csilink.options`."""

from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    create_model,
)

from csilink.errors import OptionError, explain, quote
from csilink.options import (
    Grouping,
    Layout,
    Option,
    Options,
    StepOptions,
    StreamOptions,
    UplinkOptions,
    declared,
)

_PATTERNS = {int: "[0-9]+(,[0-9]+)*", float: "-?[0-9][0-9.,eE+-]*"}
# The options that may change from call to call.
FOR_A_STEP = StepOptions.__optional_keys__ - Layout.__optional_keys__
_FOR_A_CALL = FOR_A_STEP | (UplinkOptions.__optional_keys__ - Layout.__optional_keys__)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = Field(None, description="a served model's name or pairing ID, or auto")
    panel: str | None = Field(None, description="the BS's antennas, like 8x4 or 8x2-dualpol")

    @cached_property
    def options(self) -> dict[str, Any]:
        """Those that were given for the link."""
        return self.among(StreamOptions)

    @cached_property
    def picks_codec(self) -> tuple[object, ...]:
        """The parts of the query that decide the codec."""
        return self.model, self.panel, *sorted(self.among(Grouping).items())

    def among(self, options: Any) -> dict[str, Any]:
        """Those that were given, of a class of `csilink.options`."""
        given = self.model_fields_set & options.__optional_keys__
        return {name: getattr(self, name) for name in given}


class SocketQuery(Query):
    """A frame has only the bits, so a BS is told here what its reports would state."""

    calibration: str | None = None


def _annotation(option: Option) -> Any:
    kind: Any = option.kind or Literal[option.words]
    if not option.each:
        return kind

    def listed(text: str, numbers: ValidatorFunctionWrapHandler) -> Any:
        """A word; or one number for all reports, or one for each with commas between."""
        if text in option.words:
            return text
        # A query's + is a space, and C writes a million as 1e+06.
        values = numbers(text.replace("e ", "e+").replace("E ", "E+").split(","))
        return values if values[1:] else values[0]

    schema = {"type": "string", "pattern": f"^({'|'.join([*option.words, _PATTERNS[kind]])})$"}
    return Annotated[list[kind], WrapValidator(listed), WithJsonSchema(schema)]


def _query(name: str, options: type, base: type[Query] = Query) -> type[Query]:
    fields: dict[str, Any] = {
        name: (_annotation(option) | None, Field(None, description=option.summary))
        for name, option in declared(options).items()
    }
    return create_model(name, __base__=base, **fields)


EncodeQuery, StreamQuery = _query("EncodeQuery", Options), _query("StreamQuery", StreamOptions)
# By whether the connection is a stream. A UE passes over the uplink's, so both ends take the same.
_Sounded = _query("Sounded", UplinkOptions, SocketQuery)
OPEN_QUERIES = _query("Single", Options, _Sounded), _query("Steps", StreamOptions, _Sounded)


@lru_cache(maxsize=256)
def parse_query(query: bytes, kind: type[Query]) -> Query:
    """An option without a value keeps its default, and one that is repeated is a list."""
    given = parse_qs(query.decode("latin-1"))
    try:
        return kind.model_validate({name: ",".join(values) for name, values in given.items()})
    except ValidationError as error:
        raise OptionError(f"The query is wrong: {explain(error)}.") from None


def call_query(query: bytes, streamed: bool) -> Query:
    """The options of one call on the socket."""
    asked = parse_query(query, OPEN_QUERIES[streamed])
    if whole := asked.model_fields_set - _FOR_A_CALL:
        raise OptionError(f"{quote(min(whole))} holds for a whole connection, and goes in OPEN.")
    return asked
