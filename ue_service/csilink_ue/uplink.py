"""The UE's link to the BS. Whatever goes wrong there becomes a 502, a 504 or a 409."""

import asyncio
import math
from contextlib import suppress
from http import HTTPStatus

import httpx
import numpy as np
import orjson
from fastapi import HTTPException

from csilink import Reports
from csilink.adaptation.header import split
from csilink.codecs.base import Codec, Model
from csilink.errors import FileError, PairingError
from csilink.formats import npy
from csilink.formats.per_report import each
from csilink_ue.transport import Transport
from csilink_web.bodies import JSON
from csilink_web.settings import BS_PORT, Settings

_SHORT_REPLY_BYTES = 1 << 16
_NORM_TOLERANCE = 2e-3


class Uplink:
    def __init__(self, settings: Settings) -> None:
        self._timeout_s = settings.bs_timeout_s
        url = httpx.URL(str(settings.bs_url or f"http://127.0.0.1:{BS_PORT}"))
        # The token is the one credential that the UE presents.
        self._base = str(url.copy_with(userinfo=b"")).rstrip("/")
        self._decode_url = httpx.URL(f"{self._base}/v1/decode")
        self._headers = httpx.Headers({"Accept": npy.MEDIA_TYPE, "Content-Type": JSON})
        if settings.authorization:
            self._headers["Authorization"] = settings.authorization
        self._transport = Transport()

    async def decode(self, codec: Codec, reports: Reports) -> np.ndarray:
        """The BS's precoders, checked to be of the right shape and of unit norm."""
        shape = len(reports), codec.subbands, codec.panel.ports, reports.layers
        content = orjson.dumps(reports.to_dict())
        request = self._request("POST", self._decode_url, content)
        status, body = await self._send(request, 16 * math.prod(shape) + _SHORT_REPLY_BYTES)
        _require_success(status, HTTPStatus.CONFLICT, codec)
        with suppress(FileError), np.errstate(all="ignore"):
            precoders = npy.loads(body)
            if precoders.shape == shape and precoders.dtype == np.complex64:
                norms = np.vecdot(precoders.mT, precoders.mT).real
                if (abs(norms - _layers_sent(codec, reports)[:, None]) < _NORM_TOLERANCE).all():
                    return precoders
        raise _failed("The BS answered with something other than these reports' precoders.")

    async def require(self, model: Model) -> None:
        """Raise unless the BS holds this model."""
        request = self._request("GET", httpx.URL(f"{self._base}/v1/models/{model.pairing_id}"))
        status, body = await self._send(request, _SHORT_REPLY_BYTES)
        _require_success(status, HTTPStatus.NOT_FOUND, model)
        if model.pairing_id.encode() not in body:
            raise _failed("The BS answered with something other than a model.")

    async def close(self) -> None:
        await self._transport.aclose()

    def _request(self, method: str, url: httpx.URL, content: bytes = b"") -> httpx.Request:
        # Given a stream, httpx spends no time on headers that the transport adds anyway.
        return httpx.Request(method, url, headers=self._headers, stream=httpx.ByteStream(content))

    async def _send(self, request: httpx.Request, limit: int) -> tuple[int, bytes]:
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._exchange(request, limit)
        except TimeoutError:
            detail = f"The BS did not answer within {self._timeout_s:g} s."
            raise HTTPException(HTTPStatus.GATEWAY_TIMEOUT, detail) from None
        except httpx.TransportError as error:
            raise _failed(f"The link to the BS failed: {error}.") from None

    async def _exchange(self, request: httpx.Request, limit: int) -> tuple[int, bytes]:
        response, body = await self._transport.handle_async_request(request), bytearray()
        try:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > limit:
                    raise _failed("The BS's answer is longer than any right one.")
        finally:
            await response.aclose()
        return response.status_code, bytes(body)


def _layers_sent(codec: Codec, reports: Reports) -> np.ndarray:
    """bool (report, layer)."""
    own = split(codec, reports).rank if reports.auto else reports.most_rank
    ranks = zip(reports, each(own, len(reports)), strict=True)
    sent = np.array([rank if report else 0 for report, rank in ranks])
    return np.arange(reports.layers) < sent[:, None]


def _require_success(status: int, unknown_model: HTTPStatus, model: Model) -> None:
    if status == unknown_model:
        raise PairingError(
            f"The BS does not hold {model.name}, whose pairing ID is {model.pairing_id}. "
            "Give it the same model with --model."
        )
    if status == HTTPStatus.UNAUTHORIZED:
        raise _failed("The BS refused the UE's token. Give both the same CSILINK_TOKEN.")
    if status != HTTPStatus.OK:
        raise _failed(f"The BS answered with the status {status}.")


def _failed(detail: str) -> HTTPException:
    return HTTPException(HTTPStatus.BAD_GATEWAY, detail)
