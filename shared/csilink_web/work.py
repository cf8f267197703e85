"""Run quick jobs on the event loop, together where they wait together, and the others beside it."""

import asyncio
import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from csilink.cores import one_core
from csilink_web.cost import Cost
from csilink_web.quotas import Claim

Item = TypeVar("Item")
Result = TypeVar("Result")
# A hop to a thread takes longer than one report does, but a long job would stall `/health`.
QUICK_S = 0.0025
# Long enough to keep a batch's speed, and short enough that a hang-up is soon noticed.
SLICE_S, SLICE_BYTES = 0.05, 32 << 20
# The most work on the event loop in one call: of quick items together, or of a routine frame.
BRIEF_S = 0.02
ONE_REPORT = [slice(0, 1)]


class WorkThread:
    """One thread, which does its jobs in turn.

    Unlike a pool's, it does not hold up the process's exit, as half a minute of compiling would.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    async def run(self, job: Callable[[], Result]) -> Result:
        """Cancelling this skips the job, or else abandons it and waits until it has let go."""
        future, abandoned = Future[Result](), threading.Event()
        self._jobs.put(partial(_settle, future, job, abandoned))
        done = asyncio.wrap_future(future)
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            abandoned.set()
            if not future.cancel():
                await asyncio.gather(done, return_exceptions=True)
            raise

    def _work(self) -> None:
        while True:
            self._jobs.get()()


def _settle(future: Future[Result], job: Callable[[], Result], abandoned: threading.Event) -> None:
    if future.set_running_or_notify_cancel():
        try:
            with one_core(abandoned):
                future.set_result(job())
        except Exception as error:
            future.set_exception(error)


@dataclass
class _Waiting:
    items: list[tuple[Any, "asyncio.Future[Any]"]] = field(default_factory=list)
    seconds: float = 0.0


class Dispatcher:
    """Places work by `seconds`, the estimated cost of the whole request that it is part of.

    Requests within a power of ten of each other share a thread, and take turns slice by slice.
    So none waits behind one that is far larger, and none starves.
    """

    def __init__(self) -> None:
        self._threads: dict[int, WorkThread] = defaultdict(WorkThread)
        self._waiting: dict[Hashable, _Waiting] = {}

    async def run(self, seconds: float, work: Callable[..., Result], *arguments: Any) -> Result:
        if seconds <= QUICK_S:
            return work(*arguments)
        return await self._threads[_decade(seconds)].run(partial(work, *arguments))

    def run_together(
        self, seconds: float, kind: Hashable, work: Callable[[list[Item]], list[Result]], item: Item
    ) -> Awaitable[Result]:
        """As `run`, but quick items of one kind that arrive in one turn of the loop share a call.

        None waits for others to come. All of one kind must come with the same `work`.
        """
        if seconds > QUICK_S:
            return self.run(seconds, lambda: work([item])[0])
        loop = asyncio.get_running_loop()
        if (waiting := self._waiting.get(kind)) is None or waiting.seconds > BRIEF_S:
            waiting = self._waiting[kind] = _Waiting()
            loop.call_soon(self._flush, kind, waiting, work)
        future: asyncio.Future[Result] = loop.create_future()
        waiting.items.append((item, future))
        waiting.seconds += seconds
        return future

    async def drain(self) -> None:
        """Wait for the slices that have begun."""
        for thread in list(self._threads.values()):
            await thread.run(lambda: None)

    def _flush(self, kind: Hashable, waiting: _Waiting, work: Callable[..., Any]) -> None:
        self._waiting.pop(kind, None)
        with one_core():
            _answer(waiting.items, work)


class Job:
    """One request's work on so many reports, which is refused if it is over a limit.

    `slices` marks off a few reports at a time. A stream's step is done `whole`, so it needs
    the memory for all, and its stream has claimed the codec.
    """

    def __init__(
        self, dispatcher: Dispatcher, claim: Claim, reports: int, each: Cost, whole: bool = False
    ) -> None:
        self._dispatcher, self.seconds = dispatcher, reports * each.seconds
        step, self.slices = 1, ONE_REPORT
        if reports != 1:
            step = max(1, int(min(SLICE_S / each.seconds, SLICE_BYTES / each.working_bytes)))
            self.slices = [slice(at, min(at + step, reports)) for at in range(0, reports, step)]
        claim.work(self.seconds)
        if self.seconds > QUICK_S:
            if not whole:
                claim.codec(each.codec)
            # A thread does one job at a time, so its jobs use the same memory in turn.
            in_hand = reports if whole else min(step, reports)
            claim.share(("thread", _decade(self.seconds)), in_hand * each.working_bytes)

    def run(self, work: Callable[..., Result], *arguments: Any) -> Awaitable[Result]:
        return self._dispatcher.run(self.seconds, work, *arguments)

    def run_together(
        self, kind: Hashable, work: Callable[[list[Item]], list[Result]], item: Item
    ) -> Awaitable[Result]:
        return self._dispatcher.run_together(self.seconds, kind, work, item)


def _decade(seconds: float) -> int:
    return math.ceil(math.log10(seconds))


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
