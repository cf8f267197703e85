"""Read and write the bodies of requests, within the service's limits."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import numpy as np
import orjson
from fastapi import HTTPException, Response
from pydantic_core import from_json

from csilink.channel.channels import Channels
from csilink.errors import ChannelError
from csilink.formats import npy
from csilink.formats.reports import Reports
from csilink_web.quotas import too_large
from csilink_web.settings import Settings

JSON = "application/json"
_EXPECTED = f'Send JSON with "real" and "imag", or an array as {npy.MEDIA_TYPE}.'
_NUMPY = orjson.OPT_SERIALIZE_NUMPY
_OPENING, _CLOSING = b"[{", b"]}"
# Brackets as int8 steps of ±1, whose running sum is the depth.
_AS_STEPS = bytes.maketrans(_OPENING + _CLOSING, b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(_OPENING + _CLOSING))


def is_npy(header: bytes) -> bool:
    """Whether a Content-Type or an Accept names `.npy`."""
    return npy.MEDIA_TYPE.encode() in header.lower()


def parse_channels(body: bytes, as_npy: bool, settings: Settings) -> Channels:
    if as_npy:
        return Channels.of(npy.loads(body))
    if body.startswith(b"\x93NUMPY"):
        raise ChannelError(f"The body is .npy data, but its Content-Type is not. {_EXPECTED}")
    return Channels.of(complex_array(_parse_json(body, settings)))


def parse_reports(body: bytes, settings: Settings) -> Reports:
    return Reports.from_json(_checked_json(body, settings))


def parts(precoders: np.ndarray) -> dict[str, np.ndarray]:
    return {"real": precoders.real.copy(), "imag": precoders.imag.copy()}


def write_parts(precoders: np.ndarray) -> dict[str, bytes]:
    """The JSON of one slice's precoders, for `join_parts`."""
    written = parts(precoders).items()
    return {name: orjson.dumps(part, option=_NUMPY)[1:-1] for name, part in written}


def join_parts(slices: Sequence[dict[str, bytes]]) -> dict[str, orjson.Fragment]:
    return {
        name: orjson.Fragment(b"[%b]" % b",".join(written[name] for written in slices))
        for name in ("real", "imag")
    }


def indicators(slices: Sequence[tuple[np.ndarray | None, ...]]) -> dict[str, np.ndarray]:
    """The ranks, CQIs and subband CQIs of slices of reports, as far as they have them."""
    fields = zip(("rank", "cqi", "subband_cqi"), zip(*slices, strict=True), strict=False)
    return {name: np.concatenate(arrays) for name, arrays in fields if arrays[0] is not None}


def json_response(content: dict[str, Any]) -> Response:
    """Arrays become nested lists, and NaN null."""
    return Response(orjson.dumps(content, option=_NUMPY), media_type=JSON)


def parse_object(body: bytes, settings: Settings) -> dict[str, Any]:
    if not isinstance(document := _parse_json(body, settings), dict):
        raise HTTPException(HTTPStatus.BAD_REQUEST, "A message's JSON must be an object.")
    return document


def _parse_json(body: bytes, settings: Settings) -> Any:
    try:
        # This parser takes the NaN that Python writes, so the error can say where it stands.
        return from_json(_checked_json(body, settings))
    except ValueError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"The body is not JSON: {error}.") from None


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


def _checked_json(body: bytes, settings: Settings) -> bytes:
    """Refuse, before parsing, JSON that would take far more memory than its bytes do."""
    steps = body.translate(_AS_STEPS, _NOT_BRACKETS)
    if body.count(b",") + len(steps) // 2 > settings.max_json_values:
        detail = f"The JSON has over {settings.max_json_values:,} values. Split it, or send .npy."
        raise too_large(detail)
    depth = settings.max_json_depth
    if len(steps) > depth and np.frombuffer(steps, np.int8).cumsum(dtype=np.int32).max() > depth:
        detail = f"The JSON is nested deeper than the limit of {depth}."
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, detail)
    return body.removeprefix(BOM_UTF8)
