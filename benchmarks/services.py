"""The services under load, beside general model servers and an empty route.

Servers get the first core and the load generator the second.
"""

import os
import signal
import subprocess
import sys
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import orjson

from benchmarks.load import Load, hammer, pin, resident_mb
from benchmarks.timing import channels, show, side_by_side
from csilink import Encoder
from csilink.formats import npy
from csilink_cli.processes import Running, free_port, service

CONNECTIONS, SECONDS = 32, 4.0
PANEL = "8x4"
SETTINGS = {"CSILINK_PANEL": PANEL}
PEER_BATCHES = (1, 16, 32)
NPY = {"Content-Type": npy.MEDIA_TYPE}
JSON = {"Content-Type": "application/json", "Accept": npy.MEDIA_TYPE}


def run(peers_python: Path | None) -> None:
    some = channels(256)
    reports = Encoder.load(panel=PANEL).encode(some)
    bodies = {
        "ue": [npy.dumps(channel) for channel in some],
        "bs": [orjson.dumps(reports.to_dict() | {"reports": [report]}) for report in reports],
    }
    server_core, client_core = sorted(cores := os.sched_getaffinity(0))[:2]
    for end, route, headers in (("ue", "/v1/encode", NPY), ("bs", "/v1/decode", JSON)):
        loads, memory = {}, 0.0
        for name, workers in (("csilink", 1), ("csilink, 2 workers on both cores", 2)):
            with service(end, "--workers", str(workers), settings=SETTINGS) as running:
                running.wait_for()
                pin(running.process.pid, *[server_core, client_core][:workers])
                os.sched_setaffinity(0, [client_core])
                hammer(running.url + route, bodies[end], headers, CONNECTIONS, workers - 0.5)
                loads[name] = hammer(
                    running.url + route, bodies[end], headers, CONNECTIONS, SECONDS
                )
                memory = memory or resident_mb(running.process.pid)
            os.sched_setaffinity(0, cores)
        for peer in ("litserve", "mlserver") if peers_python else ():
            for batch in PEER_BATCHES:
                command = [str(peers_python), "-m", f"benchmarks.peers.on_{peer}", end]
                loads[f"{peer}, batches of {batch}"] = _peer(command, batch, bodies[end])
        ours = loads["csilink"].per_second
        rows = [
            {"server": name, **load.cells(), "csilink's lead": f"{ours / load.per_second:.2f}x"}
            for name, load in loads.items()
        ]
        show(f"{route}, one report a request, {CONNECTIONS} connections; {memory:.0f} MB", rows)
    _round_trip(bodies["ue"])


def _peer(command: list[str], batch: int, bodies: list[bytes]) -> Load:
    port, end, is_litserve = free_port(), command[-1], "litserve" in command[2]
    server_core, client_core = sorted(cores := os.sched_getaffinity(0))[:2]
    route, headers = "/predict", {"Content-Type": "application/octet-stream"}
    if not is_litserve:
        route, headers = f"/v2/models/{end}/infer", {"Content-Type": "application/json"}
        tensor = {"name": "body", "shape": [1, 1], "datatype": "BYTES"}
        bodies = [
            orjson.dumps({"inputs": [tensor | {"data": [b64encode(b).decode()]}]}) for b in bodies
        ]
    with _started([*command, str(port), str(batch)], port) as running:
        running.wait_for("/health" if is_litserve else f"/v2/models/{end}/ready")
        pin(running.process.pid, server_core)
        os.sched_setaffinity(0, [client_core])
        hammer(running.url + route, bodies, headers, CONNECTIONS, 1)
        load = hammer(running.url + route, bodies, headers, CONNECTIONS, SECONDS)
    os.sched_setaffinity(0, cores)
    return load


def _round_trip(bodies: list[bytes]) -> None:
    port = free_port()
    uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.empty:app", "--no-access-log"]
    with (
        service("bs", settings=SETTINGS) as bs,
        service("ue", "--bs-url", bs.url, settings=SETTINGS) as ue,
        _started([*uvicorn, "--port", str(port)], port) as empty,
        httpx.Client(trust_env=False, headers=NPY) as client,
    ):
        ue.wait_for()
        empty.wait_for("/docs")

        def post(url: str, content: list[bytes], number: int) -> None:
            client.post(url, content=content[number % len(content)]).raise_for_status()

        calls = {
            "an empty route": (empty.url + "/", [b""]),
            "/v1/encode": (ue.url + "/v1/encode", bodies),
            "/v1/feedback": (ue.url + "/v1/feedback", bodies),
        }
        by_client = {
            "httpx": side_by_side(
                {name: partial(post, *call) for name, call in calls.items()}, 5, 300
            ),
            "a bare socket": {
                name: hammer(*call, NPY, 1, 2).seconds for name, call in calls.items()
            },
        }
    rows = [
        {
            "call": f"{name}, from {caller}",
            "p50 ms": f"{1e3 * np.median(values):.2f}",
            "p99 ms": f"{1e3 * np.percentile(values, 99):.2f}",
            "ratio": f"{np.median(values) / np.median(seconds['an empty route']):.1f}x",
        }
        for caller, seconds in by_client.items()
        for name, values in seconds.items()
    ]
    show("One report at a time", rows)


@contextmanager
def _started(command: list[str], port: int) -> Iterator[Running]:
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryFile("a+b") as log, tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=folder, env=environment, start_new_session=True
        )
        try:
            yield Running(f"http://127.0.0.1:{port}", process, log)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
