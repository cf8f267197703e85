"""Bit fields, most significant bit first, and reports as text."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from csilink.errors import MalformedReportError, quote
from csilink.kernels.jit import kernel

_DIGITS, _VALUES = bytes.maketrans(b"\0\1", b"01"), bytes.maketrans(b"01", b"\0\1")
_NOT_A_BIT = re.compile("[^01]")


class Bits(NamedTuple):
    """Some reports: uint8 (report, bit), which is zero past each one's length."""

    values: np.ndarray
    lengths: list[int]

    @classmethod
    def filling(cls, values: np.ndarray) -> Self:
        return cls(values, [values.shape[1]] * len(values))

    @classmethod
    def of(cls, reports: Sequence[str]) -> Self:
        """From text. Any other character than 0 and 1 is refused."""
        whole = "".join(reports)
        # This is several times quicker than a search.
        if not whole.isascii() or whole.encode().translate(None, b"01"):
            for row, report in enumerate(reports):
                if stray := _NOT_A_BIT.search(report):
                    where = f"has the character {quote(stray[0])} at {stray.start()}"
                    raise MalformedReportError(row, f"{where}; only 0 and 1 are bits")
        lengths = list(map(len, reports))
        if min(lengths) < (longest := max(lengths)):
            reports = [report.ljust(longest, "0") for report in reports]
        return cls(from_text(reports), lengths)

    def text(self) -> list[str]:
        texts = to_text(self.values)
        if min(self.lengths) == self.values.shape[1]:
            return texts
        return [text[:length] for text, length in zip(texts, self.lengths, strict=True)]

    def of_length(self, length: int) -> np.ndarray:
        """The values, unless a report has another length."""
        if self.lengths.count(length) < len(self.lengths):
            row, own = next(one for one in enumerate(self.lengths) if one[1] != length)
            raise MalformedReportError(row, f"has the wrong length: {own} bits, not {length}")
        return self.values

    def take(self, rows: Sequence[int]) -> "Bits":
        """Some of them, in rising order."""
        if len(rows) == len(self.lengths):
            return self
        lengths = [self.lengths[row] for row in rows]
        return Bits(self.values[rows, : max(lengths)], lengths)

    def behind(self, fields: np.ndarray) -> "Bits":
        """With these bits, (report, bit), in front."""
        values = np.concatenate([fields, self.values], axis=1)
        return Bits(values, [length + fields.shape[1] for length in self.lengths])

    def after(self, width: int) -> "Bits":
        """Without their first bits."""
        values = np.ascontiguousarray(self.values[:, width:])
        return Bits(values, [length - width for length in self.lengths])


def field_width(values: int) -> int:
    """The bits that tell `values` values apart: ⌈log2⌉."""
    return int(values - 1).bit_length()


def pack(fields: np.ndarray, widths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Integers (report, field) to bits, uint8 (report, sum of widths).

    Each report may have its own row of widths, and the shorter ones then end in zeros.
    """
    fields, widths = np.ascontiguousarray(fields, np.int64), np.array(widths, np.uint8, ndmin=2)
    if fields.shape[1:] != widths.shape[1:]:
        raise ValueError(f"Fields of the shape {fields.shape} do not fit {widths.shape[1]} widths.")
    return _pack(fields, widths)


def unpack(bits: np.ndarray, widths: Sequence[int] | np.ndarray) -> np.ndarray:
    """The inverse of `pack`: int64 (report, field). Bits past the last field are not read."""
    bits, widths = np.ascontiguousarray(bits), np.array(widths, np.uint8, ndmin=2)
    fields = np.zeros((len(bits), widths.shape[1]), np.int64)
    if bits.shape[1] < (length := _unpack(bits, widths, fields)):
        raise MalformedReportError(0, f"has the wrong length: {bits.shape[1]} bits, not {length}")
    return fields


def to_text(bits: np.ndarray) -> list[str]:
    """Rows of bits as strings of 0 and 1."""
    text = bits.astype(np.uint8, copy=False).tobytes().translate(_DIGITS).decode()
    length = bits.shape[1]
    return [text[start : start + length] for start in range(0, len(text), length)]


def from_text(reports: Sequence[str]) -> np.ndarray:
    """Strings of 0 and 1, all of one length, as uint8 (report, bit)."""
    values = bytearray("".join(reports), "ascii").translate(_VALUES)
    return np.frombuffer(values, np.uint8).reshape(len(reports), -1)


def refuse(malformed: np.ndarray, cause: Callable[[int], str]) -> None:
    """Raise for the first report with a mark in (report, ...); `cause` completes "Report 3 ..."."""
    if malformed.any():
        row = int(np.nonzero(malformed)[0][0])
        raise MalformedReportError(row, cause(row))


def require_length(reports: Sequence[str], length: int) -> None:
    """Refuse reports, all of one length, unless it is `length`."""
    if len(reports[0]) != length:
        raise MalformedReportError(0, f"has the wrong length: {len(reports[0])} bits, not {length}")


@kernel
def _longest(widths: np.ndarray) -> int:
    """`widths.sum(axis=1).max()`, which takes NumPy longer than packing a report does."""
    longest = 0
    for own in widths:
        length = 0
        for width in own:
            length += width
        longest = max(longest, length)
    return longest


@kernel
def _pack(fields: np.ndarray, widths: np.ndarray) -> np.ndarray:
    bits = np.zeros((len(fields), _longest(widths)), np.uint8)
    for report in range(len(fields)):
        end = 0
        for field, width in enumerate(widths[report % len(widths)]):
            end += width
            for power in range(width):
                bits[report, end - 1 - power] = fields[report, field] >> power & 1
    return bits


@kernel
def _unpack(bits: np.ndarray, widths: np.ndarray, fields: np.ndarray) -> int:
    """Returns the bits that it takes, and reads nothing if there are fewer."""
    length = _longest(widths)
    for report in range(len(bits) if length <= bits.shape[1] else 0):
        end = 0
        for field, width in enumerate(widths[report % len(widths)]):
            end += width
            for power in range(width):
                fields[report, field] |= np.int64(bits[report, end - 1 - power]) << power
    return length
