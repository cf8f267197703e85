"""The UE's link to the BS. Whatever goes wrong there becomes a 502, a 504 or a 409."""

import asyncio
import math
from contextlib import suppress
from http import HTTPStatus

import httpx
import numpy as np
import orjson
from fastapi import HTTPException

from csilink import Decoder, Reports
from csilink.codecs.base import Codec
from csilink.errors import FileError, PairingError
from csilink.formats import npy
from csilink_web.bodies import JSON
from csilink_web.settings import BS_PORT, Settings

_SHORT_REPLY_BYTES = 1 << 16
_CONNECTIONS = 8


class Uplink:
    def __init__(self, settings: Settings) -> None:
        self._timeout_s = settings.bs_timeout_s
        # httpx looks at every connection and every waiting request on each call, so keep both few.
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self._base = str(settings.bs_url or f"http://127.0.0.1:{BS_PORT}").rstrip("/")
        self._decode_url = httpx.URL(f"{self._base}/v1/decode")
        self._headers = {"Accept": npy.MEDIA_TYPE, "Content-Type": JSON}
        if settings.authorization:
            self._headers["Authorization"] = settings.authorization
        # The bare transport is quicker than a client, and hands the token to no proxy or redirect.
        self._transport = httpx.AsyncHTTPTransport()

    async def decode(self, codec: Codec, reports: Reports) -> np.ndarray:
        """The BS's precoders, checked to be of the right shape and of unit norm."""
        shape = Decoder(codec).shape(reports)
        content = orjson.dumps(reports.to_dict())
        request = httpx.Request("POST", self._decode_url, headers=self._headers, content=content)
        status, body = await self._send(request, 16 * math.prod(shape) + _SHORT_REPLY_BYTES)
        _require_success(status, HTTPStatus.CONFLICT, codec)
        with suppress(FileError):
            precoders = npy.loads(body)
            if precoders.shape == shape and precoders.dtype == np.complex64:
                sent = np.array([bool(report) for report in reports])[:, None, None]
                if (abs(np.linalg.norm(precoders, axis=2) - sent) < 1e-3).all():
                    return precoders
        raise _failed("The BS answered with something other than these reports' precoders.")

    async def require(self, codec: Codec) -> None:
        """Raise unless the BS holds this codec."""
        request = httpx.Request(
            "GET", f"{self._base}/v1/models/{codec.pairing_id}", headers=self._headers
        )
        status, body = await self._send(request, _SHORT_REPLY_BYTES)
        _require_success(status, HTTPStatus.NOT_FOUND, codec)
        if codec.pairing_id.encode() not in body:
            raise _failed("The BS answered with something other than a model.")

    async def close(self) -> None:
        await self._transport.aclose()

    async def _send(self, request: httpx.Request, limit: int) -> tuple[int, bytes]:
        try:
            async with asyncio.timeout(self._timeout_s), self._turns:
                # A kept connection dies with a BS that restarts. Decoding twice does no harm.
                with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                    return await self._exchange(request, limit)
                return await self._exchange(request, limit)
        except TimeoutError:
            detail = f"The BS did not answer within {self._timeout_s:g} s."
            raise HTTPException(HTTPStatus.GATEWAY_TIMEOUT, detail) from None
        except httpx.HTTPError as error:
            raise _failed(f"The link to the BS failed: {type(error).__name__}.") from None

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


def _require_success(status: int, unknown_model: HTTPStatus, codec: Codec) -> None:
    if status == unknown_model:
        raise PairingError(
            f"The BS does not hold {codec.name}, whose pairing ID is {codec.pairing_id}. "
            "Give it the same model with --model."
        )
    if status == HTTPStatus.UNAUTHORIZED:
        raise _failed("The BS refused the UE's token. Give both the same CSILINK_TOKEN.")
    if status != HTTPStatus.OK:
        raise _failed(f"The BS answered with the status {status}.")


def _failed(detail: str) -> HTTPException:
    return HTTPException(HTTPStatus.BAD_GATEWAY, detail)
