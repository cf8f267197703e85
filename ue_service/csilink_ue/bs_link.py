"""The UE's link to the BS. Whatever goes wrong there becomes a 502, a 504 or a 409."""

import asyncio
import math
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import quote

import aiohttp
import numpy as np
import orjson
from pydantic import HttpUrl, ValidationError

from csilink import Decoder, Reports
from csilink.codecs.base import Model
from csilink.errors import FileError, PairingError, ServiceError
from csilink.formats import npy
from csilink.link.read import Reader
from csilink_ue.transport import Transport
from csilink_web.bodies import JSON
from csilink_web.problems import Problem
from csilink_web.settings import ServiceSettings

# Room for all of an answer but its precoders, and how much of a refusal is passed on.
_SHORT_REPLY_BYTES, _DETAIL_CHARACTERS = 1 << 16, 300
_ENTRY_BYTES = np.dtype(np.complex64).itemsize
_NORM_TOLERANCE = 2e-3


class BsLink:
    def __init__(self, url: HttpUrl, settings: ServiceSettings) -> None:
        self._timeout_s = settings.bs_timeout_s
        # Without the URL's user and password: the token is the one credential of a UE.
        self._base = f"{url.scheme}://{url.host}:{url.port}{url.path}".rstrip("/")
        headers = {"Accept": npy.MEDIA_TYPE, "Content-Type": JSON}
        if settings.token:
            headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        self._transport = Transport(headers)

    async def decode(self, decoder: Decoder, reports: Reports) -> np.ndarray:
        """The BS's precoders, checked to be of the right shape and of unit norm."""
        codec = (reader := decoder.reader(reports)).codec
        shape = len(reports), codec.subbands, codec.panel.ports, reports.layers
        limit = _ENTRY_BYTES * math.prod(shape) + _SHORT_REPLY_BYTES
        status, body = await self._call("/v1/decode", orjson.dumps(reports.to_dict()), limit)
        if status == HTTPStatus.CONFLICT and reports.calibration and b"calibration" in body:
            raise PairingError(
                f"The BS does not hold the calibration {reports.calibration}. Give it the same "
                "file with --calibration."
            )
        _require_success(status, body, HTTPStatus.CONFLICT, codec)
        with suppress(FileError), np.errstate(all="ignore"):
            precoders = npy.loads(body)
            if precoders.shape == shape and precoders.dtype == np.complex64:
                norms = np.vecdot(precoders.mT, precoders.mT).real
                if (abs(norms - _layers_sent(reader, reports)[:, None]) < _NORM_TOLERANCE).all():
                    return precoders
        raise _failed("The BS answered with something other than these reports' precoders.")

    async def require(self, model: Model) -> None:
        """Raise unless the BS holds this model."""
        path = f"/v1/models/{quote(model.pairing_id, safe='')}"
        status, body = await self._call(path, None, _SHORT_REPLY_BYTES)
        if status == HTTPStatus.NOT_FOUND and b"is served" not in body:
            raise _failed("The UE's --bs-url has no /v1/models under it. Give the BS's own root.")
        _require_success(status, body, HTTPStatus.NOT_FOUND, model)
        if model.pairing_id.encode() not in body:
            raise _failed("The BS answered with something other than a model.")

    async def close(self) -> None:
        await self._transport.close()

    async def _call(self, path: str, body: bytes | None, limit: int) -> tuple[int, bytes]:
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._transport.call(self._base + path, body, limit)
        except TimeoutError:
            detail = f"The BS did not answer within {self._timeout_s:g} s."
            raise ServiceError(HTTPStatus.GATEWAY_TIMEOUT, detail) from None
        except aiohttp.ClientError as error:
            raise _failed(f"The link to the BS failed: {type(error).__name__}.") from None


def _layers_sent(reader: Reader, reports: Reports) -> np.ndarray:
    """bool (report, layer)."""
    ranks = reader.fields(reports.bitstrings).rank if reports.auto else reader.request.each["rank"]
    sent = ranks * np.array([bool(report) for report in reports])
    return np.arange(reports.layers) < sent[:, None]


def _require_success(status: int, body: bytes, unknown_model: HTTPStatus, model: Model) -> None:
    if status == unknown_model:
        raise PairingError(
            f"The BS does not hold {model.name}, whose pairing ID is {model.pairing_id}. "
            "Give it the same model with --model."
        )
    if status == HTTPStatus.UNAUTHORIZED:
        raise _failed("The BS refused the UE's token. Give both the same CSILINK_TOKEN.")
    if status != HTTPStatus.OK:
        detail = f"The BS answered with the status {status}."
        with suppress(ValidationError):
            detail += f" It says: {Problem.model_validate_json(body).detail[:_DETAIL_CHARACTERS]}"
        raise _failed(detail)


def _failed(detail: str) -> ServiceError:
    return ServiceError(HTTPStatus.BAD_GATEWAY, detail)
