"""The Unix socket: a connection holds one session, and answers each frame with one."""

import asyncio
import socket
import time
from http import HTTPStatus
from typing import Any, cast

from uvicorn.server import ServerState

from csilink.errors import ServiceError
from csilink_web import frames
from csilink_web.doors.connections import HttpConnection
from csilink_web.doors.http import HttpDoor
from csilink_web.frames import HEAD, Kind
from csilink_web.metrics import count_request
from csilink_web.problems import HUNG_UP, Problem, shutting_down, too_large
from csilink_web.service import Service
from csilink_web.session import Session

_ROUTES = {kind.value: f"socket/{kind.name.lower()}" for kind in Kind}
_OK, _FAILED = HTTPStatus.OK.value, HTTPStatus.INTERNAL_SERVER_ERROR.value
# Those whose frames have arrived in this turn of the event loop, and have not been taken up.
_waiting: set["FrameConnection"] = set()


class AnyConnection(HttpConnection):
    """uvicorn gives all its sockets one kind of connection, so this hands the Unix one's on."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if transport.get_extra_info("socket").family in (socket.AF_INET, socket.AF_INET6):
            return super().connection_made(transport)
        connection = FrameConnection(cast(HttpDoor, self.app).service, self.server_state)
        transport.set_protocol(connection)
        connection.connection_made(transport)


class FrameConnection(asyncio.BufferedProtocol):
    """A caller sends a frame once it has taken the last reply, so one buffer is all that it needs.

    The work reads its estimate from that buffer, and no other copy of it is made.
    """

    def __init__(self, service: Service, server: ServerState) -> None:
        self._session, self._quotas, self._server = Session(service), service.quotas, server
        self._loop, self._idle_s = asyncio.get_running_loop(), service.settings.stream_idle_s
        self._buffer, self._filled = _buffer(frames.SPARE_BYTES), 0
        # The frame in hand: its kind, its number, and where it ends once its head has come.
        self._kind = self._number = self._end = 0
        self._arrived: asyncio.Future[None] = self._loop.create_future()
        self._is_open = self._stopping = False
        self._replied_at = time.perf_counter()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = self._loop.call_later(self._idle_s, self._check_idle)
        self._task = self._loop.create_task(self._run())
        self._task.add_done_callback(self._server.tasks.discard)
        self._server.tasks.add(self._task)
        self._server.connections.add(cast(Any, self))

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(cast(Any, self))
        _waiting.discard(self)
        self._timer.cancel()
        self._task.cancel()

    def shutdown(self) -> None:
        """uvicorn calls this as it stops. A frame that has arrived is still answered."""
        self._stopping = True
        if not self._arrived.done():
            self._transport.abort()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        try:
            if not self._end and self._filled >= HEAD.size:
                self._read_head()
            if self._filled > self._end > 0 or self._transport.get_write_buffer_size():
                raise frames.malformed("It came before the last reply had been taken")
        except ServiceError as error:
            count_request(self._route, self._refuse(error), 0.0)
            return self._transport.close()
        if self._filled == self._end:
            _waiting.add(self)
            self._arrived.set_result(None)

    def _read_head(self) -> None:
        magic, version, self._kind, self._number, size = HEAD.unpack_from(self._buffer)
        if magic != frames.MAGIC:
            raise frames.malformed("It does not begin with CSIL. This socket speaks no HTTP")
        if version != frames.VERSION:
            detail = f"This service reads frames of version {frames.VERSION}, and not {version}."
            raise ServiceError(HTTPStatus.HTTP_VERSION_NOT_SUPPORTED, detail)
        if size > (most := len(self._buffer) - 1 - HEAD.size):
            raise too_large(f"The frame has {size:,} bytes, over this connection's {most:,}.")
        self._end = HEAD.size + size

    async def _run(self) -> None:
        try:
            with self._session:
                while await self._exchange() and not self._stopping:
                    pass
        except ServiceError as error:
            # Closing at once could lose the refusal, if the caller has yet to send.
            await self._arrived
            count_request(self._route, self._refuse(error), 0.0)
        finally:
            self._transport.close()

    async def _exchange(self) -> bool:
        """Answer the next frame, and say whether the connection can go on."""
        await self._arrived
        _waiting.discard(self)
        alone = not (_waiting or self._quotas.requests)
        started, status, session = time.perf_counter(), HUNG_UP, self._session
        try:
            with session.claim() as claim:
                body = self._buffer[HEAD.size : self._end]
                if self._is_open:
                    reply = await session.answer_frame(claim, self._kind, body, alone)
                elif self._kind == Kind.OPEN:
                    reply, longest = await session.open_frames(claim, body)
                    self._buffer, self._is_open = _buffer(longest), True
                else:
                    raise frames.malformed("A connection begins with OPEN")
                status = self._reply(_OK, reply)
        except asyncio.CancelledError:
            if not self._transport.is_closing():
                status = self._refuse(shutting_down())
            raise
        except Exception as error:
            status = self._refuse(error)
        finally:
            self._replied_at = time.perf_counter()
            count_request(self._route, status, self._replied_at - started)
        if self._is_open:
            session.settle_frames()
        self._filled = self._end = 0
        self._arrived = self._loop.create_future()
        # After a failure, nothing says how far the step had come.
        return self._is_open and status != _FAILED

    def _reply(self, status: int, body: bytes) -> int:
        if not self._transport.is_closing():
            self._transport.write(frames.head(status, self._number, len(body)) + body)
        return status

    def _refuse(self, error: Exception) -> int:
        problem = Problem.of(error)
        detail = problem.detail.encode(errors="replace")[: frames.MAX_DETAIL_BYTES]
        return self._reply(problem.status, detail.decode(errors="ignore").encode())

    def _check_idle(self) -> None:
        """One timer, set again whenever it is early, costs less than one for each frame."""
        answering = self._arrived.done() and not self._transport.is_closing()
        idle_s = 0 if answering else time.perf_counter() - self._replied_at
        if idle_s < self._idle_s:
            self._timer = self._loop.call_later(self._idle_s - idle_s, self._check_idle)
        else:
            self._transport.abort()

    @property
    def _route(self) -> str:
        return _ROUTES.get(self._kind, "other")


def _buffer(longest: int) -> memoryview:
    """With a byte to spare, which shows a caller that sends too much."""
    return memoryview(bytearray(longest + 1))
