"""Reports: bitstrings, with all that a decoder needs beside them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import BaseModel, Field, ValidationError

from csilink.errors import FileError, ReportError, explain
from csilink.formats.files import atomic_write

MAX_BITS = 1024


class ReportsDocument(BaseModel):
    """The reply of `/v1/encode`, the request of `/v1/decode`, and `reports.json`."""

    format: Literal[1] = 1
    pairing_id: Annotated[str, Field(max_length=64)]
    rank: int
    reports: Annotated[list[str], Field(fail_fast=True)]
    ports: Annotated[list[int], Field(fail_fast=True)] | None = None


@dataclass(frozen=True)
class Reports:
    """A sequence of strings of 0 and 1. An all-zero channel has the empty string.

    `ports` is the user's own port order, where it is not the model's.
    """

    pairing_id: str
    rank: int
    bitstrings: Sequence[str]
    ports: list[int] | None = None

    def __len__(self) -> int:
        return len(self.bitstrings)

    def __iter__(self) -> Iterator[str]:
        return iter(self.bitstrings)

    def __getitem__(self, position: int) -> str:
        return self.bitstrings[position]

    def to_dict(self) -> dict[str, Any]:
        fields = {"pairing_id": self.pairing_id, "rank": self.rank, "reports": list(self)}
        return fields if self.ports is None else fields | {"ports": self.ports}

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            document = ReportsDocument.model_validate_json(text)
        except ValidationError as error:
            raise ReportError(f"These are not reports: {explain(error)}.") from None
        return cls(document.pairing_id, document.rank, document.reports, document.ports)

    def save(self, file: str | os.PathLike[str]) -> None:
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        with atomic_write(Path(file)) as stream:
            stream.write(orjson.dumps({"format": 1, **self.to_dict()}, option=options))

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Self:
        try:
            return cls.from_json(Path(file).read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise FileError(f"{file} is not UTF-8 text, as a file of reports is.") from None
        except ReportError as error:
            raise FileError(f"{file}: {error}") from None

    def to_bytes(self) -> list[bytes]:
        """Each report as its length in two big-endian bytes, then its bits, filled with zeros."""
        return [
            len(bits).to_bytes(2)
            + (int(bits or "0", 2) << -len(bits) % 8).to_bytes(-(-len(bits) // 8))
            for bits in self
        ]

    @classmethod
    def from_bytes(
        cls,
        packets: Sequence[bytes],
        pairing_id: str,
        rank: int = 1,
        ports: list[int] | None = None,
    ) -> Self:
        """The inverse of `to_bytes`."""
        bitstrings = []
        for position, packet in enumerate(packets):
            length = int.from_bytes(packet[:2])
            if len(packet) != 2 + -(-length // 8):
                raise ReportError(f"Packet {position} has {len(packet)} bytes for {length} bits.")
            bitstrings.append("".join(f"{byte:08b}" for byte in packet[2:])[:length])
        return cls(pairing_id, rank, bitstrings, ports)
