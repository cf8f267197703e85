"""Work on a large input's chunks with every core, and get what one core would give."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# The first chunk is done alone, so fewer than this leave nothing to share out.
_LEAST_CHUNKS = 3


class _Thread(threading.local):
    alone = False
    abandoned: threading.Event | None = None


_thread = _Thread()


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], count: int, thread_safe: bool
) -> Iterator[Result]:
    """`map(work, items)` over `count` chunks, with the same results and the same first error.

    Items are drawn in the caller's thread, and only a few ahead, so drawing one may read a file
    or take random numbers.
    """
    if count < _LEAST_CHUNKS or not thread_safe or _thread.alone or (cores := core_count()) == 1:
        return map(work, items)
    return _threaded(work, iter(items), cores)


@contextmanager
def one_core(abandoned: threading.Event | None = None) -> Iterator[None]:
    """For a caller that shares out the cores itself, as a service does by processes.

    Once another thread sets `abandoned`, the work within ends at its next `stop_if_abandoned`.
    """
    before = _thread.alone, _thread.abandoned
    _join(abandoned or _thread.abandoned)
    try:
        yield
    finally:
        _thread.alone, _thread.abandoned = before


def stop_if_abandoned() -> None:
    """Long work calls this between its steps, since Ctrl-C reaches the main thread alone."""
    if _thread.abandoned and _thread.abandoned.is_set():
        raise CancelledError


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _threaded(
    work: Callable[[Item], Result], items: Iterator[Item], cores: int
) -> Iterator[Result]:
    # The first chunk may have to compile, which only the caller's thread can be stopped in.
    yield from map(work, islice(items, 1))
    abandoned, pending = threading.Event(), deque[Future[Result]]()
    pool = ThreadPoolExecutor(cores, "csilink", _join, (abandoned,))
    try:
        for future in _submitted(pool, work, items):
            pending.append(future)
            if len(pending) > cores + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _join(abandoned: threading.Event | None) -> None:
    _thread.alone, _thread.abandoned = True, abandoned


def _submitted(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterator[Item]
) -> Iterator[Future[Result]]:
    """An item that cannot be drawn fails in its turn, after those before it."""
    try:
        for item in items:
            yield pool.submit(work, item)
    except Exception as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed
