"""Run a service as a child process on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import httpx

from csilink.errors import CsilinkError

_given: set[int] = set()


@dataclass(frozen=True)
class Running:
    url: str
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    def wait_for(self, path: str = "/ready", timeout_s: float = 300) -> None:
        deadline = time.monotonic() + timeout_s
        with httpx.Client(trust_env=False) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(self.url + path).is_success:
                        return
                time.sleep(0.05)
        raise CsilinkError(f"The service at {self.url} did not start. Its log:\n{self.output()}")

    def output(self) -> str:
        self.log.seek(0)
        return self.log.read().decode(errors="replace")


def free_port() -> int:
    """A port on loopback that is free now, and that no earlier call gave."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            # Closing first leaves the port in TIME_WAIT. A server may then bind it by its number,
            # but the system hands it to no other process that asks for any port.
            with socket.create_connection(probe.getsockname()):
                probe.accept()[0].close()
            port: int = probe.getsockname()[1]
        if port not in _given:
            _given.add(port)
            return port


@contextmanager
def service(
    end: str, *options: str, port: int | None = None, settings: Mapping[str, str] | None = None
) -> Iterator[Running]:
    """Start `csilink serve` with only these `settings`, until the block or this process ends."""
    port = port or free_port()
    # Without -P, a signal.py in the working folder would stand in for the real one.
    command = [
        sys.executable,
        "-P",
        "-m",
        "csilink_cli",
        "serve",
        end,
        "--port",
        str(port),
        *options,
    ]
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("CSILINK_")
    }
    environment = {**inherited, "CSILINK_STOP_WITH_STDIN": "1", **(settings or {})}
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment
        ) as process,
    ):
        try:
            yield Running(f"http://127.0.0.1:{port}", process, log)
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
