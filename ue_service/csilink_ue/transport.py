"""An httpx transport on aiohttp's connections.

httpx's own pool gives a connection back only after an `await`, so a call that is cancelled there
holds it for ever (encode/httpcore#1093). aiohttp gives it back in plain code, and is quicker too.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cached_property

import aiohttp
import httpx

_CONNECTIONS = 64


class Transport(httpx.AsyncBaseTransport):
    """For requests that do no harm if they arrive twice. It follows no redirect and no proxy."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        kept, fresh = self._sessions
        try:
            # Every kept connection dies with a server that restarts, so try again on a new one.
            with suppress(aiohttp.ClientConnectionError):
                return await _send(kept, request)
            return await _send(fresh, request)
        except aiohttp.ClientError as error:
            raise httpx.TransportError(type(error).__name__) from error

    async def aclose(self) -> None:
        for session in self._sessions:
            await session.close()

    @cached_property
    def _sessions(self) -> list[aiohttp.ClientSession]:
        """One that keeps its connections, and one that does not. Both need the running loop."""
        return [
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=_CONNECTIONS, force_close=force_close, use_dns_cache=False
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                skip_auto_headers=["Accept-Encoding"],
                auto_decompress=False,
            )
            for force_close in (False, True)
        ]


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._response.content.readany():
                yield chunk
        except aiohttp.ClientError as error:
            raise httpx.ReadError(type(error).__name__) from error

    async def aclose(self) -> None:
        self._response.release()


async def _send(session: aiohttp.ClientSession, request: httpx.Request) -> httpx.Response:
    response = await session.request(
        request.method,
        str(request.url),
        headers=request.headers.multi_items(),
        data=await request.aread() or None,
        allow_redirects=False,
    )
    return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))
