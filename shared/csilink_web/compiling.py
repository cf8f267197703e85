"""Compile in a child process, since one that has compiled stays some 200 MB larger."""

import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name
from typing import TypeVar

from numba.core import event

from csilink.codecs.base import Codec
from csilink.panel import Panel
from csilink.registry import Catalog
from csilink_web.lifetime import stop_with_stdin

Result = TypeVar("Result")


class _NotCompiledError(Exception):
    pass


class _NoCompiling(event.Listener):  # type: ignore[misc]
    """Stops the thread that made it where a kernel is not in the cache."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, _: object) -> None:
        if threading.current_thread() is self._thread:
            raise _NotCompiledError

    def on_end(self, _: object) -> None:
        pass


def compiled_apart(warming: Callable[[Codec], Result], codec: Codec, models: list[str]) -> Result:
    """`warming(codec)`. If that has to compile, a child that serves these models does it first."""
    with suppress(_NotCompiledError), event.install_listener("numba:compile", _NoCompiling()):
        return warming(codec)
    task = f"{warming.__module__}:{warming.__name__}", codec.pairing_id, codec.panel, codec.subbands
    command = [sys.executable, "-P", "-m", __name__, *map(str, task), *models]
    # Whatever fails there fails here again, where it is reported.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        child.wait()
    return warming(codec)


if __name__ == "__main__":
    stop_with_stdin()
    warming, pairing_id, panel, subbands, *models = sys.argv[1:]
    resolve_name(warming)(Catalog(models).by_pairing_id(pairing_id, Panel.of(panel), int(subbands)))
