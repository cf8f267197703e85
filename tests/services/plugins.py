"""Plug-ins for the services under test, which name them as tests.services.plugins:Class."""

import os
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import uvicorn

from csilink.codecs.base import Budget, Codec, Model, pairing_id
from csilink.errors import MalformedReportError
from csilink.panel import Panel


class BestPort(Codec):
    """Eight bits name the strongest port. A ninth is 1 if it was written on the event loop."""

    max_rank = 1

    def budget(self, rank):
        return Budget(9, 9, 9)

    def encode(self, vectors, bits, effort):
        on_loop = threading.current_thread() is threading.main_thread()
        return [f"{port:08b}{on_loop:d}" for port in abs(vectors).sum(axis=(1, 2)).argmax(axis=1)]

    def decode(self, reports, rank):
        ports = [int(report[:8], 2) for report in reports]
        if max(ports) >= self.panel.ports:
            raise MalformedReportError(int(np.argmax(ports)), "names no port")
        columns = np.eye(self.panel.ports, dtype=np.complex64)[ports]
        return columns[:, None, None].repeat(self.subbands, axis=2)


class AnyPanel(Model):
    """It binds the panel 5x1 only once the file that HOLD names is gone."""

    name, pairing_id = "any-panel", pairing_id("any panel")

    def bind(self, panel, subbands):
        if panel == Panel(5, 1):
            hold = Path(os.environ["HOLD"])
            hold.touch()
            while hold.exists():
                time.sleep(0.01)
        return BestPort()


class Slow(BestPort):
    name, pairing_id, panel, subbands = "slow", pairing_id("slow"), Panel(8, 4), 13

    def encode(self, vectors, bits, effort):
        time.sleep(0.01 * len(vectors))
        return super().encode(vectors, bits, effort)


class Broken(Slow):
    def encode(self, vectors, bits, effort):
        raise RuntimeError("no weights")


class Plain(BestPort):
    name, pairing_id, panel, subbands = "plain", pairing_id("plain"), Panel(8, 4), 13


class Contrary(Plain):
    """Another encoder for the same decoder, and so with the same pairing ID."""

    name = "contrary"

    def encode(self, vectors, bits, effort):
        return super().encode(vectors[..., ::-1], bits, effort)


class Searching(Plain):
    """With effort, each call takes 0.2 s and adds a byte to the file that CALLS names."""

    def encode(self, vectors, bits, effort):
        if effort:
            with open(os.environ["CALLS"], "a") as calls:
                calls.write(".")
            time.sleep(0.2)
        return super().encode(vectors, bits, effort)


class Tabled(AnyPanel):
    """It says that each geometry has 10 MB of tables."""

    def bind(self, panel, subbands):
        codec = BestPort()
        codec.table_bytes = 10_000_000
        return codec


def hasty():
    """A codec, whose loading shortens uvicorn's defaults for pings from 20 s."""
    uvicorn.Config = partial(uvicorn.Config, ws_ping_interval=0.05, ws_ping_timeout=0.05)
    return Plain()
