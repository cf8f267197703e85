"""Give drops to several processes, and show how far they are."""

import multiprocessing
import signal
from collections.abc import Callable, Iterable
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Future,
    ProcessPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from tqdm import tqdm

from csilink.cores import one_core
from csilink.errors import CsilinkError

Result = TypeVar("Result")
Tick = Callable[[int], object]
# In a worker: the milliseconds that all have done, or −1 once the run is given up.
_done: Any = None


def run_all(
    jobs: Iterable[Callable[[Tick], Result]], total_ms: int, workers: int, title: str
) -> list[Result]:
    """Each job's result, in order. A job tells its argument of the milliseconds done."""
    with tqdm(total=total_ms, desc=title, unit="ms", delay=2, mininterval=1) as bar:
        bar.leave, bar.smoothing = False, 0
        if workers == 1:
            return [job(bar.update) for job in jobs]
        context = multiprocessing.get_context("spawn")
        done, futures = context.Value("q", 0), list[Future[Result]]()

        def wait_until(running: int) -> None:
            while len(pending := [one for one in futures if not _ended(one)]) > running:
                wait(pending, 1, FIRST_COMPLETED)
                bar.update(done.value - bar.n)

        with ProcessPoolExecutor(workers, context, _join, (done,)) as pool:
            try:
                for job in jobs:
                    wait_until(workers - 1)
                    futures.append(pool.submit(_work, job))
                wait_until(0)
            except BrokenProcessPool:
                raise CsilinkError(
                    "A worker process died, perhaps for lack of memory. Give fewer (--workers)."
                ) from None
            finally:
                done.value = -1
        return [one.result() for one in futures]


def _ended(future: Future[Any]) -> bool:
    """A job's error is raised as soon as it is seen."""
    if ended := future.done():
        future.result()
    return ended


def _join(done: Any) -> None:
    global _done
    _done = done
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _work(job: Callable[[Tick], Result]) -> Result:
    with one_core():
        return job(_tick)


def _tick(ms: int) -> None:
    with _done.get_lock():
        if _done.value < 0:
            raise CancelledError
        _done.value += ms
