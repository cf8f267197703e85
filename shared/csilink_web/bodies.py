"""Read the bodies of requests within the service's limits, and write replies."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic_core import from_json

from csilink.channel.channels import Channels
from csilink.errors import ChannelError, ServiceError
from csilink.formats import npy
from csilink_web.problems import too_large
from csilink_web.settings import ServiceSettings

JSON = "application/json"
_EXPECTED = f'Send JSON with "real" and "imag", or an array as {npy.MEDIA_TYPE}.'
_NUMPY = orjson.OPT_SERIALIZE_NUMPY
_OPENING, _CLOSING = b"[{", b"]}"
# Brackets as int8 steps of ±1, whose running sum is the depth.
_AS_STEPS = bytes.maketrans(_OPENING + _CLOSING, b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(_OPENING + _CLOSING))
# A Python object, its place in a list, and its place in the arrays that are made of that.
_VALUE_BYTES = 64


class Reply(NamedTuple):
    """JSON, or else binary data. It stays in parts, since joining a large one would double it."""

    parts: list[bytes]
    is_binary: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


def parsed_bytes(text: bytes, settings: ServiceSettings) -> int:
    """What JSON will take once it is parsed. It is refused if it is too deep or has too much."""
    if text.startswith(npy.MAGIC):
        detail = "This body is .npy, and not JSON. Give the header Content-Type: application/x-npy."
        raise ServiceError(HTTPStatus.UNPROCESSABLE_ENTITY, detail)
    steps = text.translate(_AS_STEPS, _NOT_BRACKETS)
    if (values := text.count(b",") + len(steps) // 2) > settings.max_json_values:
        detail = f"The JSON has over {settings.max_json_values:,} values. Split it, or send .npy."
        raise too_large(detail)
    depth = settings.max_json_depth
    if len(steps) > depth and np.frombuffer(steps, np.int8).cumsum(dtype=np.int32).max() > depth:
        detail = f"The JSON is nested deeper than the limit of {depth}."
        raise ServiceError(HTTPStatus.UNPROCESSABLE_ENTITY, detail)
    return len(text) + _VALUE_BYTES * values


def without_bom(text: bytes) -> bytes:
    return text.removeprefix(BOM_UTF8)


def parse_channels(text: bytes) -> Channels:
    return Channels.of(complex_array(_parse(text)))


def parse_object(text: bytes) -> dict[str, Any]:
    if not isinstance(document := _parse(text), dict):
        raise ServiceError(HTTPStatus.BAD_REQUEST, "A message's JSON must be an object.")
    return document


def complex_array(document: Any) -> np.ndarray:
    if not isinstance(document, dict) or not {"real", "imag"} <= document.keys():
        raise ChannelError(_EXPECTED)
    try:
        real, imag = (np.array(document[part], np.float64) for part in ("real", "imag"))
    except (ValueError, TypeError, OverflowError):
        raise ChannelError('"real" and "imag" must be arrays of numbers, with even rows.') from None
    if real.shape != imag.shape:
        raise ChannelError(f'"real" has the shape {real.shape}, but "imag" has {imag.shape}.')
    return np.stack([real, imag], axis=-1).view(np.complex128)[..., 0]


def json_reply(fields: dict[str, Any]) -> Reply:
    """Arrays become nested lists, and NaN null."""
    return Reply([orjson.dumps(fields, option=_NUMPY)])


def write_parts(precoders: np.ndarray) -> tuple[bytes, bytes]:
    """The JSON of one slice's real and imaginary parts, for `precoders_reply`."""
    real, imag = precoders.real.copy(), precoders.imag.copy()
    return orjson.dumps(real, option=_NUMPY)[1:-1], orjson.dumps(imag, option=_NUMPY)[1:-1]


def precoders_reply(slices: Sequence[tuple[bytes, bytes]], fields: dict[str, Any]) -> Reply:
    """JSON with "real", "imag" and these fields."""
    real, imag = ([part for one in slices for part in (b",", one[at])][1:] for at in (0, 1))
    rest = b"," + orjson.dumps(fields, option=_NUMPY)[1:] if fields else b"}"
    return Reply([b'{"real":[', *real, b'],"imag":[', *imag, b"]" + rest])


def _parse(text: bytes) -> Any:
    try:
        # This parser takes the NaN that Python writes, so the error can say where it stands.
        return from_json(text)
    except ValueError as error:
        raise ServiceError(HTTPStatus.BAD_REQUEST, f"The body is not JSON: {error}.") from None
