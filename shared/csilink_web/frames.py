"""The frames of the Unix socket, as docs/socket.md specifies them and `csilink.h` writes them."""

import math
import struct
import zlib
from enum import IntEnum
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple, Self

import numpy as np

from csilink.errors import ReportError, ServiceError
from csilink.formats.reports import Reports
from csilink.link.csi import Csi

MAGIC, VERSION = b"CSIL", 1
MAX_BITS, MAX_OPTIONS_BYTES, MAX_DETAIL_BYTES = 4096, 2048, 511
# The magic, the version, a request's kind or a reply's status, the call's number, the body's size.
HEAD = struct.Struct("=4sHHII")
# Whether it is a stream, and the frequencies, receive antennas and ports of an estimate.
OPENING = struct.Struct("=4I")
# The subbands, the budget and the pairing.
OPENED = struct.Struct("=3I")
# The UE, a flag, and how many of that UE's steps ago.
CALL = struct.Struct("=QII")
_REPORT = struct.Struct("=3Q2I4H")
# The rank, the CQI or -1, whether it is fresh, how many subband CQIs follow, and the quality.
_CSI = struct.Struct("=IiIIf")
# The most that a frame has beside an estimate.
SPARE_BYTES = HEAD.size + CALL.size + _REPORT.size + MAX_BITS // 8 + MAX_OPTIONS_BYTES
_COMPLEX = np.dtype(np.complex64)


class Kind(IntEnum):
    OPEN = 1
    ENCODE = 2
    DECODE = 3
    LOST = 4
    DROP = 5


class FramedReport(NamedTuple):
    """A report's bits, and what rides beside them. A single report has zeros for its `Turn`."""

    bits: str
    pairing: int
    joined: int = 0
    step: int = 0
    reports: int = 0
    due: int = 1
    every: int = 0
    layers: int = 0
    lost: int = 0

    def to_bytes(self) -> bytes:
        bits, pairing, joined, step, reports, *rest = self
        packed = (int(bits or "0", 2) << -len(bits) % 8).to_bytes(-(-len(bits) // 8))
        return _REPORT.pack(joined, step, reports, pairing, len(bits), *rest) + packed

    @classmethod
    def read(cls, body: memoryview) -> tuple[Self, memoryview]:
        """And what follows it. Bits past the report's length are not looked at."""
        (joined, step, reports, pairing, length, *rest), body = fields(_REPORT, body)
        if length > MAX_BITS:
            raise ReportError(f"A frame holds a report of up to {MAX_BITS:,} bits, not {length:,}.")
        _require(body, size := -(-length // 8))
        bits = bin(1 << 8 * size | int.from_bytes(body[:size]))[3 : 3 + length]
        return cls(bits, pairing, joined, step, reports, *rest), body[size:]


def head(status: int, number: int, size: int) -> bytes:
    return HEAD.pack(MAGIC, VERSION, status, number, size)


def fields(layout: struct.Struct, body: memoryview) -> tuple[Any, memoryview]:
    """Those at the start of a body, and what follows them."""
    _require(body, layout.size)
    return layout.unpack_from(body), body[layout.size :]


def estimate(shape: tuple[int, ...], body: memoryview) -> tuple[np.ndarray, memoryview]:
    """A view of the complex64 array at the start of a body, and what follows it."""
    _require(body, size := _COMPLEX.itemsize * math.prod(shape))
    return np.ndarray(shape, _COMPLEX, body), body[size:]


def options(body: memoryview) -> bytes:
    """The query with which a body ends."""
    if len(body) > MAX_OPTIONS_BYTES:
        raise malformed(f"Its options are over {MAX_OPTIONS_BYTES:,} bytes")
    return bytes(body)


def csi_bytes(csi: Csi, row: int, has_precoder: bool = True) -> bytes:
    """One report's indicators, the columns up to its rank, and its subbands' CQIs."""
    rank = csi.rank.item(row) if has_precoder else 0
    by_subband = b"" if csi.subband_cqi is None else bytes(csi.subband_cqi[row].tolist())
    indicators = _CSI.pack(
        rank,
        -1 if csi.cqi is None else csi.cqi.item(row),
        has_precoder if csi.fresh is None else csi.fresh.item(row),
        len(by_subband),
        math.nan if csi.quality is None else csi.quality.item(row),
    )
    return indicators + csi.precoders[row, :, :, :rank].tobytes() + by_subband


def paired_values(reports: Reports) -> tuple[Any, ...]:
    """All that both ends must agree on for one report."""
    return (
        reports.pairing_id,
        reports.bits,
        reports.rank,
        reports.max_rank,
        reports.cqi,
        reports.monitor,
        reports.calibration,
        reports.stream and reports.stream.refresh,
        *(reports.ports or ()),
    )


def pairing(reports: Reports) -> int:
    """The CRC-32 of `paired_values`, or 1 in place of 0."""
    return _check(paired_values(reports))


def malformed(cause: str) -> ServiceError:
    return ServiceError(HTTPStatus.BAD_REQUEST, f"The frame is malformed. {cause}.")


@lru_cache(maxsize=1024)
def _check(values: tuple[Any, ...]) -> int:
    return zlib.crc32(" ".join(map(str, values)).encode()) or 1


def _require(body: memoryview, size: int) -> None:
    if len(body) < size:
        raise malformed(f"It is cut short: {len(body):,} bytes are left for a field of {size:,}")
