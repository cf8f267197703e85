"""The arrays in a `.npy`, `.npz`, MATLAB or HDF5 file, read only as far as they are needed."""

import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from csilink.errors import CsilinkError, FileError, quote
from csilink.formats import npy

PART_NAMES = (("real", "imag"), ("re", "im"), ("r", "i"))
MAX_UNPACKED_BYTES = 1 << 36
Box = tuple[slice, ...]


class Stored(NamedTuple):
    """An array, with axes in the order in which its own tool shows them."""

    shape: tuple[int, ...]
    is_complex: bool
    read: Callable[[Box], np.ndarray]


# Each array's shape, and how to open it.
Listing = dict[str, tuple[tuple[int, ...], Callable[[], Stored]]]


def open_array(file: Path, key: str | None) -> Stored:
    """The array named `key`, or the only one of two axes or more."""
    with _naming(file):
        listing = _with_pairs(_list(file))
        names = [name for name, (shape, _) in listing.items() if sum(n > 1 for n in shape) > 1]
        names = names or list(listing)
        if key is None and len(names) == 1:
            key = names[0]
        key = key and key.removeprefix("/")
        if key is None or key not in listing:
            found = ", ".join(f"{quote(name)} {listing[name][0]}" for name in names[:20])
            wanted = "Pick an array with --key." if key is None else f"No array is {quote(key)}."
            raise FileError(
                f"{wanted} It holds {found}." if names else "It holds no numeric array."
            )
        stored = listing[key][1]()
    return stored._replace(read=_naming(file)(stored.read))


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    """Name the file in what the readers raise, in their many ways, for a damaged one."""
    try:
        yield
    except CsilinkError as error:
        raise FileError(f"{file}: {error}") from None
    except (
        OSError,
        ValueError,
        TypeError,
        LookupError,
        RuntimeError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        if isinstance(error, OSError) and error.filename:
            raise FileError(f"{file}: {error.strerror}.") from None
        raise FileError(f"{file} is damaged or cut short: {quote(str(error))}.") from None


def _list(file: Path) -> Listing:
    with file.open("rb") as stream:
        start = stream.read(1024)
    if not start:
        raise FileError("The file is empty.")
    if start.startswith(b"\x93NUMPY"):
        stored = _npy(file.open("rb"))
        return {"array": (stored.shape, lambda: stored)}
    if start.startswith(b"PK"):
        return _npz(file)
    if b"\x89HDF\r\n" in (start[:6], start[512:518]):
        return _hdf5(file)
    if start[126:128] in (b"IM", b"MI"):
        return _matlab(file)
    if start.startswith(b"\x80"):
        raise FileError(
            "This is a pickle, which could run code if opened. If you trust it, load it yourself "
            "and save the channels with numpy.save."
        )
    raise FileError("This is not a .npy, .npz, MATLAB or HDF5 file.")


def _npy(stream: IO[bytes]) -> Stored:
    """Takes over the stream, and closes it once the array is out of use."""

    def read(box: Box) -> np.ndarray:
        # A map for each read, so that pages already read do not add up in memory.
        return np.memmap(stream, dtype, "r", offset, shape, order)[box]

    weakref.finalize(read, stream.close)
    size = stream.seek(0, 2)
    stream.seek(0)
    shape, order, dtype, offset = npy.read_header(stream.read(npy.HEADER_BYTES), size)
    return _numeric(shape, dtype, read)


def _npz(file: Path) -> Listing:
    def unpack(member: zipfile.ZipInfo) -> Stored:
        if member.file_size > MAX_UNPACKED_BYTES:
            raise FileError(f"The array unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB.")
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
            shutil.copyfileobj(stream, copy)
        return _npy(copy)

    listing: Listing = {}
    refusal = FileError(
        "This archive holds no NumPy arrays. If it is a PyTorch file, which is a pickle, load it "
        "yourself and save the channels with numpy.save."
    )
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                try:
                    with archive.open(member) as stream:
                        header = npy.read_header(stream.read(npy.HEADER_BYTES), member.file_size)
                    listing[member.filename[:-4]] = header.shape, partial(unpack, member)
                except FileError as error:
                    refusal = error
    if not listing:
        raise refusal
    return listing


def _hdf5(file: Path) -> Listing:
    import h5py

    def wrap(dataset: Any) -> Stored:
        if "MATLAB_class" not in dataset.attrs:
            return _numeric(dataset.shape, dataset.dtype, dataset.__getitem__)
        # MATLAB writes its column-major arrays with their axes reversed.
        return _numeric(dataset.shape[::-1], dataset.dtype, lambda box: dataset[box[::-1]].T)

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
            shape = item.shape[::-1] if "MATLAB_class" in item.attrs else item.shape
            listing[name] = shape, partial(wrap, item)

    listing: Listing = {}
    h5py.File(file, rdcc_nbytes=1 << 27, rdcc_nslots=100_003, locking=False).visititems(visit)
    return listing


def _matlab(file: Path) -> Listing:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> Stored:
        array = loadmat(str(file), appendmat=False, variable_names=[name])[name]
        return _numeric(array.shape, array.dtype, array.__getitem__)

    listed = whosmat(str(file), appendmat=False)
    return {name: (shape, partial(load, name)) for name, shape, kind in listed if kind != "sparse"}


def _numeric(shape: tuple[int, ...], dtype: np.dtype, read: Callable[[Box], np.ndarray]) -> Stored:
    """Numbers as they are, or records with a real and an imaginary field as complex numbers."""
    if dtype.kind in "cfiu":
        return Stored(shape, dtype.kind == "c", read)
    fields = {name.lower(): name for name in dtype.names or () if dtype[name].kind in "fiu"}
    for real, imag in PART_NAMES:
        if real in fields and imag in fields:
            names = fields[real], fields[imag]
            return Stored(shape, True, lambda box: join(*map(read(box).__getitem__, names)))  # noqa: B023
    raise FileError(
        "The array does not hold numbers. Save the channels as one numeric array, "
        "not as a struct, a cell array or text."
    )


def _with_pairs(listing: Listing) -> Listing:
    """Two arrays named like `H_real` and `H_imag`, or `H/re` and `H/im`, become the one `H`."""

    def pair(first: Callable[[], Stored], second: Callable[[], Stored]) -> Stored:
        real, imag = first(), second()
        return Stored(real.shape, True, lambda box: join(real.read(box), imag.read(box)))

    merged = dict(listing)
    for name, (shape, real) in listing.items():
        for real_end, imag_end in PART_NAMES[:2]:
            stem = name.removesuffix(real_end)
            other_shape, imag = listing.get(stem + imag_end, (None, real))
            joint = stem.rstrip("_/.") or f"{real_end}+{imag_end}"
            if stem != name and other_shape == shape and joint not in listing:
                del merged[name], merged[stem + imag_end]
                merged[joint] = shape, partial(pair, real, imag)
    return merged


def join(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    values = np.empty(real.shape, np.result_type(real, imag, np.complex64))
    values.real, values.imag = real, imag
    return values
