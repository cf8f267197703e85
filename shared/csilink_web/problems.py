"""Errors as RFC 9457 problem details."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from csilink.errors import CsilinkError, PairingError, UnknownModelError, quote

MEDIA_TYPE = "application/problem+json"
FAILED = "The service failed. Its log says how."
# As nginx logs it. No caller sees it, but the metrics do.
_HUNG_UP = 499
_STATUS: dict[type, int] = {
    UnknownModelError: HTTPStatus.NOT_FOUND,
    PairingError: HTTPStatus.CONFLICT,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    retry = {"Retry-After": "1"} if status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    return Response(body.model_dump_json(), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def from_error(error: Exception) -> Response:
    if isinstance(error, CsilinkError):
        return problem(_STATUS.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY), str(error))
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        detail = f"The query is wrong: {quote(fault['loc'][-1])}: {fault['msg']}."
        return problem(HTTPStatus.UNPROCESSABLE_ENTITY, detail)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=_HUNG_UP)
    logging.getLogger("uvicorn.error").error("A request failed.", exc_info=error)
    return problem(HTTPStatus.INTERNAL_SERVER_ERROR, FAILED)


def answer_with_problems(app: FastAPI) -> None:
    async def answer(_: Request, error: Exception) -> Response:
        return from_error(error)

    for kind in (CsilinkError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, answer)
