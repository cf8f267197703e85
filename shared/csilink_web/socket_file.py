"""The file of a service's Unix socket, which the parent of its workers makes and removes."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from csilink.errors import OptionError, quote


@contextmanager
def listening(path: str, mode: int) -> Iterator[socket.socket]:
    """A socket that a dead service left is replaced. Any other file is left as it is."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        try:
            _remove_if_stale(path)
            listener.bind(path)
            stack.callback(_remove, os.path.abspath(path), os.lstat(path))
            # Nobody can connect before it listens.
            os.chmod(path, mode)
            listener.listen()
        except OSError as error:
            raise _cannot(path, error.strerror or str(error)) from None
        yield listener


def _remove_if_stale(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK((found := os.lstat(path)).st_mode):
        raise _cannot(path, "that is another file, and no socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            with suppress(BlockingIOError):
                probe.connect(path)
        except ConnectionRefusedError:
            return _remove(path, found)
    raise _cannot(path, "another program is listening there")


def _remove(path: str, own: os.stat_result) -> None:
    """Unless another file has taken its place."""
    with suppress(FileNotFoundError):
        if os.path.samestat(os.lstat(path), own):
            os.unlink(path)


def _cannot(path: str, cause: str) -> OptionError:
    return OptionError(f"Cannot listen on the socket {quote(path)}: {cause}.")
