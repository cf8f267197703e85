"""`/v1/stream`: a WebSocket that holds one stream's state, and answers each message with one."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol

from starlette.exceptions import HTTPException
from starlette.websockets import WebSocket, WebSocketDisconnect

from csilink.errors import OptionError, quote
from csilink.formats.messages import CLOSE_CODE_BASE, Message, split_message
from csilink_web.bodies import parse_object
from csilink_web.cost import read_json_s
from csilink_web.metrics import STREAM_BYTES, STREAMS, count_request
from csilink_web.problems import FAILED, from_error
from csilink_web.quotas import Claim, Quotas, too_large
from csilink_web.work import Dispatcher

ROUTE = "/v1/stream"
_CLOSE_TIMEOUT_S = 1


class Step(NamedTuple):
    """A message that has passed the gate. `hold` claims the bytes that the stream is to keep."""

    fields: dict[str, Any]
    array: bytes
    is_text: bool
    claim: Claim
    hold: Callable[[int], None]

    def allow(self, *names: str) -> None:
        if unknown := self.fields.keys() - set(names):
            known = " and ".join(map(repr, names))
            raise OptionError(f"A message with {known} cannot have {quote(min(unknown))}.")


class Session(Protocol):
    async def answer(self, step: Step) -> Message:
        """The reply. A refusal must leave the stream as it was."""


# From a connection's query.
Opener = Callable[[bytes], Awaitable[Session]]


class Streams:
    """A worker's open streams. Each message counts as a request while it is being answered."""

    def __init__(self, opener: Opener, quotas: Quotas, dispatcher: Dispatcher) -> None:
        self._open, self._quotas, self._dispatcher = opener, quotas, dispatcher
        self._settings = quotas.settings
        self._held: dict[int, int] = {}

    async def serve(self, socket: WebSocket, admit: Callable[[], None]) -> None:
        """`admit` raises for a caller who may not open a stream."""
        started = time.perf_counter()
        try:
            try:
                admit()
                self._enter(id(socket))
                session = await self._open(socket.scope["query_string"])
            except Exception as error:
                refusal = from_error(error)
                count_request(ROUTE, refusal.status_code, time.perf_counter() - started)
                return await socket.send_denial_response(refusal)
            with suppress(WebSocketDisconnect):
                await socket.accept()
                await self._converse(socket, session)
        finally:
            if (held := self._held.pop(id(socket), None)) is not None:
                STREAMS.dec()
                STREAM_BYTES.dec(held)

    def _enter(self, key: int) -> None:
        if len(self._held) >= (most := self._settings.max_streams):
            detail = f"The service is at its limit of {most:,} streams. Try again shortly."
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail)
        self._held[key] = 0
        STREAMS.inc()

    def _hold(self, key: int, size: int) -> None:
        if (more := size - self._held[key]) <= 0:
            return
        limit = self._settings.max_stream_bytes
        if size > limit:
            raise too_large(
                f"This stream would hold {size:,} bytes, over the limit of {limit:,}. Give it "
                "fewer UEs."
            )
        if sum(self._held.values()) + more > limit:
            detail = (
                f"The service's streams are at their limit of {limit:,} bytes. Try again later."
            )
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail)
        self._held[key] = size
        STREAM_BYTES.inc(more)

    async def _converse(self, socket: WebSocket, session: Session) -> None:
        idle_s, reply = self._settings.stream_idle_s, None
        while True:
            try:
                # The clock runs on a caller who takes no reply, too.
                async with asyncio.timeout(idle_s):
                    if isinstance(reply, str):
                        await socket.send_text(reply)
                    elif reply:
                        await socket.send_bytes(reply)
                    event, reply = await socket.receive(), None
            except TimeoutError:
                detail = f"The stream was idle for {idle_s:g} s, and was closed."
                return await _close(socket, HTTPStatus.REQUEST_TIMEOUT, detail)
            if event["type"] == "websocket.disconnect":
                return
            started, status = time.perf_counter(), int(HTTPStatus.OK)
            try:
                reply = await self._answer(id(socket), session, event)
            except Exception as error:
                refusal = from_error(error)
                status, reply = refusal.status_code, bytes(refusal.body).decode()
            count_request(ROUTE, status, time.perf_counter() - started)
            if status == HTTPStatus.INTERNAL_SERVER_ERROR:
                # Nothing says how far the step had come.
                return await _close(socket, status, FAILED)
            # A stream that waits must not keep a large message, which no quota counts any more.
            del event

    async def _answer(self, key: int, session: Session, event: Any) -> Message:
        text, claim = event.get("text"), Claim(self._quotas)
        line, array = split_message(event["bytes"] if text is None else text)
        with claim:
            claim.body(len(line) + len(array))
            fields = await self._dispatcher.run(
                read_json_s(line), parse_object, line, self._settings
            )
            step = Step(fields, array, text is not None, claim, lambda size: self._hold(key, size))
            return await session.answer(step)


async def _close(socket: WebSocket, status: int, detail: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSE_TIMEOUT_S):
            await socket.close(CLOSE_CODE_BASE + status, detail)
