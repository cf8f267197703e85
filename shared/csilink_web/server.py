"""Run a service under uvicorn."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import orjson
import uvicorn
from pydantic import ValidationError
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from csilink.errors import OptionError, explain, quote
from csilink.panel import Panel
from csilink.registry import Catalog
from csilink_web.doors.access import is_exposed
from csilink_web.lifetime import supervising
from csilink_web.settings import ServiceSettings, held_calibrations
from csilink_web.socket_file import listening


def serve(
    factory: str,
    host: str,
    port: int,
    workers: int,
    models: list[str],
    bs_url: str | None,
    allow_open: bool,
    panel: str | None = None,
    calibrations: Sequence[str] = (),
    socket_path: str | None = None,
) -> None:
    """Check all that could be wrong, then serve the app that `factory` makes until a signal."""
    options = {
        "models": models,
        "calibrations": list(calibrations),
        "bs_url": bs_url,
        "allow_open": allow_open,
        "panel": panel and str(Panel.of(panel)),
        "socket": socket_path,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value}
    try:
        settings = ServiceSettings(**given)
    except ValidationError as error:
        raise OptionError(f"A setting is wrong: {explain(error)}.") from None
    except ValueError as error:
        name = "CALIBRATIONS" if "calibrations" in str(error) else "MODELS"
        example = "array.json" if name == "CALIBRATIONS" else "paper"
        raise OptionError(f'CSILINK_{name} must be a JSON list, like ["{example}"].') from None
    catalog, at_ue = Catalog(settings.models), factory.startswith("csilink_ue")
    held = held_calibrations(settings, at_ue)
    if at_ue and (own := held[0].panel if held else settings.panel):
        catalog.default.check_geometry(Panel.of(own), None)
    _check_address(host, port, may_expose=settings.allow_open or bool(settings.token))
    with ExitStack() as stack:
        path, mode = settings.socket, int(settings.socket_mode, 8)
        unix = [stack.enter_context(listening(path, mode))] if path else []
        # Workers are new processes, and take their settings from the environment.
        for name, value in given.items():
            text = value if isinstance(value, str) else orjson.dumps(value).decode()
            os.environ[f"CSILINK_{name.upper()}"] = text
        folder = stack.enter_context(supervising(settings.stop_with_stdin))
        # prometheus_client reads this as it is imported, which the app is the first to do.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        config = uvicorn.Config(
            factory,
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http="csilink_web.doors.unix:AnyConnection",
            ws="csilink_web.doors.connections:StreamConnection",
            # A message is counted, and refused, as it arrives.
            ws_max_size=sys.maxsize,
            ws_per_message_deflate=False,
            # A caller that is busy between its steps answers no ping. The idle limit is for that.
            ws_ping_timeout=None,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=settings.shutdown_timeout_s,
            # Compiling on a busy machine can keep a sound worker from answering its parent.
            timeout_worker_healthcheck=60,
        )
        _run(config, unix)


def _run(config: uvicorn.Config, unix: list[socket.socket]) -> None:
    """As `uvicorn.run`, which takes no second socket."""
    sockets = [config.bind_socket(), *unix] if unix or config.workers > 1 else []
    with suppress(KeyboardInterrupt):
        if config.workers > 1:
            return Multiprocess(config, sockets).run()
        (server := uvicorn.Server(config)).run(sockets or None)
        if not server.started:
            sys.exit(STARTUP_FAILURE)


def _check_address(host: str, port: int, may_expose: bool) -> None:
    try:
        for family, *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            if is_exposed(str(address[0])) and not may_expose:
                raise OptionError(
                    f"{quote(host)} is reachable from other machines. Set CSILINK_TOKEN, or pass "
                    "--allow-open to serve without a token."
                )
            socket.create_server(address, family=family).close()
    except UnicodeError:
        raise OptionError(f"{quote(host)} is neither an address nor a host's name.") from None
    except OSError as error:
        cause = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise OptionError(
            f"Cannot listen on {quote(host)} port {port}: {cause}. See --port."
        ) from None
