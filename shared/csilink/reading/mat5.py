"""MATLAB's v5 files, which `save -v6` and `-v7` write.

A file is a run of data elements, each a tag with its type and size, and then its bytes. SciPy's
reader trusts those tags, and a damaged one ends the process with a segmentation fault.
"""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csilink.reading.nested import Opener, Value
from csilink.reading.stored import Box, Stored, join

_HEADER_BYTES = 128
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCT, _NUMERIC = 1, 2, range(6, 16)
_COMPLEX, _LOGICAL = 0x800, 0x200
# Enough for an array's flags, shape and name, and for the same when compressed.
_HEAD_BYTES, _PACKED_HEAD_BYTES = 1 << 10, 1 << 16
# More than any element has, since its tag states its size in 32 bits.
_MOST_BYTES = 1 << 33


class _Element(NamedTuple):
    type: int
    content: memoryview
    byte_order: str

    def numbers(self) -> np.ndarray:
        if self.type not in _TYPES:
            raise ValueError(f"an array has the data type {self.type}")
        return np.frombuffer(self.content, self.byte_order + _TYPES[self.type])

    def children(self) -> Iterator["_Element"]:
        start = 0
        while start < len(self.content):
            tag, size = struct.unpack_from(f"{self.byte_order}II", self.content, start)
            if tag >> 16:  # Up to four bytes share their tag's eight.
                tag, size, start, end = tag & 0xFFFF, tag >> 16, start + 4, start + 8
            else:
                start += 8
                end = start + size + (0 if tag == _COMPRESSED else -size % 8)
            if start + size > len(self.content):
                raise ValueError("an array ends early")
            yield _Element(tag, self.content[start : start + size], self.byte_order)
            start = end

    def inflated(self, most: int) -> "_Element":
        """The matrix in a compressed element, or the first `most` bytes of it."""
        inflater = zlib.decompressobj()
        content = inflater.decompress(self.content, most)
        if len(content) < most and not inflater.eof:
            raise ValueError("an array ends early")
        return _Element(_MATRIX, memoryview(content)[8:], self.byte_order)


def variables(file: Path) -> Iterator[tuple[str, Value]]:
    content = np.memmap(file, np.uint8, "r").data
    byte_order = "<" if bytes(content[126:128]) == b"IM" else ">"
    for element in _Element(_MATRIX, content[_HEADER_BYTES:], byte_order).children():
        if element.type == _COMPRESSED:
            head = element._replace(content=element.content[:_PACKED_HEAD_BYTES])
            whole = cache(partial(element.inflated, _MOST_BYTES))
            name, value = _array(head.inflated(_HEAD_BYTES), whole)
        else:
            name, value = _array(element)
        if name:
            yield name, value


def _array(head: _Element, whole: Callable[[], _Element] | None = None) -> tuple[str, Value]:
    """A matrix's name and value. If `head` is only its start, `whole` fetches it when needed."""
    if head.type != _MATRIX:
        raise ValueError(f"an array has the data type {head.type}")
    if not head.content:
        return "", Stored((0, 0), False, np.empty((0, 0)).__getitem__)
    start = head.children()
    flags = int(next(start).numbers()[0])
    kind = flags & 0xFF
    if kind not in (_CELL, _STRUCT, *_NUMERIC) or flags & _LOGICAL:
        return "", None
    shape = tuple(next(start).numbers().tolist())
    name = bytes(next(start).content).decode(errors="replace")

    def rest() -> list[_Element]:
        return list(islice((whole() if whole else head).children(), 3, None))

    def read(box: Box) -> np.ndarray:
        parts = [part.numbers().reshape(shape, order="F")[box] for part in rest()]
        if len(parts) != (2 if flags & _COMPLEX else 1):
            raise ValueError(f"an array has {len(parts)} parts")
        return join(*parts) if flags & _COMPLEX else parts[0]

    if min(shape) < 0:
        raise ValueError("an array has a negative size")
    if kind == _CELL:
        return name, _openers(rest())
    if kind == _STRUCT:
        return name, _structs(*rest())
    return name, Stored(shape, bool(flags & _COMPLEX), read)


def _openers(elements: Iterable[_Element]) -> list[Opener]:
    return [partial(lambda element: _array(element)[1], element) for element in elements]


def _structs(name_size: _Element, names: _Element, *values: _Element) -> Value:
    """The values come struct by struct, and field by field in each."""
    if not values:
        return None
    padded = np.frombuffer(names.content, f"S{name_size.numbers()[0]}")
    fields = [name.partition(b"\0")[0].decode(errors="replace") for name in padded]

    def one(start: int) -> Value:
        return dict(zip(fields, _openers(values[start : start + len(fields)]), strict=True))

    structs: list[Opener] = [partial(one, start) for start in range(0, len(values), len(fields))]
    return structs if len(structs) > 1 else one(0)
