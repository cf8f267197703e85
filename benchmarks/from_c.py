"""A call through csilink.h, beside the same call in Python and a bare socket's copy of its bytes.

The services and the bare socket's far end get the first core, and the caller the second.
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
from benchmarks.timing import CORES, figure, markdown, pinned, times, walking
from csilink import Decoder, Encoder
from csilink_cli.processes import service

WHOLE = {"bits": 128, "rank": "auto", "snr_db": 10, "ahead": 1, "denoise_snr_db": 10}
# The first turn, in which a stream settles, is not timed.
TURNS, CALLS, LONG_RUN = 12, 40, 100_000
# What the frames of an estimate, a report and weights hold beside those.
ESTIMATE_BYTES, REPORT_BYTES, CSI_BYTES = 32, 72, 36


class Workload(NamedTuple):
    name: str
    panel: str
    frequencies: int
    rx: int
    stream: bool
    options: dict[str, Any]

    def estimates(self) -> np.ndarray:
        """(step, frequency, rx, tx), of unit power, and noisy if they are to be denoised."""
        steps = walking(1, TURNS * CALLS, self.panel, self.frequencies)[:, 0, :, : self.rx]
        steps = np.ascontiguousarray(steps / np.sqrt(np.mean(abs(steps) ** 2)))
        if snr_db := self.options.get("denoise_snr_db"):
            parts = np.random.default_rng(0).standard_normal((*steps.shape, 2), np.float32)
            steps += parts.view(np.complex64)[..., 0] * (10 ** (-snr_db / 10) / 2) ** 0.5
        return steps


LOADS = (
    Workload("one report", "8x4", 13, 4, False, {}),
    Workload("a stream's step, 32 bits", "8x4", 13, 4, True, {"bits": 32}),
    *(
        Workload(
            f"a whole step, `{panel}`, {blocks}",
            panel,
            blocks,
            rx,
            True,
            WHOLE | {"subband_size": size},
        )
        for panel, blocks, rx, size in (
            ("2x1-dualpol", 106, 2, 8),
            ("8x2-dualpol", 52, 4, 4),
            ("8x2-dualpol", 273, 4, 16),
        )
    ),
)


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
    def opened(self, load: Workload, shape: tuple[int, ...]) -> Iterator[None]:
        query = urlencode({"panel": load.panel, **load.options})
        texts = f"{self._folder}/ue", f"{self._folder}/bs", query
        self.call("open_both", *map(str.encode, texts), *shape, load.stream)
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
            markdown([row for load in LOADS for row in _overheads(c, load)])
            markdown(_long_run(c, LOADS[2]))


def _overheads(c: Compiled, load: Workload) -> list[dict[str, str]]:
    """Medians. Python and C make the same calls, on the same core, in turns."""
    steps, encoder, decoder = load.estimates(), Encoder.load(panel=load.panel), Decoder.load()
    encode, read, options = encoder.encode, decoder.read, load.options
    if load.stream:
        encode, read, options = encoder.stream(**options).encode, decoder.stream().read, {}
    seconds: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with c.opened(load, steps.shape[1:]), c.bare() as bare:
        for turn in np.split(steps, TURNS):
            with pinned(CORES[0]):
                for estimate in turn:
                    started = time.perf_counter()
                    reports = encode(estimate, **options)
                    encoded = time.perf_counter()
                    csi = read(reports)
                    seconds["python"].append((encoded - started, time.perf_counter() - encoded))
            seconds["c"] += [_step(c, estimate) for estimate in turn]
            report = REPORT_BYTES + len(reports[0]) // 8
            weights = CSI_BYTES + csi.precoders[..., : csi.rank[0]].nbytes
            seconds["bare"] += [
                (bare(ESTIMATE_BYTES + one.nbytes, report), bare(report, weights)) for one in turn
            ]
    medians = (1e6 * np.median(seconds[way][CALLS:], axis=0) for way in ("c", "python", "bare"))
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
    """The UE walks back and forth."""
    steps = np.concatenate([(forth := load.estimates()), forth[-2:0:-1]])
    with c.opened(load, steps.shape[1:]):
        ends = 1e6 * np.array([_step(c, steps[step % len(steps)]) for step in range(LONG_RUN)]).T
    return [
        {
            f"{LONG_RUN:,} steps": f"{end}: {load.name}",
            **{f"p{share}, µs": figure(np.percentile(own, share)) for share in (50, 99, 99.9)},
            "Longest, µs": figure(own.max()),
            "p99 over p50": times(np.percentile(own, 99) / np.median(own)),
        }
        for end, own in zip(("UE", "BS"), ends, strict=True)
    ]


def _step(c: Compiled, estimate: np.ndarray) -> tuple[float, float]:
    return c.call("encode", estimate.ctypes), c.call("decode")
