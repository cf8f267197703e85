"""A load generator that costs far less than any server that it measures."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import uvloop

from csilink_web.frames import HEAD, Kind, head

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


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


class Traffic(NamedTuple):
    """How to connect, what to send in turn, and how to take a reply's status and body."""

    connect: Callable[[], Awaitable[Streams]]
    requests: list[bytes]
    take: Callable[[asyncio.StreamReader], Awaitable[tuple[int, bytes]]]


def posts(url: str, bodies: Sequence[bytes], headers: Mapping[str, str]) -> Traffic:
    target = httpx.URL(url)
    start = f"POST {target.raw_path.decode()} HTTP/1.1\r\nHost: {target.host}\r\n"
    start += "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    requests = [f"{start}Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies]

    async def take(reader: asyncio.StreamReader) -> tuple[int, bytes]:
        lines = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(lines.partition(b"content-length:")[2].partition(b"\r")[0])
        return int(lines[9:12]), await reader.readexactly(length)

    return Traffic(partial(asyncio.open_connection, target.host, target.port), requests, take)


def frames(path: str, opening: bytes, kind: Kind, bodies: Sequence[bytes]) -> Traffic:
    async def take(reader: asyncio.StreamReader) -> tuple[int, bytes]:
        *_, status, _, size = HEAD.unpack(await reader.readexactly(HEAD.size))
        return status, await reader.readexactly(size)

    async def connect() -> Streams:
        reader, writer = await asyncio.open_unix_connection(path)
        writer.write(head(Kind.OPEN, 0, len(opening)) + opening)
        _require_ok(*await take(reader))
        return reader, writer

    return Traffic(connect, [head(kind, 0, len(body)) + body for body in bodies], take)


def hammer(pid: int, traffic: Traffic, connections: int, seconds: float) -> Load:
    """Send the requests on kept connections, each waiting for the reply of server `pid`."""
    connect, requests, take = traffic
    latencies: list[float] = []

    async def connection(end: float) -> None:
        reader, writer = await connect()
        while (started := time.perf_counter()) < end:
            writer.write(requests[len(latencies) % len(requests)])
            _require_ok(*await take(reader))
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


def _require_ok(status: int, reply: bytes) -> None:
    if status != 200:
        raise RuntimeError(f"The server answered {status}: {reply[:300]!r}")
