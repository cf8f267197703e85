"""64 clients that send nonsense too and hang up, 8 streams, and a BS that freezes and restarts.

At the end, greedy streams join them for a fifth of that time more.

Run `python -m benchmarks.soak [MINUTES]`. It fails on a wrong precoder, a hang, memory that grows
or passes its bound, a stream that is left open, or a link that does not answer once the faults are
over.
"""

import http.client
import re
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import orjson

from benchmarks.hogs import Hogs
from benchmarks.load import peak_mb, resident_mb
from benchmarks.timing import channels, show
from benchmarks.walkers import Walker, walks
from csilink import Decoder, Encoder
from csilink.formats import npy
from csilink_cli.processes import Running, free_port, service
from csilink_web.settings import ServiceSettings

CLIENTS, STREAMS = 64, 8
HANG_S = 30
MOST_GROWTH = 1.1
# A worker's bound is its warm size and the byte limits, and a fifth more.
LIMITS = ServiceSettings.model_construct()
LIMITS_MB, MARGIN = (LIMITS.max_bytes_in_flight + LIMITS.max_stream_bytes) / 1e6, 1.2
# Streams that only ever held their precoders would never be wrong.
MOST_HELD_PER_FRESH = 4
MALFORMED_SHARE, HANG_UP_SHARE = 0.1, 0.02
# Of the requests that are hung up on, those that ask for many seconds of work.
LONG_SHARE, LONG_QUERY, LONG_REPORTS = 0.1, "?effort=2&rank=2", 64
# The BS freezes for longer than the UE waits, at this spacing.
BS_TIMEOUT_S, FREEZE_S, AWAKE_S = 1.0, 2.0, 6.0
GREEDY_SHARE = 0.2
NPY = {"Content-Type": npy.MEDIA_TYPE}
Case = tuple[bytes, np.ndarray]


class Caller:
    def __init__(self, port: int, cases: list[Case], long_body: bytes, seed: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=HANG_S)
        self._cases, self._long_body, self._rng = cases, long_body, np.random.default_rng(seed)
        self.outcomes = Counter[str]()
        self.seconds: list[float] = []

    def run(self, end: float) -> None:
        acts = self.send_nonsense, self.hang_up, self.ask
        shares = MALFORMED_SHARE, HANG_UP_SHARE, 1 - MALFORMED_SHARE - HANG_UP_SHARE
        with closing(self._connection):
            while time.monotonic() < end:
                self.outcomes[acts[self._rng.choice(len(acts), p=shares)]()] += 1

    def ask(self) -> str:
        (body, expected), started = self._case(), time.monotonic()
        status, reply = self._post(body)
        if status != 200:
            return "BS away" if status in (502, 504) else f"WRONG: {status}"
        self.seconds.append(time.monotonic() - started)
        found = np.array(reply["real"]) + 1j * np.array(reply["imag"])
        return "right" if np.allclose(found, expected, atol=1e-5) else "WRONG: the precoder"

    def send_nonsense(self) -> str:
        body = self._case()[0]
        bodies = body[:-9], self._rng.bytes(999), body[:-8] + b"\xff" * 8
        status, _ = self._post(bodies[self._rng.integers(len(bodies))])
        return "malformed, refused" if status == 422 else f"WRONG: {status} to nonsense"

    def hang_up(self) -> str:
        long = self._rng.random() < LONG_SHARE
        query, body = (LONG_QUERY, self._long_body) if long else ("", self._case()[0])
        self._connection.request("POST", f"/v1/feedback{query}", body, NPY)
        time.sleep(self._rng.exponential(0.1 if long else 0.01))
        self._connection.close()
        return "hung up on a long job" if long else "hung up"

    def _case(self) -> Case:
        return self._cases[self._rng.integers(len(self._cases))]

    def _post(self, body: bytes) -> tuple[int, dict]:
        self._connection.request("POST", "/v1/feedback", body, NPY)
        response = self._connection.getresponse()
        return response.status, orjson.loads(response.read())


def freeze_until(bs: Running, end: float) -> None:
    while time.monotonic() + AWAKE_S + FREEZE_S < end:
        time.sleep(AWAKE_S)
        bs.process.send_signal(signal.SIGSTOP)
        time.sleep(FREEZE_S)
        bs.process.send_signal(signal.SIGCONT)
    time.sleep(max(end - time.monotonic(), 0))


