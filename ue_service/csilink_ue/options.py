"""The query of `/v1/encode`, `/v1/feedback` and `/v1/stream`, from `csilink.options`."""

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

from csilink.errors import OptionError, explain
from csilink.options import Option, Options, StreamOptions, declared

_PATTERNS = {int: "[0-9]+(,[0-9]+)*", float: "-?[0-9][0-9.,eE+-]*"}


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = Field(None, description="a served model's name or pairing ID, or auto")
    panel: str | None = Field(None, description="the BS's antennas, like 8x4 or 8x2-dualpol")

    @cached_property
    def options(self) -> dict[str, Any]:
        """Those that were given for the link."""
        return {name: getattr(self, name) for name in self.model_fields_set - {"model", "panel"}}


def _annotation(option: Option) -> Any:
    kind: Any = option.kind or Literal[option.words]
    if not option.each:
        return kind

    def listed(text: str, numbers: ValidatorFunctionWrapHandler) -> Any:
        """A word; or one number for all reports, or one for each with commas between."""
        if text in option.words:
            return text
        values = numbers(text.split(","))
        return values if values[1:] else values[0]

    schema = {"type": "string", "pattern": f"^({'|'.join([*option.words, _PATTERNS[kind]])})$"}
    return Annotated[list[kind], WrapValidator(listed), WithJsonSchema(schema)]


def _query(name: str, options: type) -> type[Query]:
    fields: dict[str, Any] = {
        name: (_annotation(option) | None, Field(None, description=option.summary))
        for name, option in declared(options).items()
    }
    return create_model(name, __base__=Query, **fields)


EncodeQuery, StreamQuery = _query("EncodeQuery", Options), _query("StreamQuery", StreamOptions)


@lru_cache(maxsize=256)
def parse_query(query: bytes, kind: type[Query]) -> Query:
    """An option without a value keeps its default, and one that is repeated is a list."""
    given = parse_qs(query.decode("latin-1"))
    try:
        return kind.model_validate({name: ",".join(values) for name, values in given.items()})
    except ValidationError as error:
        raise OptionError(f"The query is wrong: {explain(error)}.") from None
