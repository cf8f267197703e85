"""Who may call `/v1`: whoever has the token; or without one, the programs of this machine."""

import hmac
import ipaddress
import re
from functools import lru_cache
from http import HTTPStatus

from starlette.types import Scope

from csilink.errors import ServiceError
from csilink_web.settings import ServiceSettings

# An address, or a name without dots. Any other name could be one that a site has pointed here.
_NOT_A_SITE = re.compile(rb"([0-9.]+|\[[0-9a-fA-F:.]+\]|[\w-]+)(:[0-9]+)?")


class Access:
    def __init__(self, settings: ServiceSettings) -> None:
        self._token = settings.token.get_secret_value().encode() if settings.token else None
        self._allow_open = settings.allow_open

    def check(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._token):
                detail = "This route needs the service's bearer token."
                raise ServiceError(HTTPStatus.UNAUTHORIZED, detail)
        # A browser lets any page post to loopback, and open a WebSocket there.
        elif b"origin" in headers and not _is_own_page(headers[b"origin"], headers.get(b"host")):
            raise ServiceError(
                HTTPStatus.FORBIDDEN,
                "Without CSILINK_TOKEN, the only web page that may call this service is its own, "
                "opened at localhost or an IP address.",
            )
        # `csilink serve` refuses such an address as it starts, but Ray opens its own port.
        elif not self._allow_open and (own := scope.get("server")) and is_exposed(own[0]):
            raise ServiceError(
                HTTPStatus.FORBIDDEN,
                "This service answers on loopback only, until it is given CSILINK_TOKEN or "
                "CSILINK_ALLOW_OPEN=1.",
            )


@lru_cache(maxsize=64)
def is_exposed(address: str) -> bool:
    """Whether other machines can reach a socket at this address, which may be a file's path."""
    try:
        return not ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def _is_own_page(origin: bytes, host: bytes | None) -> bool:
    authority = origin.partition(b"://")[2]
    return authority == host and bool(_NOT_A_SITE.fullmatch(authority))
