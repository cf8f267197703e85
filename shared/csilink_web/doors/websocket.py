"""`/v1/stream`: a WebSocket that holds one session, and answers each message with one."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus

from starlette.types import Message, Receive, Scope, Send
from websockets.frames import CloseCode, Opcode

from csilink.errors import ServiceError
from csilink.formats.messages import CLOSE_CODE_BASE, CONTINUED, ENDED
from csilink_web.doors.connections import CONNECTION, StreamConnection
from csilink_web.metrics import count_request
from csilink_web.problems import HUNG_UP, HungUpError, Problem
from csilink_web.session import Session, pieces, read_body, unless_hung_up

ROUTE = "/v1/stream"
_CLOSE_TIMEOUT_S = 1
# How far to read past the message in hand, to see whether its caller has left.
_AHEAD_EVENTS, _AHEAD_BYTES = 16, 1 << 16


class Conversation:
    """The messages of a stream that is open."""

    def __init__(
        self, session: Session, idle_s: float, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self._session, self._idle_s, self._receive, self._send = session, idle_s, receive, send
        self._connection: StreamConnection | None = scope.get("state", {}).get(CONNECTION)
        self._ahead = deque[Message]()
        # Whether more will come of the WebSocket's message, and whether another continues it.
        self._more = self._continued = False

    async def run(self) -> None:
        try:
            await self._send({"type": "websocket.accept"})
            while True:
                await self._exchange()
        except (HungUpError, OSError):
            pass
        except asyncio.CancelledError:
            await self._close(CloseCode.SERVICE_RESTART, "The service is shutting down.")
        except ServiceError as error:
            await self._close(CLOSE_CODE_BASE + error.status, error.detail)

    async def _exchange(self) -> None:
        deadline = asyncio.get_running_loop().time() + self._idle_s
        self._ahead.appendleft(first := await self._event(deadline))
        is_text = first.get("is_text") or first.get("text") is not None
        started, status = time.perf_counter(), HUNG_UP
        del first
        self._answering(True)
        try:
            if not (problem := await self._answer(is_text, deadline)):
                status = HTTPStatus.OK
                return
            status = problem.status
            # After a failure, nothing says how far the step had come.
            if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.INTERNAL_SERVER_ERROR):
                raise ServiceError(status, problem.detail)
            await self._write([(problem.model_dump_json().encode(), False)], Opcode.TEXT)
        finally:
            count_request(ROUTE, int(status), time.perf_counter() - started)
            self._answering(False)

    async def _answer(self, is_text: bool, deadline: float) -> Problem | None:
        """Reply to the next message; or else read past it, and return why it is refused."""
        claim, size, more = self._session.claim(), 0, True

        async def read() -> tuple[bytes, bool]:
            nonlocal size, more
            piece, more = self._piece(await self._event(deadline))
            size += len(piece)
            return piece, more

        try:
            with claim:
                answer = self._session.answer(claim, await read_body(claim, read), is_text)
                reply = await unless_hung_up(answer, self._hang_up)
                opcode = Opcode.BINARY if reply.is_binary else Opcode.TEXT
                await self._write(pieces(claim, reply), opcode)
            return None
        except HungUpError:
            raise
        except Exception as error:
            problem = Problem.of(error)
        try:
            while more and problem.status != HTTPStatus.REQUEST_TIMEOUT:
                await read()
            # One that can never be taken must not be told to try again.
            claim.check_body(size)
        except ServiceError as error:
            problem = Problem.of(error)
        return problem

    async def _event(self, deadline: float) -> Message:
        try:
            if self._ahead:
                event = self._ahead.popleft()
            else:
                async with asyncio.timeout_at(deadline):
                    event = await self._receive()
        except TimeoutError:
            detail = f"The stream was idle for {self._idle_s:g} s, and was closed."
            raise ServiceError(HTTPStatus.REQUEST_TIMEOUT, detail) from None
        if event["type"] == "websocket.disconnect":
            raise HungUpError
        return event

    def _piece(self, event: Message) -> tuple[bytes, bool]:
        piece = _data(event)
        if not self._more:
            mark = CONTINUED if piece.startswith(CONTINUED) else ENDED * self._continued
            piece, self._continued = piece.removeprefix(mark), mark == CONTINUED
        self._more = event.get("more_body", False)
        return piece, self._more or self._continued

    async def _hang_up(self) -> None:
        ahead = self._ahead
        while len(ahead) < _AHEAD_EVENTS and sum(len(_data(one)) for one in ahead) < _AHEAD_BYTES:
            ahead.append(await self._receive())
            if ahead[-1]["type"] == "websocket.disconnect":
                return
        await asyncio.Future()

    async def _write(self, reply: Iterable[tuple[bytes, bool]], opcode: Opcode) -> None:
        if self._connection:
            for piece, more in reply:
                await self._connection.send_piece(piece, opcode, not more, self._idle_s)
                opcode = Opcode.CONT
            return
        data = b"".join(piece for piece, _ in reply)
        content = {"text": data.decode()} if opcode is Opcode.TEXT else {"bytes": data}
        try:
            await self._send({"type": "websocket.send", **content})
        except OSError:
            raise HungUpError from None

    async def _close(self, code: int, reason: str) -> None:
        with suppress(OSError):
            async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                await self._send({"type": "websocket.close", "code": code, "reason": reason})
        if self._connection and (transport := self._connection.transport).get_write_buffer_size():
            asyncio.get_running_loop().call_later(_CLOSE_TIMEOUT_S, transport.abort)

    def _answering(self, answering: bool) -> None:
        if self._connection:
            self._connection.answering(answering)


def _data(event: Message) -> bytes:
    text = event.get("text")
    return bytes(event.get("bytes") or b"") if text is None else text.encode()
