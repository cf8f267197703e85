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
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def service(
    end: str, *options: str, port: int | None = None, settings: Mapping[str, str] | None = None
) -> Iterator[Running]:
    """Start `csilink serve` with only these `settings`, and stop it when the block ends."""
    port = port or free_port()
    command = [sys.executable, "-m", "csilink_cli", "serve", end, "--port", str(port), *options]
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("CSILINK_")
    }
    with tempfile.TemporaryFile("a+b") as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env={**inherited, **(settings or {})}
        )
        try:
            yield Running(f"http://127.0.0.1:{port}", process, log)
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
