"""Around every `/v1` route: who may call, the quotas, the caller who leaves, and the clock."""

import asyncio
import time
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Annotated, NamedTuple

from fastapi import Depends, FastAPI, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from csilink_web.access import Access
from csilink_web.metrics import count_request
from csilink_web.problems import from_error, problem
from csilink_web.quotas import Claim, Quotas
from csilink_web.settings import Settings
from csilink_web.streams import ROUTE, Opener, Streams
from csilink_web.work import Dispatcher

# Most requests are answered sooner, and so never pay for a task that watches their caller.
_WATCH_AFTER_S = 0.05
# The server buffers all that it is given, so a longer reply is given to it a piece at a time.
_PIECE_BYTES = 4 << 20


class Call(NamedTuple):
    """A POST that has passed the gate, with its whole body and its claim on the quotas."""

    query: bytes
    headers: dict[bytes, bytes]
    body: bytes
    claim: Claim


def _not_through_the_gate() -> Call:
    raise HTTPException(HTTPStatus.NOT_FOUND)


# A POST route's one parameter.
Admitted = Annotated[Call, Depends(_not_through_the_gate)]


class Gate:
    """An ASGI app in front of FastAPI's.

    It calls the POST routes itself, with a `Call` alone. FastAPI's way to them takes longer
    than a report does, and would halve the requests a second.
    """

    def __init__(
        self, app: FastAPI, settings: Settings, opener: Opener, dispatcher: Dispatcher
    ) -> None:
        self._app, self._access, self._quotas = app, Access(settings), Quotas(settings)
        self._streams = Streams(opener, self._quotas, dispatcher)
        routes = (route for route in app.routes if isinstance(route, APIRoute))
        self._direct = {route.path: route for route in routes if route.methods == {"POST"}}
        self._body_timeout_s = settings.body_timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            socket = WebSocket(scope, receive, send)
            return await self._streams.serve(socket, lambda: self._admit_stream(scope))
        if scope["type"] != "http" or "/v1" not in scope["path"]:
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def watched_send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._answer(scope, receive, watched_send)
        except (Exception, asyncio.CancelledError) as error:
            refusal = _refusal(error)
            if status:
                # The reply has begun, so the server will cut it short. Only the metrics say why.
                status = refusal.status_code
            else:
                await refusal(scope, receive, watched_send)
        finally:
            # The route's pattern and not the path, so that callers cannot mint labels.
            pattern = getattr(scope.get("route"), "path", "other")
            count_request(pattern, status, time.perf_counter() - started)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Under Ray, or behind a proxy, the path starts with the service's prefix.
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        route = self._direct.get(path) if scope["method"] == "POST" else None
        scope["route"], headers = route, dict(scope["headers"])
        self._access.check(scope, headers)
        claim = Claim(self._quotas)
        claim.expect(int(headers.get(b"content-length", 0)))
        with claim:
            if route is None:
                return await self._app(scope, receive, send)
            call = Call(scope["query_string"], headers, await self._read(receive, claim), claim)
            response = await _unless_hung_up(route.endpoint(call), receive)
            if len(response.body) <= _PIECE_BYTES:
                return await response(scope, receive, send)
            await self._write_in_pieces(response, send)

    def _admit_stream(self, scope: Scope) -> None:
        self._access.check(scope, dict(scope["headers"]))
        if scope["path"].removeprefix(scope.get("root_path", "")) != ROUTE:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"The one WebSocket is {ROUTE}.")

    async def _read(self, receive: Receive, claim: Claim) -> bytes:
        pieces, more = [], True
        try:
            async with asyncio.timeout(self._body_timeout_s):
                while more:
                    if (message := await receive())["type"] == "http.disconnect":
                        raise ClientDisconnect
                    pieces.append(message.get("body", b""))
                    claim.body(len(pieces[-1]))
                    more = message.get("more_body", False)
        except TimeoutError:
            detail = f"The body did not arrive within {self._body_timeout_s:g} s."
            raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, detail) from None
        return b"".join(pieces)

    async def _write_in_pieces(self, response: Response, send: Send) -> None:
        """The reply holds its claim until it is taken, or its caller has stopped taking it."""
        status, body = response.status_code, response.body
        await send(
            {"type": "http.response.start", "status": status, "headers": response.raw_headers}
        )
        try:
            for start in range(0, len(body), _PIECE_BYTES):
                end = start + _PIECE_BYTES
                piece = {"body": body[start:end], "more_body": end < len(body)}
                async with asyncio.timeout(self._body_timeout_s):
                    await send({"type": "http.response.body", **piece})
        except TimeoutError:
            raise ClientDisconnect from None


async def _unless_hung_up(answer: Awaitable[Response], receive: Receive) -> Response:
    """Cancel the work on an answer if its caller leaves."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    hung_up = False
    watcher: asyncio.Handle | asyncio.Task[None]

    async def watch() -> None:
        nonlocal hung_up
        while (await receive())["type"] != "http.disconnect":
            pass
        hung_up = task.cancel()

    def start_watching() -> None:
        nonlocal watcher
        watcher = loop.create_task(watch())

    watcher = loop.call_later(_WATCH_AFTER_S, start_watching)
    try:
        return await answer
    except asyncio.CancelledError:
        if hung_up and not task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


def _refusal(error: Exception | asyncio.CancelledError) -> Response:
    if isinstance(error, asyncio.CancelledError):
        return problem(HTTPStatus.SERVICE_UNAVAILABLE, "The service is shutting down. Try again.")
    return from_error(error)
