"""The shapes of replies and bodies, as the OpenAPI pages show them."""

from typing import Self

from pydantic import BaseModel

from csilink.codecs.base import Model

Matrices = list[list[list[float]]]


class ChannelParts(BaseModel):
    """(report, subband, rx, tx). One report may leave the first axis out."""

    real: list[Matrices] | Matrices
    imag: list[Matrices] | Matrices


class PrecoderParts(BaseModel):
    """(report, subband, tx, layer), with unit-norm columns, the strongest first, up to its rank."""

    real: list[Matrices]
    imag: list[Matrices]


class Indicators(BaseModel):
    """One for each report, where the reports hold them. `subband_cqi` is (report, subband)."""

    rank: list[int] | None = None
    cqi: list[int] | None = None
    subband_cqi: list[list[int]] | None = None
    quality: list[float | None] | None = None


class Status(BaseModel):
    status: str


class RankBits(BaseModel):
    rank: int
    least: int
    default: int
    most: int


class ModelInfo(BaseModel):
    """Null stands for any panel or subband count. `bits` is empty until both are known."""

    name: str
    pairing_id: str
    panel: str | None
    port_order: str | None
    subbands: int | None
    bits: list[RankBits]

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls.model_validate(model.describe())


class ModelList(BaseModel):
    """`panel` is the one that the service gives a model which takes any."""

    default: str
    panel: str | None
    models: list[ModelInfo]
