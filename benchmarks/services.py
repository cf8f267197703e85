"""The services under load, beside general model servers and an empty route.

Under load, servers get the first core and the load generator the second.
"""

import os
import signal
import subprocess
import sys
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import orjson

from benchmarks.load import Load, Traffic, frames, hammer, pin, posts, resident_mb
from benchmarks.timing import (
    CORES,
    channels,
    figure,
    markdown,
    pinned,
    side_by_side,
    times,
    walking,
)
from csilink import Encoder
from csilink.client import Client
from csilink.formats import npy
from csilink.panel import Panel
from csilink_cli.processes import Running, free_port, service
from csilink_web.frames import CALL, OPENING, FramedReport, Kind

CONNECTIONS, SECONDS = 32, 2.5
PANEL = "8x4"
SETTINGS = {"CSILINK_PANEL": PANEL}
PEERS, PEER_BATCHES = ("MLServer", "LitServe"), (1, 16, 32)
NPY = {"Content-Type": npy.MEDIA_TYPE}
JSON = {"Content-Type": "application/json", "Accept": npy.MEDIA_TYPE}
ROUTES = {"ue": ("/v1/encode", NPY), "bs": ("/v1/decode", JSON)}
EMPTY = "an empty FastAPI route"
# More of the largest geometries than a worker keeps.
LARGE_PANELS = ("16x16", "16x8-dualpol", "32x8", "32x4-dualpol", "8x16-dualpol", "64x4")
LARGE_SUBBANDS = range(14, 20)


def run(peers_python: Path | None) -> None:
    some, encoder = channels(256), Encoder.load(panel=PANEL)
    with (
        tempfile.TemporaryDirectory() as folder,
        service("bs", "--socket", f"{folder}/bs", settings=SETTINGS) as bs,
        service("ue", "--socket", f"{folder}/ue", "--bs-url", bs.url, settings=SETTINGS) as ue,
    ):
        ue.wait_for()
        bs.wait_for()
        _one_at_a_time(ue, bs, some)
        rows = []
        for end, running in (("ue", ue), ("bs", bs)):
            route, headers = ROUTES[end]
            bodies = partial(_bodies, end, encoder, some)
            ours = _loaded(running, posts(running.url + route, bodies(1), headers))
            rows.append(_row(f"{end.upper()}: csilink", ours))
            framed = _loaded(running, _frames(folder, end, encoder, some))
            rows.append(_row(f"{end.upper()}: csilink's socket", framed))
            for peer in PEERS if peers_python else ():
                loads = {n: _peer(str(peers_python), peer, end, n, bodies(1)) for n in PEER_BATCHES}
                batch, best = max(loads.items(), key=lambda pair: pair[1].per_second)
                rows.append(_row(f"{end.upper()}: {peer}, batches of {batch}", best, ours, framed))
            batched = _loaded(running, posts(running.url + route, bodies(32), headers))
            rows.append(_row(f"{end.upper()}: csilink, 32 reports a request", batched))
        markdown(rows)
        _memory(ue, bs)


