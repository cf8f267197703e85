"""Run quick jobs on the event loop, and the others beside it."""

import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

Result = TypeVar("Result")
_QUICK_S = 0.002
_REMEMBERED = 4096


class Dispatcher:
    """A hop to a thread takes longer than one report does, but a long job would stall `/health`.

    So a job runs on the loop only if the last one of its kind and size succeeded quickly. The
    first of a kind, which may load a model or compile, always gets a thread.
    """

    def __init__(self) -> None:
        self._quick: set[Hashable] = set()

    async def run(self, kind: Hashable, size: int, job: Callable[[], Result]) -> Result:
        key = kind, size.bit_length()

        def timed() -> Result:
            started = time.thread_time()
            result = job()
            if time.thread_time() - started > _QUICK_S:
                self._quick.discard(key)
            elif len(self._quick) < _REMEMBERED:
                self._quick.add(key)
            else:
                self._quick.clear()
            return result

        return timed() if key in self._quick else await run_in_threadpool(timed)
