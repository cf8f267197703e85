"""The one interface behind which every codec stands."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from csilink.errors import OptionError, quote
from csilink.panel import Panel

MAX_EFFORT = 2


class Budget(NamedTuple):
    """A codec's bits at one rank. A budget over `most` gives the reports of `most`."""

    least: int
    default: int
    most: int


class Codec(ABC):
    """Turns eigenvectors into bits and bits into unit columns, both (report, layer, subband, tx).

    Callers check the options first, and go through `csilink.codecs.batches`.
    """

    name: str
    pairing_id: str
    panel: Panel
    subbands: int
    max_rank: int

    @abstractmethod
    def budget(self, rank: int) -> Budget: ...

    @abstractmethod
    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        """Reports of at most `bits` bits, which lies within the budget."""

    @abstractmethod
    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        """Decode reports of one length, or raise `MalformedReportError`."""

    def report_length(self, padded: str, rank: int) -> int:
        """How many bits of a report that was filled out to its budget are the report's own."""
        return self.budget(rank).most

    def example(self, bits: int) -> str:
        """A legal report at rank 1 for this budget, made without an encoder."""
        return "0" * self.report_length("0" * bits, 1)

    def fallbacks(self, reports: Iterable[str]) -> int:
        """How many of these reports a stand-in wrote."""
        return 0

    def describe(self) -> dict[str, Any]:
        ranks = range(1, self.max_rank + 1)
        return {
            "name": self.name,
            "pairing_id": self.pairing_id,
            "panel": str(self.panel),
            "port_order": self.panel.port_order,
            "subbands": self.subbands,
            "bits": [{"rank": rank, **self.budget(rank)._asdict()} for rank in ranks],
        }

    def check_rank(self, rank: int) -> None:
        if not _whole(rank) or not 1 <= rank <= self.max_rank:
            ranks = "rank 1 only" if self.max_rank == 1 else f"ranks 1 to {self.max_rank}"
            raise OptionError(f"{self.name} takes {ranks}, not {quote(rank)}.")

    def check_options(self, bits: int | None, rank: int, effort: int) -> int:
        """The bits that `encode` may use."""
        self.check_rank(rank)
        if not _whole(effort) or not 0 <= effort <= MAX_EFFORT:
            raise OptionError(f"effort is 0, 1 or 2, not {quote(effort)}.")
        least, default, most = self.budget(rank)
        if bits is None:
            return default
        if not _whole(bits) or bits < least:
            sends = f"{least}" if least == most else f"{least} to {most}"
            raise OptionError(
                f"{self.name} cannot meet a budget of {quote(bits)} bits. "
                f"At rank {rank} it sends {sends} bits."
            )
        return min(int(bits), most)


def pairing_id(meaning: str) -> str:
    """The hash of a text that spells out all that decides a report's meaning."""
    return hashlib.sha256(meaning.encode()).hexdigest()[:16]


def _whole(value: object) -> bool:
    return isinstance(value, int | np.integer)
