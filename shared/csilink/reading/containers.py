"""Find the channels' array in a `.npy`, `.npz`, MATLAB or HDF5 file, or in bare I and Q."""

import errno
import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from csilink.errors import CsilinkError, FileError, OptionError, quote
from csilink.formats import npy
from csilink.formats.files import NO_ROOM
from csilink.reading import mat5
from csilink.reading.nested import Value, arrays_inside
from csilink.reading.stored import Box, Stored, numeric, with_pairs

MAX_UNPACKED_BYTES = 1 << 36
IQ_TYPES = ("int8", "int16", "int32", "float32", "float64")
_LISTED_ARRAYS = 20
_OCTAVE = 'Save it again with -v7, as in save("-v7", "channels.mat", "H").'
_OCTAVE_TEXT = b"# Created by Octave", b"# name: "
# What a file that cannot be read is, by its first bytes.
_REFUSED: dict[bytes | tuple[bytes, ...], str] = {
    b"\x80": "This is a pickle, which could run code if opened. If you trust it, load it yourself "
    "and save the channels with numpy.save.",
    _OCTAVE_TEXT: f"This is text, which Octave writes by default. {_OCTAVE}",
    b"Octave-1-": f"This is Octave's own binary format. {_OCTAVE}",
    b"\x1f\x8b": "This file is compressed with gzip. Unpack it first.",
}


def open_array(file: Path, key: str | None) -> Stored:
    """The array named `key`, or the only one that could hold channels."""
    with naming(file):
        opened = _version(whole := file.absolute())
        with file.open("rb") as stream:
            start = stream.read(npy.HEADER_BYTES)
        stored = _pick(_variables(file, start), key and key.removeprefix("/"))
        if all(stored.shape):
            # What is wrong with the array itself comes before any word on its shape.
            stored.read(tuple(slice(1) for _ in stored.shape))

    def read(box: Box) -> np.ndarray:
        # To touch a mapped file that has been cut short would kill the process.
        if _version(whole) not in (opened, None):
            raise FileError("It has been written to since it was opened. Read it again.")
        return stored.read(box)

    return stored._replace(read=naming(file)(read), from_matlab=start[:6] == b"MATLAB")


def _version(file: Path) -> tuple[int, int] | None:
    """None once it is deleted, which leaves readable what is open of it."""
    try:
        return (status := file.stat()).st_size, status.st_mtime_ns
    except FileNotFoundError:
        return None


def open_iq(file: Path, kind: str) -> Stored:
    """A file without a header, in which little-endian I and Q alternate, as a flat array."""
    if kind not in IQ_TYPES:
        raise OptionError(f"{quote(kind)} is not a type of I and Q. Give {', '.join(IQ_TYPES)}.")
    pair = np.dtype([("re", kind), ("im", kind)]).newbyteorder("<")
    with naming(file), file.open("rb") as stream:
        if stream.read(6) in (npy.MAGIC, b"\x89HDF\r\n", b"MATLAB"):
            raise FileError("--iq is for a file without a header, and this has one. Use --axes.")
        pairs, rest = divmod(stream.seek(0, os.SEEK_END), pair.itemsize)
        if rest or not pairs:
            raise FileError(f"The file is empty, or ends inside a pair of {kind}.")
    stored = _npy(npy.NpyHeader((pairs,), "C", pair, 0), lambda: file.open("rb"))
    assert stored
    return stored._replace(read=naming(file)(stored.read))


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """Name the file in what the readers raise, in their many ways, for a damaged one."""
    try:
        yield
    except CsilinkError as error:
        raise FileError(f"{file}: {error}") from None
    except MemoryError:
        raise FileError(f"{file}: there is not enough memory to read it.") from None
    except Exception as error:
        # The system has its own faults. Only a seek to nowhere is the file's.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise FileError(f"{file}: {os.strerror(error.errno or 0)}.") from None
        raise FileError(f"{file} is damaged or cut short: {quote(str(error))}.") from None


