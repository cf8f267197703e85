"""The `.npy` format, read without trusting what its header claims."""

import io
import math
import tokenize
import warnings
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from csilink.errors import FileError

MEDIA_TYPE = "application/x-npy"
HEADER_BYTES = 4096
MAGIC = npy_format.MAGIC_PREFIX


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    order: Literal["C", "F"]
    dtype: np.dtype
    offset: int


def read_header(start: bytes, size: int) -> NpyHeader:
    """Parse the first bytes of a file of `size` bytes, and check that the array fills it."""
    end = start.find(b"\n", 12, HEADER_BYTES) + 1
    header = _parse(start[:end])
    claimed = math.prod(header.shape) * header.dtype.itemsize
    if claimed != size - header.offset:
        fault = "is cut short" if claimed > size - header.offset else "has bytes after its array"
        raise FileError(
            f"The .npy data {fault}: its header claims {claimed:,} bytes, "
            f"and {size - header.offset:,} follow."
        )
    return header


def loads(content: bytes) -> np.ndarray:
    """A read-only view of the array."""
    shape, order, dtype, offset = read_header(content, len(content))
    return np.ndarray(shape, dtype, content, offset, order=order)


def dumps(array: np.ndarray) -> bytes:
    return header_bytes(array.shape, array.dtype) + array.tobytes()


@lru_cache(maxsize=256)
def header_bytes(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    """The header of an array in C order."""
    stream, descr = io.BytesIO(), npy_format.dtype_to_descr(dtype)
    npy_format.write_array_header_1_0(
        stream, {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


@lru_cache(maxsize=256)
def _parse(text: bytes) -> NpyHeader:
    stream = io.BytesIO(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            old = npy_format.read_magic(stream) == (1, 0)
            read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
            shape, fortran, dtype = read(stream)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, tokenize.TokenError):
        raise FileError("This is not .npy data: its header is missing or damaged.") from None
    if dtype.hasobject:
        raise FileError(
            "The .npy data holds pickled Python objects, which could run code if opened. If you "
            "trust it, load it yourself and save the channels alone, as a complex array."
        )
    sizes = [size for size in shape if size]
    if len(shape) > 16 or min(sizes, default=1) < 0 or math.prod(sizes) >= 1 << 48 or dtype.shape:
        raise FileError("The .npy header claims a shape that no array has.")
    return NpyHeader(tuple(map(int, shape)), "F" if fortran else "C", dtype, stream.tell())
