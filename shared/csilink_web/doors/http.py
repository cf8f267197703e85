"""A service as an ASGI app: its operations, its streams, and its pages."""

import asyncio
import time
from contextlib import ExitStack
from http import HTTPStatus

from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from csilink.errors import ServiceError
from csilink.formats import npy
from csilink_web.bodies import JSON
from csilink_web.calls import Call
from csilink_web.doors.access import Access
from csilink_web.doors.connections import CONNECTION, HttpConnection
from csilink_web.doors.pages import pages, refusal
from csilink_web.doors.websocket import ROUTE, Conversation
from csilink_web.metrics import count_request
from csilink_web.problems import HUNG_UP, HungUpError, shutting_down
from csilink_web.quotas import Claim
from csilink_web.service import Operation, Service
from csilink_web.session import SHORT_BYTES, Session, pieces, read_body, unless_hung_up

_NPY, _JSON = npy.MEDIA_TYPE.encode(), JSON.encode()
_OK = HTTPStatus.OK.value


class HttpDoor:
    """Operations are not FastAPI's routes, since its way to one takes longer than a report does."""

    def __init__(self, service: Service) -> None:
        self.service, self._settings = service, service.settings
        self._access, self._pages = Access(service.settings), pages(service)
        self._operations = {f"/v1/{name}": one for name, one in service.operations().items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await self._stream(scope, receive, send)
        if scope["type"] != "http" or "/v1" not in scope["path"]:
            return await self._pages(scope, receive, send)
        started, status, path = time.perf_counter(), 0, _path(scope)

        async def watched_send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if await self._answer(self._operations.get(path), scope, receive, watched_send):
                status = _OK
        except HungUpError:
            status = HUNG_UP
        except (Exception, asyncio.CancelledError) as error:
            stopped = shutting_down()
            response = refusal(error if isinstance(error, Exception) else stopped)
            # A reply that has begun is cut short by the server. Only the metrics say why.
            if not status:
                await response(scope, receive, send)
            status = response.status_code
        finally:
            # A route's pattern and not the path, so that callers cannot mint labels.
            route = path if path in self._operations else getattr(scope.get("route"), "path", None)
            count_request(route or "other", status, time.perf_counter() - started)

    async def _answer(
        self, operation: Operation | None, scope: Scope, receive: Receive, send: Send
    ) -> bool:
        """True if it was the service's own reply, and no page."""
        self._access.check(scope, headers := dict(scope["headers"]))
        claim = Claim(self.service.quotas)
        claim.check_body(int(headers.get(b"content-length", 0)))

        async def hang_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        with claim:
            if operation is None or scope["method"] != "POST":
                await self._pages(scope, receive, send)
                return False
            is_npy = _NPY in headers.get(b"content-type", b"").lower()
            wants_npy = _NPY in headers.get(b"accept", b"").lower()
            connection: HttpConnection | None = scope.get("state", {}).get(CONNECTION)
            if body := connection and connection.whole_body(scope):
                claim.check_body(len(body))
                claim.memory(len(body))
            else:
                body = await self._read(claim, receive)
            call = Call(claim, scope["query_string"], body, is_npy, wants_npy)
            reply = await unless_hung_up(operation.answer(call), hang_up)
            del body, call
            media_type = _NPY if reply.is_binary else _JSON
            short = (size := reply.size) <= SHORT_BYTES and b"".join(reply.parts)
            if short and connection and connection.send_whole(scope, media_type, short):
                return True
            head = [(b"content-length", b"%d" % size), (b"content-type", media_type)]
            await send({"type": "http.response.start", "status": 200, "headers": head})
            for piece, more in pieces(claim, reply):
                await send({"type": "http.response.body", "body": piece, "more_body": more})
                if connection:
                    await connection.drain(self._settings.body_timeout_s)
        return True

    async def _read(self, claim: Claim, receive: Receive) -> bytes:
        async def read() -> tuple[bytes, bool]:
            if (message := await receive())["type"] == "http.disconnect":
                raise HungUpError
            return message.get("body", b""), message.get("more_body", False)

        try:
            async with asyncio.timeout(timeout_s := self._settings.body_timeout_s):
                return await read_body(claim, read)
        except TimeoutError:
            detail = f"The body did not arrive within {timeout_s:g} s."
            raise ServiceError(HTTPStatus.REQUEST_TIMEOUT, detail) from None

    async def _stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        await receive()  # The request to connect.
        with ExitStack() as stack:
            try:
                self._access.check(scope, dict(scope["headers"]))
                if _path(scope) != ROUTE:
                    raise ServiceError(HTTPStatus.NOT_FOUND, f"The one WebSocket is {ROUTE}.")
                session = stack.enter_context(Session(self.service))
                await session.open(scope["query_string"])
            except Exception as error:
                response = refusal(error)
                count_request(ROUTE, response.status_code, time.perf_counter() - started)
                return await WebSocket(scope, receive, send).send_denial_response(response)
            await Conversation(session, self._settings.stream_idle_s, scope, receive, send).run()


def _path(scope: Scope) -> str:
    """Under Ray, or behind a proxy, it starts with the service's prefix."""
    return scope["path"].removeprefix(scope.get("root_path", ""))
