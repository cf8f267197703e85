"""Any error as RFC 9457 problem details. Every door states a refusal by its HTTP status."""

import logging
from http import HTTPStatus
from typing import Self

from pydantic import BaseModel

from csilink.errors import CsilinkError, PairingError, ServiceError, UnknownModelError

MEDIA_TYPE = "application/problem+json"
# As nginx logs it. No caller sees it, but the metrics do.
HUNG_UP = 499
_STATUS: dict[type, int] = {
    UnknownModelError: HTTPStatus.NOT_FOUND,
    PairingError: HTTPStatus.CONFLICT,
}


class HungUpError(Exception):
    """The caller has left, or has stopped taking its reply."""


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        """An error that is not the caller's goes to the log alone."""
        if isinstance(error, ServiceError):
            status, detail = error.status, error.detail
        elif isinstance(error, CsilinkError):
            status, detail = _STATUS.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY), str(error)
        else:
            logging.getLogger("uvicorn.error").error("A request failed.", exc_info=error)
            status = HTTPStatus.INTERNAL_SERVER_ERROR
            detail = "The service failed. Its log says how."
        return cls(title=HTTPStatus(status).phrase, status=status, detail=detail)


def too_large(detail: str) -> ServiceError:
    return ServiceError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)


def shutting_down() -> ServiceError:
    return unavailable("The service is shutting down. Try again.")


def unavailable(detail: str) -> ServiceError:
    return ServiceError(HTTPStatus.SERVICE_UNAVAILABLE, detail)
