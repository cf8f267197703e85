"""Write a file whole or not at all."""

import errno
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from csilink.errors import FileError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_writable(file: Path) -> Path:
    """The path that a write would replace, past any links."""
    target = file.resolve()
    if not target.parent.is_dir():
        raise FileError(f"Cannot write {file}: the folder {file.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot write {file}: it is not a regular file.")
    return target


@contextmanager
def atomic_write(file: Path) -> Iterator[BinaryIO]:
    """A stream whose bytes replace `file` once the block ends without an error."""
    target = check_writable(file)
    partial = target.with_name(f".csilink-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.filename == str(partial) or (error.errno in NO_ROOM and not error.filename):
            raise OSError(error.errno, error.strerror, str(file)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)
