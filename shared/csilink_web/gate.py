"""Before any `/v1` route: the token, the limits on bodies and on work in flight, and the clock."""

import asyncio
import hmac
import time
from http import HTTPStatus

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from csilink_web.metrics import count_request
from csilink_web.problems import from_error
from csilink_web.settings import Settings

_BUSY = "The service is at its limit of work in flight. Try again shortly."
_CLAIM = "csilink.claim"


def claim_reports(request: Request, reports: int) -> None:
    """Count a request's reports as work in flight until it is answered, or refuse them."""
    request.scope[_CLAIM](reports)


class Gate:
    """An ASGI app in front of FastAPI's. Its counts belong to one worker.

    It calls the POST routes itself. They read their own bodies, and FastAPI's way to them takes
    longer than a report does.
    """

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self._app, self._settings = app, settings
        routes = (route for route in app.routes if isinstance(route, APIRoute))
        self._direct = {route.path: route for route in routes if route.methods == {"POST"}}
        self._token = settings.token.get_secret_value().encode() if settings.token else None
        self._requests = self._bytes = self._reports = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "/v1" not in scope["path"]:
            return await self._app(scope, receive, send)
        settings, started = self._settings, time.perf_counter()
        status, received, claimed = 0, 0, 0

        async def watched_send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        async def counted_receive() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout(started + settings.body_timeout_s - time.perf_counter()):
                    message = await receive()
            except TimeoutError:
                detail = f"The body did not arrive within {settings.body_timeout_s:g} s."
                raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, detail) from None
            size = len(message.get("body", b""))
            received, self._bytes = received + size, self._bytes + size
            self._check_size(received)
            if self._bytes > max(settings.max_bytes_in_flight, received):
                raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, _BUSY)
            return message

        def claim(reports: int) -> None:
            nonlocal claimed
            if reports > settings.max_reports:
                detail = f"{reports:,} reports are over the limit of {settings.max_reports:,}."
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)
            if self._reports + reports > max(settings.max_reports_in_flight, reports):
                raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, _BUSY)
            claimed, self._reports = reports, self._reports + reports

        scope[_CLAIM] = claim
        self._requests += 1
        try:
            self._admit(dict(scope["headers"]))
            if scope["method"] == "POST" and (route := self._direct.get(scope["path"])):
                scope["route"] = route
                answer = await route.endpoint(Request(scope, counted_receive))
            else:
                answer = self._app
            await answer(scope, counted_receive, watched_send)
        except Exception as error:
            if status:
                raise
            await from_error(error)(scope, receive, watched_send)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - received
            self._reports -= claimed
            # The route's pattern and not the path, so that callers cannot mint labels.
            pattern = getattr(scope.get("route"), "path", "other")
            count_request(pattern, status, time.perf_counter() - started)

    def _admit(self, headers: dict[bytes, bytes]) -> None:
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._token):
                detail = "This route needs the service's bearer token."
                raise HTTPException(HTTPStatus.UNAUTHORIZED, detail, {"WWW-Authenticate": "Bearer"})
        self._check_size(int(headers.get(b"content-length", 0)))
        if self._requests > self._settings.max_requests_in_flight:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, _BUSY)

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_body_bytes:
            detail = f"The body is over the limit of {self._settings.max_body_bytes:,} bytes."
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)