def _bodies(end: str, encoder: Encoder, some: np.ndarray, size: int) -> list[bytes]:
    parts = np.split(some, len(some) // size)
    if end == "ue":
        return [npy.dumps(part[0] if size == 1 else part) for part in parts]
    return [orjson.dumps(encoder.encode(part).to_dict()) for part in parts]


def _frames(folder: str, end: str, encoder: Encoder, some: np.ndarray) -> Traffic:
    if end == "ue":
        kind, bodies = Kind.ENCODE, [CALL.pack(0, 1, 0) + channel.tobytes() for channel in some]
    else:
        reports = (FramedReport(bits, 0).to_bytes() for bits in encoder.encode(some))
        kind, bodies = Kind.DECODE, [CALL.pack(0, 0, 0) + report for report in reports]
    return frames(f"{folder}/{end}", OPENING.pack(0, *some.shape[1:]), kind, bodies)


def _row(name: str, load: Load, *ours: Load) -> dict[str, str]:
    """`ours` are csilink's over HTTP and on its socket."""
    leads = [times(own.per_second / load.per_second) for own in ours] or ["", ""]
    p50, p99 = 1e3 * np.percentile(load.seconds, [50, 99])
    return {
        "Server": name,
        "Requests/s": figure(load.per_second),
        "p50 ms": figure(p50),
        "p99 ms": figure(p99),
        "CPU µs a request": figure(1e6 * load.cpu_seconds_each),
        "The socket's lead": leads[1],
        "HTTP's lead": leads[0],
    }


def _loaded(running: Running, traffic: Traffic) -> Load:
    pin(running.process.pid, CORES[0])
    with pinned(CORES[1]):
        return hammer(running.process.pid, traffic, CONNECTIONS, SECONDS)


def _peer(python: str, peer: str, end: str, batch: int, bodies: list[bytes]) -> Load:
    route, ready, headers = "/predict", "/health", {"Content-Type": "application/octet-stream"}
    if peer == "MLServer":
        route, ready = f"/v2/models/{end}/infer", f"/v2/models/{end}/ready"
        headers = {"Content-Type": "application/json"}
        tensor = {"name": "body", "shape": [1, 1], "datatype": "BYTES"}
        bodies = [
            orjson.dumps({"inputs": [tensor | {"data": [b64encode(b).decode()]}]}) for b in bodies
        ]
    port, module = free_port(), f"benchmarks.peers.on_{peer.lower()}"
    with _started([python, "-m", module, end, str(port), str(batch)], port) as running:
        running.wait_for(ready)
        return _loaded(running, posts(running.url + route, bodies, headers))


def _one_at_a_time(ue: Running, bs: Running, some: np.ndarray) -> None:
    port, bodies = free_port(), [npy.dumps(channel) for channel in some]
    steps = walking(1, 200)
    uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.empty:app", "--no-access-log"]
    with (
        _started([*uvicorn, "--port", str(port)], port) as empty,
        httpx.Client(trust_env=False, headers=NPY) as client,
        Client(ue.url) as at_ue,
        Client(bs.url) as at_bs,
        at_ue.stream(bits=32) as sender,
        at_bs.stream() as receiver,
    ):
        empty.wait_for("/docs")

        def post(url: str, content: list[bytes], number: int) -> None:
            client.post(url, content=content[number % len(content)]).raise_for_status()

        jobs = {
            EMPTY: partial(post, empty.url + "/", [b""]),
            "`/v1/encode`": partial(post, ue.url + "/v1/encode", bodies),
            "`/v1/feedback`: to the UE, the BS and back": partial(
                post, ue.url + "/v1/feedback", bodies
            ),
            "the same through `Client`": lambda n: at_ue.feedback(some[n % len(some)]),
            "a stream's step through both": lambda n: receiver.decode(
                sender.encode(steps[n % len(steps)])
            ),
        }
        seconds = side_by_side(jobs, 8, 100)
    markdown([
        {
            "One report at a time": name,
            "p50 ms": figure(1e3 * np.median(values)),
            "p99 ms": figure(1e3 * np.percentile(values, 99)),
            "Time": times(np.median(values) / np.median(seconds[EMPTY])),
        }
        for name, values in seconds.items()
    ])  # fmt: skip


def _memory(ue: Running, bs: Running) -> None:
    def row(name: str) -> dict[str, str]:
        sizes = (figure(resident_mb(end.process.pid)) for end in (ue, bs))
        return dict(zip(("A worker", "UE, MB", "BS, MB"), (name, *sizes), strict=True))

    rows, rng = [row("after that load")], np.random.default_rng(0)
    with Client(ue.url) as client:
        for panel in LARGE_PANELS:
            for subbands in LARGE_SUBBANDS:
                parts = rng.standard_normal((subbands, 4, 2 * Panel.of(panel).ports), np.float32)
                client.feedback(parts.view(np.complex64), panel=panel)
    count = len(LARGE_PANELS) * len(LARGE_SUBBANDS)
    markdown([*rows, row(f"after {count} geometries of 256 ports")])


@contextmanager
def _started(command: list[str], port: int) -> Iterator[Running]:
    root = Path(__file__).parents[1]
    path = os.pathsep.join(map(str, (root, root / "shared", root / "models")))
    with tempfile.TemporaryFile("a+b") as log, tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            command,
            stdout=log,
            stderr=log,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            start_new_session=True,
        )
        try:
            yield Running(f"http://127.0.0.1:{port}", process, log)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
