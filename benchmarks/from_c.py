"""A call through csilink.h, beside the same call in Python and a bare socket's copy of its bytes.

The services and the bare socket's far end get the first core, and the caller the second. It pauses
for 50 µs before each call, in which a service counts its metrics, as it would between two slots.
"""

import ctypes
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

import csilink
from benchmarks.load import pin
from benchmarks.step import OPTIONS, RADIOS, Radio, noisy_steps
from benchmarks.timing import CORES, figure, markdown, pinned, times, walking
from csilink import Decoder, Encoder
from csilink_cli.processes import service
from csilink_data.rays import Rays
from csilink_data.sets import stored

# The first turn, in which a stream settles, is not timed.
TURNS, CALLS, LONG_RUN = 12, 40, 100_000
# What the frames of an estimate, a report and weights hold beside those.
ESTIMATE_BYTES, REPORT_BYTES, CSI_BYTES = 32, 72, 36


class Workload(NamedTuple):
    """steps: (step, frequency, rx, tx). With `own_noise`, each call has another `noise_power`."""

    name: str
    panel: str
    steps: np.ndarray
    stream: bool
    options: dict[str, Any]
    own_noise: bool = False

    def estimate(self, step: int) -> np.ndarray:
        """The UE moves back and forth."""
        last = len(self.steps) - 1
        return self.steps[abs((step + last) % (2 * last) - last)]

    def own_options(self, step: int) -> dict[str, Any]:
        return {"noise_power": 1 + step / 1000} if self.own_noise else {}


def workloads() -> Iterator[Workload]:
    steps = walking(1, 200)[:, 0]
    steps /= np.sqrt(np.mean(abs(steps) ** 2))
    yield Workload("one report", "8x4", steps, False, {})
    yield Workload(
        "with a CQI, for a new noise power", "8x4", steps, False, {"noise_power": 1}, True
    )
    yield Workload("a stream's step, 32 bits", "8x4", steps, True, {"bits": 32})
    yield from map(_whole_step, RADIOS[:3])


def _whole_step(radio: Radio) -> Workload:
    link = Rays.from_paths(stored("sample"), np.random.default_rng(0))[:1]
    steps = np.ascontiguousarray(np.concatenate(list(noisy_steps(link, radio))), np.complex64)
    name = f"a whole step, `{radio.panel}`, {radio.blocks}"
    return Workload(name, radio.panel, steps, True, OPTIONS | {"subband_size": radio.subband_size})


class Compiled:
    """from_c.c, with the services whose sockets are in `folder`."""

    def __init__(self, folder: str) -> None:
        source, self._folder = Path(__file__).with_suffix(".c"), folder
        flags = "-O2", "-shared", "-fPIC", f"-I{csilink.get_include()}"
        subprocess.run(["cc", *flags, source, "-o", f"{folder}/from_c.so"], check=True)
        self._c = ctypes.CDLL(f"{folder}/from_c.so")
        self._c.detail.restype = ctypes.c_char_p

    def call(self, name: str, *arguments: object) -> float:
        (function := getattr(self._c, name)).restype = ctypes.c_double
        if (seconds := function(*arguments)) < 0:
            raise RuntimeError(f"{name} failed. {self._c.detail().decode()}")
        return seconds

    @contextmanager
    def opened(self, load: Workload) -> Iterator[None]:
        query = urlencode({"panel": load.panel, **load.options})
        texts = f"{self._folder}/ue", f"{self._folder}/bs", query
        self.call("open_both", *map(str.encode, texts), *load.steps.shape[1:], load.stream)
        yield
        self._c.close_both()

    @contextmanager
    def bare(self) -> Iterator[Callable[[int, int], float]]:
        near, far = socket.socketpair()
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        with pinned(CORES[0]):
            (thread := threading.Thread(target=self._c.answer_bare, args=[far.fileno()])).start()
        with far:
            with near:
                yield lambda *sizes: self.call("ask_bare", near.fileno(), *sizes)
            thread.join()


def run() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        service("ue", "--socket", f"{folder}/ue") as ue,
        service("bs", "--socket", f"{folder}/bs") as bs,
    ):
        c = Compiled(folder)
        for running in (ue, bs):
            running.wait_for()
            pin(running.process.pid, CORES[0])
        with pinned(CORES[1]):
            markdown([row for load in workloads() for row in _overheads(c, load)])
            markdown(_long_run(c, _whole_step(RADIOS[0])))


def _overheads(c: Compiled, load: Workload) -> list[dict[str, str]]:
    """Medians. Python and C make the same calls on the same core: a turn's UE, and then its BS."""
    encoder, decoder = Encoder.load(panel=load.panel), Decoder.load()
    encode, read, options = encoder.encode, decoder.read, load.options
    if load.stream:
        encode, read, options = encoder.stream(**options).encode, decoder.stream().read, {}
    seconds: dict[str, list[Any]] = defaultdict(list)
    with c.opened(load), c.bare() as bare:
        for turn in np.arange(TURNS * CALLS).reshape(TURNS, CALLS).tolist():
            with pinned(CORES[0]):
                sent = [
                    _timed(encode, load.estimate(n), options | load.own_options(n)) for n in turn
                ]
                heard = [_timed(read, reports, {}) for reports, _ in sent]
            seconds["python"].append([[own for _, own in end] for end in (sent, heard)])
            seconds["c"].append([[call(c, load, n) for n in turn] for call in (_encode, _decode)])
            (reports, _), (csi, _) = sent[-1], heard[-1]
            report = REPORT_BYTES + len(reports[0]) // 8
            weights = CSI_BYTES + csi.precoders[..., : csi.rank[0]].nbytes
            sizes = (ESTIMATE_BYTES + load.steps[0].nbytes, report), (report, weights)
            seconds["bare"].append([[bare(*own) for _ in turn] for own in sizes])
    medians = (1e6 * np.median(seconds[way][1:], axis=(0, 2)) for way in ("c", "python", "bare"))
    return [
        {
            "Call": f"{end}: {load.name}",
            "From C, µs": figure(whole),
            "In Python, µs": figure(python),
            "A bare socket, µs": figure(copy),
            "The rest, µs": f"{whole - python - copy:.0f}",
        }
        for end, whole, python, copy in zip(("UE", "BS"), *medians, strict=True)
    ]


def _long_run(c: Compiled, load: Workload) -> list[dict[str, str]]:
    with c.opened(load):
        ends = (
            1e6 * np.array([(_encode(c, load, n), _decode(c, load, n)) for n in range(LONG_RUN)]).T
        )
    return [
        {
            f"{LONG_RUN:,} steps": f"{end}: {load.name}",
            **{f"p{share}, µs": figure(np.percentile(own, share)) for share in (50, 99, 99.9)},
            "Longest, µs": figure(own.max()),
            "p99 over p50": times(np.percentile(own, 99) / np.median(own)),
        }
        for end, own in zip(("UE", "BS"), ends, strict=True)
    ]


def _timed(
    call: Callable[..., Any], argument: object, options: dict[str, Any]
) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(argument, **options), time.perf_counter() - started


def _encode(c: Compiled, load: Workload, step: int) -> float:
    query = urlencode(load.own_options(step)).encode()
    return c.call("encode", step, load.estimate(step).ctypes, query)


def _decode(c: Compiled, _: Workload, step: int) -> float:
    return c.call("decode", step)
