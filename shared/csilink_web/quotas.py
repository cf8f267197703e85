"""What one request may ask for, and what all requests of a worker may hold at once."""

from http import HTTPStatus

from starlette.exceptions import HTTPException

from csilink_web.settings import Settings


class Quotas:
    """The requests, bytes, reports and seconds of work in flight."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = {
            "bytes": settings.max_bytes_in_flight,
            "reports": settings.max_reports_in_flight,
            "work": settings.max_work_in_flight_s,
        }
        self.used = dict.fromkeys(self.limits, 0.0)
        self.requests = 0


class Claim:
    """One request's part of the quotas, which it holds within its `with` block.

    A request that keeps to an even share of a quota always gets it, so that large ones cannot shut
    small ones out. So does one that is alone.
    """

    def __init__(self, quotas: Quotas) -> None:
        self._quotas, self._settings = quotas, quotas.settings
        self._held = dict.fromkeys(quotas.limits, 0.0)
        self._received = 0

    def __enter__(self) -> None:
        if self._quotas.requests >= self._settings.max_requests_in_flight:
            raise _busy("requests")
        self._quotas.requests += 1

    def __exit__(self, *_: object) -> None:
        self._quotas.requests -= 1
        for name, amount in self._held.items():
            self._quotas.used[name] -= amount

    def expect(self, size: int) -> None:
        """Refuse a body of this many bytes, if it is too long."""
        if size > self._settings.max_body_bytes:
            raise too_large(
                f"The body is over the limit of {self._settings.max_body_bytes:,} bytes."
            )

    def body(self, size: int) -> None:
        """Count more bytes of the body."""
        self._received += size
        self.expect(self._received)
        self._take("bytes", size)

    def reports(self, count: int) -> None:
        if count > self._settings.max_reports:
            raise too_large(
                f"{count:,} reports are over the limit of {self._settings.max_reports:,}."
            )
        self._take("reports", count)

    def precoders(self, size: int) -> None:
        """Count the bytes of the precoders asked for, of which a few bits can stand for many."""
        if size > self._settings.max_body_bytes:
            raise too_large(
                f"The precoders would take {size:,} bytes, over the limit of "
                f"{self._settings.max_body_bytes:,}. Send fewer reports at a time."
            )
        self._take("bytes", size)

    def work(self, seconds: float) -> None:
        if seconds > self._settings.max_work_s:
            raise too_large(
                f"This is about {seconds:,.1f} s of work, over the limit of "
                f"{self._settings.max_work_s:g} s. Send fewer reports at a time, or lower effort."
            )
        self._take("work", seconds)

    def _take(self, name: str, amount: float) -> None:
        quotas, limit = self._quotas, self._quotas.limits[name]
        self._held[name] += amount
        quotas.used[name] += amount
        if quotas.used[name] > limit and quotas.requests > 1:
            share = limit / self._settings.max_requests_in_flight
            if self._held[name] > share:
                raise _busy(name)


def too_large(detail: str) -> HTTPException:
    return HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)


def _busy(what: str) -> HTTPException:
    detail = f"The service is at its limit of {what} in flight. Try again shortly."
    return HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail)
