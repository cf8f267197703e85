"""One report as bytes, for a testbed's own transport.

Format 1 is the report's length in two bytes, then its bits, filled out with zeros to a whole
byte. Format 2 goes on with its number and the rank in a byte each, and the budget in two. The
rank's byte has the rank in its low five bits, then one for a rank indicator, whose cap that rank
is, and then two for the CQI: 0 for none, 1 for wideband, 2 for subband. A packet of format 3 is
the same, for a report that holds its quality. The number is 16 more where the report was written
with a calibration.
"""

import struct
from typing import NamedTuple

from csilink.errors import ReportError, quote
from csilink.formats.header import Header
from csilink.formats.per_report import PerReport, each, per_report
from csilink.options import Cqi, Wholes

_PLAIN, _MONITORED, _CALIBRATED = 2, 3, 16
_CQIS: tuple[Cqi | None, ...] = None, "wideband", "subband"
_AUTO_FLAG, _CQI_SHIFT = 32, 6
_LENGTH, _TRAILER = struct.Struct(">H"), struct.Struct(">BBH")


class Packet(NamedTuple):
    """`rank` and `bits` are None in format 1."""

    report: str
    rank: int | None
    bits: int | None
    header: Header = Header()
    calibrated: bool = False


def write_packet(
    position: int,
    report: str,
    rank: int,
    bits: int | None,
    header: Header,
    calibrated: bool = False,
) -> bytes:
    if not 0 <= rank < _AUTO_FLAG:
        raise ReportError(f"Report {position} has too many bits or layers for a packet.")
    flags = (_AUTO_FLAG if header.auto else 0) | _CQIS.index(header.cqi) << _CQI_SHIFT
    number = (_MONITORED if header.monitor else _PLAIN) | _CALIBRATED * calibrated
    if report.strip("01"):
        raise ReportError(f"Report {position} has other characters than 0 and 1.")
    body = (int(report or "0", 2) << -len(report) % 8).to_bytes(-(-len(report) // 8))
    try:
        trailer = b"" if bits is None else _TRAILER.pack(number, flags | rank, bits)
        return _LENGTH.pack(len(report)) + body + trailer
    except struct.error:
        raise ReportError(f"Report {position} has too many bits or layers for a packet.") from None


def read_packet(position: int, packet: bytes) -> Packet:
    length = int.from_bytes(packet[: _LENGTH.size])
    end = _LENGTH.size + -(-length // 8)
    if len(packet) not in (end, end + _TRAILER.size):
        raise ReportError(f"Packet {position} has {len(packet)} bytes for {length} bits.")
    filled = "".join(f"{byte:08b}" for byte in packet[_LENGTH.size : end])
    if "1" in filled[length:]:
        raise ReportError(f"Packet {position} goes on past its {length} bits.")
    if len(packet) == end:
        return Packet(filled[:length], None, None)
    number, rank, bits = _TRAILER.unpack(packet[end:])
    if (plain := number & ~_CALIBRATED) not in (_PLAIN, _MONITORED):
        raise ReportError(f"Packet {position} was padded, or has the unknown format {number}.")
    if (kind := rank >> _CQI_SHIFT) >= len(_CQIS):
        raise ReportError(f"Packet {position} has an unknown kind of CQI.")
    header = Header(bool(rank & _AUTO_FLAG), _CQIS[kind], plain == _MONITORED)
    return Packet(filled[:length], rank % _AUTO_FLAG, bits, header, number != plain)


def agreed(name: str, stated: list[int | None], told: Wholes | None) -> PerReport:
    """What the caller says, with which no packet may disagree; or else what the packets state."""
    if told is None:
        if None in stated:
            raise ReportError(
                f"Packet {stated.index(None)} states neither its rank nor its budget. Give "
                "from_bytes the `rank` and the `bits` that it was encoded with."
            )
        return per_report(stated, len(stated), name)
    values = per_report(told, len(stated), name)
    for position, (own, value) in enumerate(zip(stated, each(values, len(stated)), strict=True)):
        if own not in (None, value):
            raise ReportError(f"Packet {position} has {name}={own}, and not {quote(value)}.")
    return values
