"""A service's processes end together, and say why."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from csilink.errors import CsilinkError

_FAILURE_FILE = "CSILINK_FAILURE_FILE"


@contextmanager
def supervising(with_stdin: bool) -> Iterator[str]:
    """Around a server: gives a folder for its workers to share, and raises if one gave up."""
    # uvicorn raises the signal again once it has drained, and the folder must still go.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if with_stdin:
        stop_with_stdin()
    with tempfile.TemporaryDirectory(prefix="csilink-") as folder:
        failure = Path(folder, "failure")
        os.environ[_FAILURE_FILE] = str(failure)
        try:
            yield folder
        finally:
            if failure.exists():
                raise CsilinkError(failure.read_text())


def follow_parent() -> None:
    """In a worker: stop once the parent is gone, which one that is killed cannot ask for."""
    if parent := multiprocessing.parent_process():
        _stop_after(parent.join)


def stop_with_stdin() -> None:
    _stop_after(_drain_stdin)


def give_up(cause: str) -> None:
    """In a worker: end the whole service, since another worker would fail the same way."""
    leader = multiprocessing.current_process()
    if failure := os.environ.get(_FAILURE_FILE):
        Path(failure).write_text(cause)
        leader = multiprocessing.parent_process() or leader
    os.kill(leader.pid or os.getpid(), signal.SIGTERM)


def _stop_after(wait: Callable[[], object]) -> None:
    def stop() -> None:
        wait()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop, daemon=True).start()


def _drain_stdin() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
