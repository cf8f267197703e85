"""What one request or stream may ask for, and what all those of a worker may hold at once.

Bytes are claimed before they are allocated. Requests have one limit and streams another, and all
that is claimed stays within the sum of the two.
"""

import asyncio
import ctypes
import gc
import platform
from collections.abc import Hashable
from typing import Self

from csilink.codecs.base import Codec
from csilink_web.metrics import STREAM_BYTES, STREAMS
from csilink_web.problems import too_large, unavailable
from csilink_web.settings import ServiceSettings

# Memory goes back to the system whenever the claims have fallen by this much.
_RELEASE_BYTES = 64 << 20


class SharedBytes:
    """Memory that several claims use in common: of each key, the most that one of them needs."""

    def __init__(self) -> None:
        self.size = 0
        self._needs: dict[Hashable, list[int]] = {}

    def add(self, key: Hashable, size: int) -> None:
        needs = self._needs.setdefault(key, [0])
        self.size += max(size - max(needs), 0)
        needs.append(size)

    def remove(self, key: Hashable, size: int) -> None:
        (needs := self._needs[key]).remove(size)
        self.size -= max(size - max(needs), 0)
        if len(needs) == 1:
            del self._needs[key]


class Quotas:
    """A worker's requests in flight and its open streams. Only the event loop touches them."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.limits = {
            "bytes": settings.max_bytes_in_flight,
            "reports": settings.max_reports_in_flight,
            "work": settings.max_work_in_flight_s,
        }
        self.memory_limit = settings.max_bytes_in_flight + settings.max_stream_bytes
        self.used = dict.fromkeys(self.limits, 0.0)
        self.requests = self.streams = 0
        self.shared_by_requests, self.held_by_streams = SharedBytes(), SharedBytes()
        self._peak = 0.0

    @property
    def memory(self) -> float:
        return self.used["bytes"] + self.shared_by_requests.size + self.held_by_streams.size

    def before_release(self) -> None:
        self._peak = max(self._peak, self.memory)

    def after_release(self) -> None:
        if self.memory < self._peak - _RELEASE_BYTES:
            self._peak = self.memory
            asyncio.get_running_loop().call_soon(release_memory)


class StreamClaim:
    """One stream's state and its codec's tables, which it holds within its `with` block."""

    def __init__(self, quotas: Quotas) -> None:
        self._quotas, self._settings = quotas, quotas.settings
        self._held: dict[Hashable, int] = {}
        self._settled: tuple[int, Codec | None] = 0, None
        # What its door keeps beside the state, from the first `admit` on.
        self.buffer_bytes = 0

    def __enter__(self) -> Self:
        if self._quotas.streams >= (most := self._settings.max_streams):
            detail = f"The service is at its limit of {most:,} streams. Try again shortly."
            raise unavailable(detail)
        self._quotas.streams += 1
        STREAMS.inc()
        return self

    def __exit__(self, *_: object) -> None:
        self.settle(0, None)
        self._quotas.streams -= 1
        STREAMS.dec()

    @property
    def size(self) -> int:
        return sum(self._held.values())

    def admit(self, state_bytes: int, codec: Codec) -> None:
        """Grow to this size for a step. Whether that is refused or not, `settle` must follow."""
        self.settle(max(state_bytes, self._settled[0]), codec)
        if self.size > (limit := self._settings.max_stream_bytes):
            raise too_large(
                f"This stream would hold {self.size:,} bytes, over the limit of {limit:,}. Give it "
                "fewer UEs."
            )
        if self._quotas.held_by_streams.size > limit:
            raise unavailable(
                f"The service's streams are at their limit of {limit:,} bytes. Try again later."
            )

    def settle(self, state_bytes: int, codec: Codec | None) -> None:
        """Hold just this much."""
        if state_bytes == self._settled[0] and codec is self._settled[1]:
            return
        self._settled = state_bytes, codec
        held = dict([(id(self), state_bytes + self.buffer_bytes), _tables(codec)]) if codec else {}
        quotas, streams = self._quotas, self._quotas.held_by_streams
        quotas.before_release()
        for key, size in self._held.items():
            streams.remove(key, size)
        for key, size in held.items():
            streams.add(key, size)
        self._held = held
        STREAM_BYTES.set(streams.size)
        quotas.after_release()


class Claim:
    """The part of the quotas that a request, or a stream's message, holds in its `with` block.

    A request that keeps to an even share of a limit in flight gets it, so that large ones cannot
    shut small ones out. A larger one may pass the limit while the others keep to their shares.
    """

    def __init__(self, quotas: Quotas, stream: StreamClaim | None = None) -> None:
        self._quotas, self._settings, self._stream = quotas, quotas.settings, stream
        self._held: dict[str, float] = {"bytes": 0, "reports": 0, "work": 0}
        self._shared: list[tuple[Hashable, int]] = []

    def __enter__(self) -> Self:
        if self._quotas.requests >= self._settings.max_requests_in_flight:
            raise _busy("requests")
        self._quotas.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._quotas.requests -= 1
        self.keep(0)

    def check_body(self, size: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise too_large(f"The body is over the limit of {limit:,} bytes.")

    def reports(self, count: int) -> None:
        if count > (limit := self._settings.max_reports):
            raise too_large(f"{count:,} reports are over the limit of {limit:,}.")
        self._take("reports", count)

    def precoders(self, size: int, json_size: int) -> None:
        """Those that are asked for, of which a few bits can stand for many, and their JSON."""
        if size > (limit := self._settings.max_body_bytes):
            raise too_large(
                f"The precoders would take {size:,} bytes, over the limit of {limit:,}. Send "
                "fewer reports at a time."
            )
        self.memory(size + json_size)

    def work(self, seconds: float) -> None:
        if seconds > (limit := self._settings.max_work_s):
            raise too_large(
                f"This is about {seconds:,.1f} s of work, over the limit of {limit:g} s. Send "
                "fewer reports at a time, or lower effort."
            )
        self._take("work", seconds)

    def memory(self, size: int) -> None:
        """More bytes of its own."""
        self._take("bytes", size)
        self._check_memory()

    def share(self, key: Hashable, size: int) -> None:
        """Bytes that all requests with this key use in common."""
        self._shared.append((key, size))
        self._quotas.shared_by_requests.add(key, size)
        self._check_memory()

    def codec(self, codec: Codec) -> None:
        """A request keeps its codec's tables alive, whether a cache still has them or not."""
        if (tables := _tables(codec)) not in self._shared:
            self.share(*tables)

    def state(self, size: int, codec: Codec) -> None:
        """What this message's stream will hold after it."""
        assert self._stream
        self._stream.admit(size, codec)
        self._check_memory()

    def keep(self, size: int) -> None:
        """Give back all but these bytes, once only the reply is left."""
        quotas = self._quotas
        quotas.before_release()
        used, held = quotas.used, self._held
        for name in held:
            used[name] -= held[name]
        self._held = {"bytes": size, "reports": 0, "work": 0}
        used["bytes"] += size
        while self._shared:
            quotas.shared_by_requests.remove(*self._shared.pop())
        quotas.after_release()

    def _take(self, name: str, amount: float) -> None:
        quotas = self._quotas
        self._held[name] += amount
        quotas.used[name] += amount
        if quotas.used[name] > quotas.limits[name]:
            held, share = self._held[name], self._share(name)
            if held > share and quotas.used[name] - held > share * (quotas.requests - 1) + 1e-6:
                raise _busy(name)

    def _check_memory(self) -> None:
        quotas, held = self._quotas, self._held["bytes"]
        if (over := quotas.memory - quotas.memory_limit) <= 0:
            return
        own = held + sum(size for _, size in self._shared)
        own += self._stream.size if self._stream else 0
        if own > quotas.memory_limit:
            raise too_large(
                f"This would take {own:,.0f} bytes of memory, over the {quotas.memory_limit:,} "
                "that the service has for all its callers. Send fewer reports at a time."
            )
        # Small requests have a little room that nothing else can take.
        if held > self._share("bytes") or over > quotas.limits["bytes"] / 4:
            raise _busy("bytes")

    def _share(self, name: str) -> float:
        return self._quotas.limits[name] / self._settings.max_requests_in_flight


def release_memory() -> None:
    """A refusal's traceback holds its request in a cycle, and glibc keeps what was freed."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _tables(codec: Codec) -> tuple[Hashable, int]:
    """A wrapper shares the tables of the codec inside it."""
    inner = codec.wraps if isinstance(codec.wraps, Codec) else codec
    return id(inner), inner.table_bytes


def _busy(what: str) -> Exception:
    return unavailable(f"The service is at its limit of {what} in flight. Try again shortly.")
