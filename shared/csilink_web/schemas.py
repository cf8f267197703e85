"""The shapes of replies and bodies, as the OpenAPI pages show them."""

from typing import Any, Self

from pydantic import BaseModel

from csilink.codecs.base import Codec
from csilink.formats import npy
from csilink_web import problems
from csilink_web.bodies import JSON

Matrices = list[list[list[float]]]
BINARY = {npy.MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "RFC 9457 problem details; `detail` names the cause.",
        "content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}


class ChannelParts(BaseModel):
    """(report, subband, rx, tx). One report may leave the first axis out."""

    real: list[Matrices] | Matrices
    imag: list[Matrices] | Matrices


class PrecoderParts(BaseModel):
    """(report, subband, tx, layer), with unit-norm columns and the strongest layer first."""

    real: list[Matrices]
    imag: list[Matrices]


class Status(BaseModel):
    status: str


class RankBits(BaseModel):
    rank: int
    least: int
    default: int
    most: int


class ModelInfo(BaseModel):
    name: str
    pairing_id: str
    panel: str
    port_order: str
    subbands: int
    bits: list[RankBits]

    @classmethod
    def of(cls, codec: Codec) -> Self:
        return cls.model_validate(codec.describe())


class ModelList(BaseModel):
    default: str
    models: list[ModelInfo]


def request_body(model: type[BaseModel], example: Any, binary: bool) -> dict[str, Any]:
    """For routes that parse their own bodies, which is many times faster on arrays."""
    content = {JSON: {"schema": model.model_json_schema(), "example": example}}
    return {"requestBody": {"required": True, "content": content | (BINARY if binary else {})}}
