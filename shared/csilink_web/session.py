"""A caller's way through a service, which every door shares.

For a request, a door enters a `Claim`, and within it reads the body by `read_body`, runs an
operation by `unless_hung_up`, and sends the reply's `pieces`. For a stream it enters a `Session`,
and does the same with each message or frame. It answers any error with `Problem.of`.
"""

import asyncio
import io
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, Self

from csilink.errors import OptionError
from csilink.formats.messages import split_message
from csilink_web import frames
from csilink_web.bodies import Reply, parse_object
from csilink_web.calls import StreamEnd, StreamMessage
from csilink_web.frame_end import FrameCall, FrameEnd, Opening, blank, estimate_bytes
from csilink_web.problems import HungUpError
from csilink_web.queries import OPEN_QUERIES, parse_query
from csilink_web.quotas import Claim, StreamClaim
from csilink_web.service import Service

# Most requests are answered sooner, and so never pay for a task that watches their caller.
_WATCH_AFTER_S = 0.05
# A server buffers all that it is given, so a longer reply is given to it a piece at a time.
_PIECE_BYTES, SHORT_BYTES = 4 << 20, 1 << 14


class Session:
    """A stream or a connection to the socket. It holds its quotas within its `with` block."""

    _end: StreamEnd
    _frame_end: FrameEnd

    def __init__(self, service: Service) -> None:
        self._service, self._held = service, StreamClaim(service.quotas)

    def __enter__(self) -> Self:
        self._held.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.__exit__()

    async def open(self, query: bytes) -> None:
        self._end = await self._service.open_stream(query)

    def claim(self) -> Claim:
        """For the next message, which counts as a request."""
        return Claim(self._service.quotas, self._held)

    async def answer(self, claim: Claim, body: bytes, is_text: bool) -> Reply:
        line, array = body, b""
        if not is_text:
            # For a moment there are two copies.
            claim.memory(size := len(body))
            line, array = split_message(body)
            del body
            claim.memory(-size)
        fields, end = await self._service.read_json(claim, line, parse_object), self._end
        if array or "real" in fields:
            kind = "channels"
        else:
            kind = next((name for name in ("reports", *end.kinds) if name in fields), "")
        if kind not in end.kinds:
            raise OptionError(end.expects)
        try:
            reply = await end.kinds[kind](StreamMessage(claim, fields, array, is_text))
        finally:
            self._held.settle(*end.held())
        return reply or Reply([b"{}"])

    async def open_frames(self, claim: Claim, body: memoryview) -> tuple[bytes, int]:
        """Answer OPEN. Gives the reply, and the longest frame, whose buffer the session claims."""
        service = self._service
        (streamed, *shape), rest = frames.fields(frames.OPENING, body)
        if streamed > 1:
            raise frames.malformed(f"OPEN's first field is 0 or 1, and not {streamed}")
        asked = parse_query(frames.options(rest), OPEN_QUERIES[streamed])
        claim.check_body(size := estimate_bytes(zeros := blank((1, *shape))))
        await service.warm.wait()
        warm = await service.bind(asked, zeros)
        encoder = service.encoder_for(warm, getattr(asked, "calibration", None))
        opening = Opening(asked, zeros, bool(streamed), warm, encoder)
        end = self._frame_end = service.frame_end(opening)
        self._held.buffer_bytes = frames.SPARE_BYTES + size
        claim.state(*end.held())
        await end.rehearse(claim, service.start)
        reply = frames.OPENED.pack(warm.codec.subbands, end.plan.request.longest, end.pairing)
        return reply, self._held.buffer_bytes

    def answer_frame(
        self, claim: Claim, kind: int, body: memoryview, alone: bool
    ) -> Awaitable[bytes]:
        """`settle_frames` must follow, and can wait until the reply has left."""
        if not (answer := self._frame_end.kinds.get(kind)):
            raise OptionError(self._frame_end.expects)
        (ue, flag, ago), rest = frames.fields(frames.CALL, body)
        return answer(FrameCall(claim, alone, ue, flag, ago, rest))

    def settle_frames(self) -> None:
        self._held.settle(*self._frame_end.held())


async def read_body(claim: Claim, read: Callable[[], Awaitable[tuple[bytes, bool]]]) -> bytes:
    """Count a body as it arrives. `read` gives its next piece, and whether more will follow."""
    body, more = io.BytesIO(), True
    while more:
        piece, more = await read()
        claim.check_body(body.tell() + len(piece))
        claim.memory(len(piece))
        if not (more or body.tell()):
            return piece
        body.write(piece)
    return body.getvalue()


async def unless_hung_up(
    answer: Awaitable[Reply], hang_up: Callable[[], Coroutine[Any, Any, None]]
) -> Reply:
    """Cancel the work on an answer if `hang_up` returns, which it does once the caller has left."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    hung_up = False
    watcher: asyncio.Handle | asyncio.Task[None]

    async def watch() -> None:
        nonlocal hung_up
        await hang_up()
        hung_up = task.cancel()

    def start_watching() -> None:
        nonlocal watcher
        watcher = loop.create_task(watch())

    watcher = loop.call_later(_WATCH_AFTER_S, start_watching)
    try:
        return await answer
    except asyncio.CancelledError:
        if hung_up and not task.uncancel():
            raise HungUpError from None
        raise
    finally:
        watcher.cancel()


def pieces(claim: Claim, reply: Reply) -> Iterator[tuple[bytes, bool]]:
    """Each piece of a reply, and whether more will follow.

    Of a reply that may have to wait for its caller, the claim keeps it and the copy of one piece.
    """
    if (left := reply.size) > SHORT_BYTES:
        claim.keep(left + min(left, _PIECE_BYTES))
    for part in reply.parts if left > _PIECE_BYTES else [b"".join(reply.parts)]:
        for start in range(0, len(part), _PIECE_BYTES):
            left -= len(piece := part[start : start + _PIECE_BYTES])
            yield piece, left > 0