def open_streams(*services: Running) -> int:
    pages = (httpx.get(f"{one.url}/metrics", trust_env=False).text for one in services)
    return sum(int(re.findall(r"^csilink_streams (\d+)", page, re.M)[0]) for page in pages)


def main(minutes: float) -> None:
    encoder, decoder, some = Encoder.load(panel="8x4"), Decoder.load(), channels(512)
    cases = [(npy.dumps(one), decoder.decode(encoder.encode(one))) for one in some]
    memory: dict[str, list[float]] = {"UE": [], "BS": []}
    bs_port = free_port()
    settings = {"CSILINK_PANEL": "8x4", "CSILINK_BS_TIMEOUT_S": str(BS_TIMEOUT_S)}
    with (
        service("ue", "--bs-url", f"http://127.0.0.1:{bs_port}", settings=settings) as ue,
        ThreadPoolExecutor(CLIENTS + STREAMS) as pool,
    ):
        port, long_body = httpx.URL(ue.url).port, npy.dumps(some[:LONG_REPORTS])
        callers = [Caller(port, cases, long_body, seed) for seed in range(CLIENTS)]
        urls, steps = (ue.url, f"http://127.0.0.1:{bs_port}"), walks(encoder.codec)
        walkers = [Walker(urls, encoder.codec, steps, seed) for seed in range(STREAMS)]
        hogs = Hogs(*urls, some)
        for life in (1, 2, 3):
            with service("bs", port=bs_port, settings=settings) as bs:
                ue.wait_for()
                bs.wait_for()
                workers = {"UE": ue.process.pid, "BS": bs.process.pid}
                if life == 1:
                    warm = {name: resident_mb(pid) for name, pid in workers.items()}
                    start = time.monotonic()
                    end = start + 60 * minutes * (1 + GREEDY_SHARE)
                    jobs = [pool.submit(one.run, end) for one in callers + walkers]
                for moment in (life - 0.6, life):
                    freeze_until(bs, start + moment * 20 * minutes)
                    for name, pid in workers.items():
                        memory[name].append(resident_mb(pid))
                if life == 3:
                    hogs.run(end)
                    for job in jobs:
                        job.result()
                    afterwards = Counter(caller.ask() for caller in callers)
                    left_open = open_streams(ue, bs)
                    peaks = {name: peak_mb(pid) for name, pid in workers.items()}
                    lasts = {name: resident_mb(pid) for name, pid in workers.items()}
                bs.process.kill()
    outcomes = sum((caller.outcomes for caller in callers), Counter[str]())
    seconds = np.concatenate([caller.seconds for caller in callers])
    p50, p99, most = 1e3 * np.percentile(seconds, [50, 99, 100])
    streamed = sum((walker.outcomes for walker in walkers), Counter[str]())
    tables = {"Requests": outcomes, "Reports of streams": streamed, "Greedy": hogs.outcomes}
    for title, counts in tables.items():
        show(title, [{"outcome": name, "count": f"{n:,}"} for name, n in counts.most_common()])
    print(f"\nRight answers took {p50:.0f} ms (p50), {p99:.0f} ms (p99), {most:.0f} ms at most.")
    print(f"Afterwards, {afterwards['right']} of {CLIENTS} answers were right.")
    print(f"{left_open} streams were left open.")
    bounds = {name: MARGIN * (size + LIMITS_MB) for name, size in warm.items()}
    for name, sizes in memory.items():
        print(f"{name} MB: {warm[name]:.0f} warm, {lasts[name]:.0f} at the end.")
        print(f"{name} MB: {peaks[name]:.0f} at most, where the bound is {bounds[name]:.0f}.")
        print(f"{name} MB, early and late in each life of the BS:", *(f"{mb:.0f}" for mb in sizes))
    if (
        any(outcome.startswith("WRONG") for outcome in outcomes + streamed + hogs.outcomes)
        or any(peaks[name] > bound for name, bound in bounds.items())
        or left_open
        or streamed["held, rightly"] > MOST_HELD_PER_FRESH * streamed["right"]
        or afterwards["right"] < CLIENTS
        or any(max(sizes) > MOST_GROWTH * sizes[0] for sizes in memory.values())
    ):
        sys.exit("The soak failed.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
