"""A load generator that costs far less than any server that it measures."""

import asyncio
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import uvloop


@dataclass(frozen=True)
class Load:
    per_second: float
    seconds: np.ndarray
    cpu_seconds_each: float


def _threads(pid: int) -> Iterator[str]:
    """The folders in /proc of a process's threads, and of its children's. Linux only."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        yield (folder := f"/proc/{pid}/task/{thread}")
        for child in Path(folder, "children").read_text().split():
            yield from _threads(int(child))


def pin(pid: int, *cores: int) -> None:
    for folder in _threads(pid):
        os.sched_setaffinity(int(Path(folder).name), cores)


def cpu_seconds(pid: int) -> float:
    fields = (Path(one, "stat").read_text().rpartition(")")[2].split() for one in _threads(pid))
    return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int) -> float:
    with open(f"/proc/{pid}/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def peak_mb(pid: int) -> float:
    """The most that the process has ever had resident."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def hammer(
    pid: int,
    url: str,
    bodies: Sequence[bytes],
    headers: Mapping[str, str],
    connections: int,
    seconds: float,
) -> Load:
    """Post the bodies in turn on kept connections, each waiting for the reply of server `pid`."""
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
    started, used = time.perf_counter(), cpu_seconds(pid)
    uvloop.run(everyone(seconds))
    count, elapsed = len(latencies), time.perf_counter() - started
    return Load(count / elapsed, np.array(latencies), (cpu_seconds(pid) - used) / count)
