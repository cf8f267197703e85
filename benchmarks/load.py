"""A load generator that costs far less than any server that it measures."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import httpx
import numpy as np
import uvloop


@dataclass(frozen=True)
class Load:
    per_second: float
    seconds: np.ndarray

    def cells(self) -> dict[str, str]:
        p50, p99 = 1e3 * np.percentile(self.seconds, [50, 99])
        return {
            "requests/s": f"{self.per_second:.0f}",
            "p50 ms": f"{p50:.2f}",
            "p99 ms": f"{p99:.2f}",
        }


def pin(pid: int, *cores: int) -> None:
    """Keep a process, its threads and its children on these cores. Linux only."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), cores)
        with open(f"/proc/{pid}/task/{thread}/children") as children:
            for child in children.read().split():
                pin(int(child), *cores)


def resident_mb(pid: int) -> float:
    with open(f"/proc/{pid}/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def hammer(
    url: str, bodies: Sequence[bytes], headers: Mapping[str, str], connections: int, seconds: float
) -> Load:
    """Post the bodies in turn on kept connections, each waiting for its reply."""
    target = httpx.URL(url)
    head = f"POST {target.raw_path.decode()} HTTP/1.1\r\nHost: {target.host}\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    requests = [f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies]
    latencies: list[float] = []

    async def connection(end: float) -> None:
        reader, writer = await asyncio.open_connection(target.host, target.port)
        while (started := time.perf_counter()) < end:
            writer.write(requests[len(latencies) % len(requests)])
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].partition(b"\r")[0])
            reply = await reader.readexactly(length)
            if head[9:12] != b"200":
                raise RuntimeError(f"{url} answered {head[9:12]!r}: {reply[:300]!r}")
            latencies.append(time.perf_counter() - started)
        writer.close()

    async def everyone(seconds: float) -> None:
        end = time.perf_counter() + seconds
        await asyncio.gather(*(connection(end) for _ in range(connections)))

    uvloop.run(everyone(0.5))
    latencies.clear()
    started = time.perf_counter()
    uvloop.run(everyone(seconds))
    return Load(len(latencies) / (time.perf_counter() - started), np.array(latencies))
