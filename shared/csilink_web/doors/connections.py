"""uvicorn's connections, with what ASGI lacks for keeping a caller within limits.

Each puts itself in its scope's state. Under any other server, such as Ray's, none is there.
"""

import asyncio
import struct
from collections.abc import Awaitable
from typing import Any, cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame, Opcode

from csilink_web.problems import HungUpError

CONNECTION = "csilink.connection"
_WHOLE_REPLY = b"HTTP/1.1 200 OK\r\n%scontent-length: %d\r\ncontent-type: %s\r\n\r\n%s"
# RFC 6455, 5.2: bits of a frame's first two bytes, and the widths of a length that follows them.
_FINAL, _CONTROL, _MASKED = 0x80, 0x08, 0x80
_LENGTH_BYTES, _MASK_BYTES, _LONGEST_CONTROL = {126: 2, 127: 8}, 4, 125


class HttpConnection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {CONNECTION: self}

    def whole_body(self, scope: Scope) -> bytes:
        """Take this request's body if it has all arrived, which needs no timer; or else nothing."""
        if (cycle := self.cycle).scope is not scope or cycle.more_body:
            return b""
        body, cycle.body = bytes(cycle.body), bytearray()
        return body

    def send_whole(self, scope: Scope, media_type: bytes, body: bytes) -> bool:
        """Send a short reply in one write, where ASGI takes two; unless anything is unusual."""
        cycle = self.cycle
        if (
            cycle.scope is not scope
            or cycle.disconnected
            or not cycle.keep_alive
            or self.flow.write_paused
        ):
            return False
        usual = b"".join([b"%s: %s\r\n" % header for header in cycle.default_headers])
        self.transport.write(_WHOLE_REPLY % (usual, len(body), media_type, body))
        cycle.response_started = cycle.response_complete = True
        cycle.message_event.set()
        cycle.on_response()
        return True

    async def drain(self, timeout_s: float) -> None:
        if self.flow.write_paused:
            await _wait_or_abort(self.flow.drain(), timeout_s, self.transport)


class StreamConnection(WebSocketsSansIOProtocol):
    """A WebSocket whose messages go both ways in pieces, with `more_body` as for HTTP.

    uvicorn would gather each message whole, and parse as many as have come. This reads on only
    when the app has taken the last piece. Text comes as bytes too, marked `is_text`. While the app
    says that it is `answering`, a shutdown waits.
    """

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.app_state = self.app_state | {CONNECTION: self}
        self._unread = bytearray()
        self._answering = self._stopping = False

    def data_received(self, data: bytes) -> None:
        if self.handshake_initiated:
            self._unread += data
            self._parse()
        else:
            super().data_received(data)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._parse()

    async def receive(self) -> Any:
        event = await self.queue.get()
        self._parse()
        return event

    def handle_cont(self, event: Frame) -> None:
        if not self.close_sent:
            piece = {"bytes": event.data, "more_body": not event.fin}
            kind = {"type": "websocket.receive", "is_text": event.opcode is Opcode.TEXT}
            self.queue.put_nowait(cast(Any, kind | piece))

    handle_text = handle_bytes = handle_cont

    async def send_piece(
        self, piece: bytes, opcode: Opcode, is_last: bool, timeout_s: float
    ) -> None:
        if self.transport.is_closing():
            raise HungUpError
        self.transport.write(Frame(opcode, piece, is_last).serialize(mask=False))
        if not self.writable.is_set():
            await _wait_or_abort(self.writable.wait(), timeout_s, self.transport)

    def answering(self, answering: bool) -> None:
        self._answering = answering
        if self._stopping:
            self.shutdown()

    def shutdown(self) -> None:
        self._stopping = True
        if not (self._answering or self.transport.is_closing()):
            super().shutdown()

    def _parse(self) -> None:
        while self._may_read and (frame := take_frame(self._unread)):
            super().data_received(frame)
        waits = bool(self._unread) and not self._may_read
        if waits != self.read_paused and not self.transport.is_closing():
            self.read_paused = waits
            (self.transport.pause_reading if waits else self.transport.resume_reading)()

    @property
    def _may_read(self) -> bool:
        # A ping is answered at once, so one who takes no replies must not be read either.
        is_taken = self.queue.empty() or self.close_sent
        return is_taken and self.writable.is_set() and not self.transport.is_closing()


async def _wait_or_abort(
    taken: Awaitable[object], timeout_s: float, transport: asyncio.Transport
) -> None:
    """Closing would wait, with its buffer, for a caller who may never read."""
    try:
        await asyncio.wait_for(taken, timeout_s)
    except TimeoutError:
        transport.abort()
        raise HungUpError from None


def take_frame(unread: bytearray) -> bytes:
    """Remove the first frame, or as much as has come of it, as a fragment (RFC 6455, 5.4)."""
    if len(unread) < 2:
        return b""
    first, masked, length = unread[0], unread[1] & _MASKED, unread[1] & ~_MASKED
    mask_at = 2 + _LENGTH_BYTES.get(length, 0)
    if len(unread) < (start := mask_at + (_MASK_BYTES if masked else 0)):
        return b""
    length = int.from_bytes(unread[2:mask_at]) or (length if mask_at == 2 else 0)
    if len(unread) >= start + length:
        frame = bytes(unread[: start + length])
        del unread[: start + length]
        return frame
    # A whole number of masks, so that the rest begins where the mask does.
    taken = (len(unread) - start) // _MASK_BYTES * _MASK_BYTES
    if not taken or (first & _CONTROL and length <= _LONGEST_CONTROL):
        return b""

    def header(flags: int, size: int) -> bytes:
        return struct.pack("!BBQ", flags, masked | 127, size) + unread[mask_at:start]

    fragment = header(first & ~_FINAL, taken) + unread[start : start + taken]
    unread[: start + taken] = header(first & _FINAL, length - taken)
    return fragment
