"""The query of `/v1/encode` and `/v1/feedback`."""

from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from csilink.errors import OptionError, explain


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str | None = Field(None, description="A served model's name or pairing ID, or `auto`.")
    bits: int | None = Field(None, description="The budget for all layers of a report.")
    rank: int = Field(1, description="Layers, from 1 to 4.")
    effort: int = Field(0, description="0 is the quickest; 1 and 2 search for better bits.")
    ports: str | None = Field(None, description="The port order: a name, or a list with commas.")
    subband_size: int | None = Field(None, description="Frequencies to a subband, where uneven.")


@lru_cache(maxsize=256)
def parse_options(query: bytes) -> Options:
    """An option without a value keeps its default."""
    try:
        return Options.model_validate(dict(parse_qsl(query.decode("latin-1"))))
    except ValidationError as error:
        raise OptionError(f"The query is wrong: {explain(error)}.") from None


def query_parameters() -> list[dict[str, Any]]:
    """For the OpenAPI pages."""
    return [
        {
            "name": name,
            "in": "query",
            "description": field["description"],
            "schema": {"type": field.get("anyOf", [field])[0]["type"]},
        }
        for name, field in Options.model_json_schema()["properties"].items()
    ]