def _variables(file: Path, start: bytes) -> Iterable[tuple[str, Value]]:
    if not start:
        raise FileError("The file is empty.")
    if start.startswith(npy.MAGIC):
        header = npy.read_header(start, file.stat().st_size)
        return [("array", _npy(header, lambda: file.open("rb")))]
    if start.startswith(b"PK"):
        return _npz(file)
    if b"\x89HDF\r\n" in (start[:6], start[512:518]):
        from csilink.reading import hdf5

        return hdf5.variables(file)
    if start[126:128] in (b"IM", b"MI"):
        return mat5.variables(file)
    for signature, cause in _REFUSED.items():
        if start.startswith(signature):
            raise FileError(cause)
    raise FileError(
        "This is not a .npy, .npz, MATLAB or HDF5 file. For channels as bare I and Q, give their "
        "type, as in --iq int16, and --shape."
    )


def _pick(variables: Iterable[tuple[str, Value]], key: str | None) -> Stored:
    found: dict[str, Stored] = {}
    for name, value in variables:
        if isinstance(value, Stored):
            found[name] = value
        elif key is None or key.startswith(name):
            found |= arrays_inside(name, value)
    arrays = with_pairs(found)
    if key is None and {"format", "delay_ns"} <= arrays.keys():
        raise FileError(
            "It holds lists to train on. For channels, give `csilink data` a .npy name."
        )
    likely = _likely(arrays)
    if key is None and len(likely) == 1:
        return arrays[likely[0]]
    if key in arrays:
        return arrays[key]
    if not arrays:
        raise FileError("It holds no array of numbers that could be channels.")
    held = ", ".join(f"{quote(name)} {arrays[name].shape}" for name in likely[:_LISTED_ARRAYS])
    wanted = "Pick an array with --key." if key is None else f"No array is {quote(key)}."
    raise FileError(f"{wanted} It holds {held}.")


def _likely(arrays: dict[str, Stored]) -> list[str]:
    """The arrays that could be channels. Real ones need an axis for their parts, or are flat."""
    matrices = [name for name, array in arrays.items() if array.long_axes > 1]
    channels = [name for name in matrices if arrays[name].long_axes + arrays[name].is_complex > 3]
    # DeepMIMO keeps the channels between base stations beside its users'.
    users = [name for name in channels if name.endswith("/user/channel")]
    return users or channels or matrices or list(arrays)


def _npy(header: npy.NpyHeader, opener: Callable[[], IO[bytes]]) -> Stored | None:
    """The stream is opened at the first read, and closed once the array is out of use."""
    shape, order, dtype, offset = header

    @cache
    def stream() -> IO[bytes]:
        opened = opener()
        weakref.finalize(read, opened.close)
        return opened

    def read(box: Box) -> np.ndarray:
        # A map for each read, so that pages already read do not add up in memory.
        return np.memmap(stream(), dtype, "r", offset, shape, order)[box]

    return numeric(shape, dtype, read)


def _npz(file: Path) -> list[tuple[str, Value]]:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members:
            raise FileError(
                "This archive holds no NumPy arrays. If it is a PyTorch file, which is a pickle, "
                "load it yourself and save the channels with numpy.save."
            )
        return [(one.filename.removesuffix(".npy"), _member(file, archive, one)) for one in members]


def _member(file: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Stored | None:
    """One that cannot be read, such as a pickled note, is refused only if it is picked."""
    try:
        with archive.open(member) as stream:
            header = npy.read_header(stream.read(npy.HEADER_BYTES), member.file_size)
    except FileError as error:
        cause = str(error)

        def refuse(_: Box) -> np.ndarray:
            raise FileError(cause)

        return Stored((), False, refuse)
    return _npy(header, partial(_unpack, file, member))


def _unpack(file: Path, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.file_size > MAX_UNPACKED_BYTES:
        raise FileError(f"The array unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB.")
    try:
        with ExitStack() as unless_done, zipfile.ZipFile(file) as archive:
            copy = unless_done.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(archive.open(member), copy)
            copy.flush()
            unless_done.pop_all()
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise FileError(
            f"Its array takes {member.file_size:,} bytes to unpack into {tempfile.gettempdir()}: "
            f"{error.strerror}. Make room there, or set TMPDIR to another folder."
        ) from None
    return copy
