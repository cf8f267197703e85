"""64 clients, a tenth of their requests malformed, and a BS that is killed and restarted twice.

Run `python -m benchmarks.soak [MINUTES]`. It fails on a wrong precoder, a hang or growing memory.
"""

import http.client
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import orjson

from benchmarks.load import resident_mb
from benchmarks.timing import channels, show
from csilink import Decoder, Encoder
from csilink.formats import npy
from csilink_cli.processes import free_port, service

CLIENTS = 64
HANG_S = 30
MOST_GROWTH = 1.1
Case = tuple[bytes, np.ndarray]


def client(port: int, cases: list[Case], seed: int, end: float) -> tuple[Counter[str], list[float]]:
    rng, outcomes, seconds = np.random.default_rng(seed), Counter[str](), []
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=HANG_S)
    while (started := time.monotonic()) < end:
        body, expected = cases[rng.integers(len(cases))]
        malformed = rng.random() < 0.1
        if malformed:
            body = [body[:-9], rng.bytes(999), body[:-8] + b"\xff" * 8][rng.integers(3)]
        connection.request("POST", "/v1/feedback", body, {"Content-Type": npy.MEDIA_TYPE})
        response = connection.getresponse()
        reply = orjson.loads(response.read())
        if malformed:
            outcome = "malformed, refused" if response.status == 422 else "WRONG"
        elif response.status == 200:
            seconds.append(time.monotonic() - started)
            found = np.array(reply["real"]) + 1j * np.array(reply["imag"])
            outcome = "right" if np.allclose(found, expected, atol=1e-5) else "WRONG"
        else:
            outcome = "BS away" if response.status in (502, 504) else "WRONG"
        outcomes[outcome] += 1
    return outcomes, seconds


def main(minutes: float) -> None:
    encoder, decoder, bs_port = Encoder.load(), Decoder.load(), free_port()
    cases = [(npy.dumps(one), decoder.decode(encoder.encode(one))) for one in channels(512)]
    memory: dict[str, list[float]] = {"UE": [], "BS": []}
    with (
        service("ue", "--bs-url", f"http://127.0.0.1:{bs_port}") as ue,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        for life in (1, 2, 3):
            with service("bs", port=bs_port) as bs:
                ue.wait_for()
                if life == 1:
                    start, port = time.monotonic(), httpx.URL(ue.url).port
                    jobs = [
                        pool.submit(client, port, cases, n, start + 60 * minutes)
                        for n in range(CLIENTS)
                    ]
                for moment in (life - 0.8, life):
                    time.sleep(max(start + moment * 20 * minutes - time.monotonic(), 0))
                    memory["UE"].append(resident_mb(ue.process.pid))
                    memory["BS"].append(resident_mb(bs.process.pid))
                bs.process.kill()
        results = [job.result() for job in jobs]
    outcomes = sum((counts for counts, _ in results), Counter[str]())
    p50, p99, most = 1e3 * np.percentile(np.concatenate([s for _, s in results]), [50, 99, 100])
    show("Requests", [{"outcome": name, "count": f"{n:,}"} for name, n in outcomes.most_common()])
    print(f"\nRight answers took {p50:.0f} ms (p50), {p99:.0f} ms (p99), {most:.0f} ms at most.")
    for name, sizes in memory.items():
        print(f"{name} MB, early and late in each life of the BS:", *(f"{mb:.0f}" for mb in sizes))
    if outcomes["WRONG"] or any(max(sizes) > MOST_GROWTH * sizes[0] for sizes in memory.values()):
        sys.exit("The soak failed.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
