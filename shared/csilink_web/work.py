"""Run quick jobs on the event loop, together where they wait together, and the others beside it."""

import asyncio
import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# A hop to a thread takes longer than one report does, but a long job would stall `/health`.
QUICK_S = 0.002
# Long enough to keep a batch's speed, and short enough that a hang-up is soon noticed.
SLICE_S = 0.05


class Lane:
    """One thread, which does its jobs in turn and skips those that were cancelled.

    Unlike a pool's, it does not hold up the process's exit, as half a minute of compiling would.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    async def run(self, job: Callable[[], Result]) -> Result:
        future: Future[Result] = Future()
        self._jobs.put((future, job))
        return await asyncio.wrap_future(future)

    def _work(self) -> None:
        while True:
            _settle(*self._jobs.get())


def _settle(future: Future[Result], job: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)


class Dispatcher:
    """Places work by `seconds`, the estimated cost of the whole request that it is part of.

    Requests within a power of ten of each other share a lane, and take turns in it slice by slice.
    So none waits behind one that is far larger, and none starves.
    """

    def __init__(self) -> None:
        self._lanes: dict[int, Lane] = defaultdict(Lane)
        self._waiting: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}

    async def run(self, seconds: float, work: Callable[..., Result], *arguments: Any) -> Result:
        if seconds <= QUICK_S:
            return work(*arguments)
        return await self._lanes[math.ceil(math.log10(seconds))].run(partial(work, *arguments))

    async def run_together(
        self, seconds: float, kind: Hashable, work: Callable[[list[Item]], list[Result]], item: Item
    ) -> Result:
        """As `run`, but quick items of one kind that arrive in one turn of the loop share a call.

        None waits for others to come. All of one kind must come with the same `work`.
        """
        if seconds > QUICK_S:
            return (await self.run(seconds, work, [item]))[0]
        loop = asyncio.get_running_loop()
        if (waiting := self._waiting.get(kind)) is None:
            waiting = self._waiting[kind] = []
            loop.call_soon(lambda: _answer(self._waiting.pop(kind), work))
        future: asyncio.Future[Result] = loop.create_future()
        waiting.append((item, future))
        return await future

    async def drain(self) -> None:
        """Wait for the slices that have begun."""
        for lane in list(self._lanes.values()):
            await lane.run(lambda: None)


class Job:
    """One request's work on so many reports, of which `slices` marks off a few at a time."""

    def __init__(self, dispatcher: Dispatcher, reports: int, each_s: float) -> None:
        self._dispatcher, self.seconds = dispatcher, reports * each_s
        step = max(1, int(SLICE_S / each_s))
        self.slices = [slice(at, min(at + step, reports)) for at in range(0, reports, step)]

    def run(self, work: Callable[..., Result], *arguments: Any) -> Awaitable[Result]:
        return self._dispatcher.run(self.seconds, work, *arguments)

    def run_together(
        self, kind: Hashable, work: Callable[[list[Item]], list[Result]], item: Item
    ) -> Awaitable[Result]:
        return self._dispatcher.run_together(self.seconds, kind, work, item)


def _answer(
    waiting: list[tuple[Item, "asyncio.Future[Result]"]], job: Callable[[list[Item]], list[Result]]
) -> None:
    waiting = [(item, future) for item, future in waiting if not future.cancelled()]
    if not waiting:
        return
    try:
        results = job([item for item, _ in waiting])
    except Exception as error:
        if len(waiting) == 1:
            waiting[0][1].set_exception(error)
        else:
            # One caller's bad input must neither fail the others nor be shown to them.
            for one in waiting:
                _answer([one], job)
    else:
        for (_, future), result in zip(waiting, results, strict=True):
            future.set_result(result)


def split(whole: Any, sizes: list[int]) -> list[Any]:
    """The parts of a joint result that belong to each item."""
    if len(sizes) == 1:
        return [whole]
    ends = itertools.accumulate(sizes)
    return [whole[end - size : end] for size, end in zip(sizes, ends, strict=True)]
