"""Reports: bitstrings, with all that a decoder needs beside them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, cast, get_args, overload

import numpy as np
import orjson

from csilink.channel.ports import PortOrder, permutation
from csilink.errors import FileError, OptionError, ReportError, quote
from csilink.formats.document import read_document
from csilink.formats.files import atomic_write
from csilink.formats.header import Header
from csilink.formats.packets import agreed, read_packet, write_packet
from csilink.formats.per_report import PerReport, each, joined, largest, per_report, picked
from csilink.formats.slot import Slot
from csilink.options import Cqi, Wholes
from csilink.panel import Panel

_PER_REPORT = ("rank", "bits", "max_rank")


@dataclass(frozen=True)
class Reports:
    """A sequence of strings of 0 and 1. An all-zero channel has the empty string.

    `rank` and the budget, `bits`, are one number, or a list of one for each report. Without a
    budget these are reports of format 1, whose lengths a decoder has to take on trust. `ports` is
    the user's own port order, where it is not the panel's. The pairing ID covers `panel` and
    `subbands`. With `cqi` each report holds a CQI, and with the rank "auto" a rank of its own,
    up to `max_rank`: `Decoder.read` gives both. A slice, a list of positions or a mask gives
    `Reports` again, and so does `+`. `stream` is set on one step of a stream. With `monitor`
    each report holds its quality. `calibration` is the ID of the one that a decoder needs.
    """

    pairing_id: str
    rank: PerReport | Literal["auto"]
    bitstrings: Sequence[str]
    ports: list[int] | None = None
    bits: PerReport | None = None
    panel: str | None = field(default=None, compare=False)
    subbands: int | None = field(default=None, compare=False)
    max_rank: PerReport | None = None
    cqi: Cqi | None = None
    stream: Slot | None = None
    monitor: bool = False
    calibration: str | None = None

    def __post_init__(self) -> None:
        try:
            if type(self.rank) is not int and not self.auto:
                object.__setattr__(self, "rank", per_report(self.rank, len(self), "rank"))
            if type(self.bits) is not int and self.bits is not None:
                object.__setattr__(self, "bits", per_report(self.bits, len(self), "bits"))
            if self.max_rank is not None:
                caps = per_report(self.max_rank, len(self), "max_rank")
                object.__setattr__(self, "max_rank", caps)
            if self.ports is not None and type(self.ports) is not list:
                object.__setattr__(self, "ports", _listed(self.ports, self.panel))
        except OptionError as error:
            raise ReportError(str(error)) from None
        if self.bits is None and isinstance(self.rank, list):
            raise ReportError("Reports with a rank each must state their budget, `bits`.")
        if self.auto != (self.max_rank is not None) or (self.auto and not self.cqi):
            raise ReportError(
                'The rank "auto" goes with `max_rank` and `cqi`, and only it has a cap.'
            )
        if self.cqi is not None and (self.bits is None or self.cqi not in get_args(Cqi)):
            raise ReportError('`cqi` is "wideband" or "subband", and needs the budget, `bits`.')
        if self.monitor and self.bits is None:
            raise ReportError("`monitor` needs the budget, `bits`.")
        if self.calibration is not None and (
            self.bits is None or type(self.calibration) is not str
        ):
            raise ReportError(
                "`calibration` is a calibration's `id`, and needs the budget, `bits`."
            )
        if self.stream and (self.bits is None or len(self.stream.ues) != len(self)):
            raise ReportError("A stream's step states its `bits`, and has one report for each UE.")

    @property
    def auto(self) -> bool:
        return isinstance(self.rank, str) and self.rank == "auto"

    @property
    def header(self) -> Header:
        return Header(self.auto, self.cqi, self.monitor, bool(self.stream and self.stream.check))

    @property
    def options(self) -> tuple[object, ...]:
        """Equal for reports that are read in the same way."""
        fields = self.cqi, self.monitor, self.calibration
        return len(self.bitstrings), self.bits, self.rank, self.max_rank, *fields

    @property
    def most_rank(self) -> PerReport:
        """The rank, or its cap where the reports indicate their own."""
        return cast(PerReport, self.max_rank if self.auto else self.rank)

    @property
    def layers(self) -> int:
        """The length of the precoders' layer axis."""
        return largest(self.most_rank)

    def __len__(self) -> int:
        return len(self.bitstrings)

    def __iter__(self) -> Iterator[str]:
        return iter(self.bitstrings)

    @overload
    def __getitem__(self, which: int) -> str: ...

    @overload
    def __getitem__(self, which: slice | list[int] | np.ndarray) -> Self: ...

    def __getitem__(self, which: int | slice | list[int] | np.ndarray) -> str | Self:
        if isinstance(which, int | np.integer):
            return self.bitstrings[which]
        rows = range(len(self))[which] if isinstance(which, slice) else np.arange(len(self))[which]
        return replace(
            self,
            bitstrings=[self.bitstrings[row] for row in rows],
            stream=self.stream and self.stream.part(rows),
            **{name: picked(getattr(self, name), rows) for name in _PER_REPORT},
        )

    def __add__(self, other: Self) -> Self:
        return self.join([self, other]) if isinstance(other, Reports) else NotImplemented

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """One after the other. They may differ in rank and budget, and in nothing else."""
        parts = list(parts)
        if not parts:
            raise ReportError("There are no reports to join.")
        first = parts[0]
        for some in parts:
            if (some.pairing_id, some.ports) != (first.pairing_id, first.ports):
                raise ReportError(
                    "Reports of different models, geometries or port orders cannot be joined."
                )
            if some.calibration != first.calibration:
                raise ReportError("Reports of different calibrations cannot be joined.")
            if (some.bits is None) != (first.bits is None):
                raise ReportError("Reports that state a budget cannot join those that do not.")
            if some.header != first.header:
                raise ReportError("Reports with a rank, CQI or quality field join only their like.")
            if (some.stream and some.stream.shared) != (first.stream and first.stream.shared):
                raise ReportError("A stream's reports join only those of the same step.")
        counts, slots = list(map(len, parts)), [some.stream for some in parts if some.stream]
        return replace(
            first,
            bitstrings=[report for some in parts for report in some],
            stream=Slot.join(slots) if slots else None,
            **{name: joined([getattr(one, name) for one in parts], counts) for name in _PER_REPORT},
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields of their JSON form."""
        fields: dict[str, Any] = {"format": 1, "pairing_id": self.pairing_id}
        if self.bits is not None:
            fields.update(format=2, panel=self.panel, subbands=self.subbands, bits=self.bits)
        fields["rank"] = self.rank
        if self.auto:
            fields["max_rank"] = self.max_rank
        if self.cqi:
            fields["cqi"] = self.cqi
        if self.monitor:
            fields.update(format=3, monitor=True)
        if self.calibration is not None:
            fields.update(format=3, calibration=self.calibration)
        if self.stream:
            fields.update(format=3, stream=self.stream.model_dump(exclude_none=True))
        fields["reports"] = list(self)
        return fields if self.ports is None else fields | {"ports": self.ports}

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read that form, such as a UE service's reply."""
        read = read_document(text)
        return cls(
            read.pairing_id,
            read.rank,
            read.reports,
            read.ports,
            read.bits,
            read.panel,
            read.subbands,
            read.max_rank,
            read.cqi,
            read.stream,
            read.monitor,
            read.calibration,
        )

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write them as JSON, whole or not at all."""
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        with atomic_write(Path(file)) as stream:
            stream.write(orjson.dumps(self.to_dict(), option=options))

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Self:
        """Read a file of any format that csilink has written."""
        try:
            return cls.from_json(Path(file).read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise FileError(f"{file} is not UTF-8 text, as a file of reports is.") from None
        except ReportError as error:
            raise FileError(f"{file}: {error}") from None

    def to_bytes(self) -> list[bytes]:
        """Each report as a packet: its length, its bits, and then its rank and its budget."""
        budgets = [None] * len(self) if self.bits is None else each(self.bits, len(self))
        rows = zip(self, each(self.most_rank, len(self)), budgets, strict=True)
        marks = self.header, self.calibration is not None
        return [write_packet(position, *row, *marks) for position, row in enumerate(rows)]

    @classmethod
    def from_bytes(
        cls,
        packets: Sequence[bytes],
        pairing_id: str,
        rank: Wholes | Literal["auto"] | None = None,
        ports: list[int] | None = None,
        *,
        bits: Wholes | None = None,
        panel: str | Panel | None = None,
        subbands: int | None = None,
        stream: Slot | None = None,
        calibration: str | None = None,
    ) -> Self:
        """The inverse of `to_bytes`. Packets of format 1 must be told their `rank` and `bits`."""
        if isinstance(packets, bytes | bytearray | memoryview):
            raise ReportError("from_bytes takes a list of packets. Give a single one as [packet].")
        read = [read_packet(position, packet) for position, packet in enumerate(packets)]
        if any(packet.calibrated != (calibration is not None) for packet in read):
            raise ReportError(
                "Give from_bytes the ID of a `calibration` if, and only if, the packets were "
                "written with one."
            )
        kinds = {packet.header for packet in read} or {Header()}
        if len(kinds) > 1:
            raise ReportError("Packets with a rank, CQI or quality field go only with their like.")
        auto, cqi, monitor, _ = kinds.pop()
        if read and rank is not None and auto != (isinstance(rank, str) and rank == "auto"):
            own = '"auto"' if auto else "fixed"
            raise ReportError(f"The packets' rank is {own}, and not {quote(rank)}.")
        told = None if isinstance(rank, str) else rank
        ranks = agreed("rank", [packet.rank for packet in read], told)
        return cls(
            pairing_id,
            "auto" if auto else ranks,
            [packet.report for packet in read],
            ports,
            agreed("bits", [packet.bits for packet in read], bits),
            None if panel is None else str(panel),
            subbands,
            ranks if auto else None,
            cqi,
            stream,
            monitor,
            calibration,
        )


def _listed(ports: PortOrder, panel: str | None) -> list[int] | None:
    """As a file holds them."""
    if not isinstance(ports, str):
        return np.asarray(ports).tolist()
    if panel is None:
        raise ReportError("A port order by its name needs the `panel` too.")
    return permutation(ports, Panel.of(panel))
