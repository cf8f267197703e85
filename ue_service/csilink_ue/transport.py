"""The UE's connections to its BS.

They are aiohttp's, since httpx's pool never gets back the connection of a call that is cancelled at
the wrong moment (encode/httpcore#1093).
"""

from contextlib import suppress
from functools import cached_property

import aiohttp

_CONNECTIONS = 64


class Transport:
    """For requests that do no harm if they arrive twice. It follows no redirect and no proxy."""

    def __init__(self, headers: dict[str, str]) -> None:
        self._headers = headers

    async def call(self, url: str, body: bytes | None, limit: int) -> tuple[int, bytes]:
        """POST a body, or else GET: the status, and the answer until it passes `limit` bytes."""
        kept, fresh = self._sessions
        # Every kept connection dies with a server that restarts, so try again on a new one.
        with suppress(aiohttp.ClientConnectionError):
            return await _call(kept, url, body, limit)
        return await _call(fresh, url, body, limit)

    async def close(self) -> None:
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
                headers=self._headers,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                skip_auto_headers=["Accept-Encoding"],
                auto_decompress=False,
            )
            for force_close in (False, True)
        ]


async def _call(
    session: aiohttp.ClientSession, url: str, body: bytes | None, limit: int
) -> tuple[int, bytes]:
    method, answer = "GET" if body is None else "POST", bytearray()
    async with session.request(method, url, data=body, allow_redirects=False) as response:
        while len(answer) <= limit and (piece := await response.content.readany()):
            answer += piece
    return response.status, bytes(answer)
