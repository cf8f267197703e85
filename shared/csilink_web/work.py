"""Run quick jobs on the event loop, together where they wait together, and the others beside it."""

import asyncio
import itertools
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

Item = TypeVar("Item")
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
        self._waiting: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}

    async def run(self, kind: Hashable, size: int, job: Callable[[], Result]) -> Result:
        key = kind, size.bit_length()
        if key in self._quick:
            return self._timed(key, job)
        return await run_in_threadpool(self._timed, key, job)

    async def run_together(
        self, kind: Hashable, size: int, item: Item, job: Callable[[list[Item]], list[Result]]
    ) -> Result:
        """As `run`, but quick items of one kind that arrive in one turn of the loop share a call.

        None waits for others to come. Every job of one kind must do the same.
        """
        key = kind, size.bit_length()
        if key not in self._quick:
            return (await self.run(kind, size, lambda: job([item])))[0]
        loop = asyncio.get_running_loop()
        if key not in self._waiting:
            self._waiting[key] = []
            loop.call_soon(lambda: self._answer(key, self._waiting.pop(key), job))
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting[key].append((item, future))
        return await future

    def _answer(
        self,
        key: Hashable,
        waiting: list[tuple[Item, "asyncio.Future[Result]"]],
        job: Callable[[list[Item]], list[Result]],
    ) -> None:
        waiting = [(item, future) for item, future in waiting if not future.cancelled()]
        if not waiting:
            return
        try:
            results = self._timed(key, lambda: job([item for item, _ in waiting]), len(waiting))
        except Exception as error:
            if len(waiting) == 1:
                waiting[0][1].set_exception(error)
            else:
                # One caller's bad input must neither fail the others nor be shown to them.
                for one in waiting:
                    self._answer(key, [one], job)
        else:
            for (_, future), result in zip(waiting, results, strict=True):
                future.set_result(result)

    def _timed(self, key: Hashable, job: Callable[[], Result], items: int = 1) -> Result:
        started = time.thread_time()
        result = job()
        if time.thread_time() - started > _QUICK_S * items:
            self._quick.discard(key)
        elif len(self._quick) < _REMEMBERED:
            self._quick.add(key)
        else:
            self._quick.clear()
        return result


def split(whole: Any, sizes: list[int]) -> list[Any]:
    """The slices of a joint result that belong to each item."""
    ends = itertools.accumulate(sizes)
    return [whole[end - size : end] for size, end in zip(sizes, ends, strict=True)]
