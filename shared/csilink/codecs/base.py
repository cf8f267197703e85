"""The two interfaces behind which every model stands: `Model`, and `Codec` for one geometry."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from csilink.bits import Bits
from csilink.channel.subbands import MAX_SUBBANDS
from csilink.codecs import bound
from csilink.errors import MalformedReportError, ModelError, OptionError, is_whole, quote
from csilink.groups import groups
from csilink.panel import Panel

# The age of a stream's report that neither needs a state nor leaves one.
NO_STATE = -1


class Budget(NamedTuple):
    """A codec's bits at one rank. A budget over `most` gives the reports of `most`."""

    least: int
    default: int
    most: int


class Memory(NamedTuple):
    """Of a codec that can code each report of a stream against what the BS already has.

    `pairing_id` covers the codec's own, and whatever else decides a stream's meaning. `blank` is
    the state of one layer that was never sent. Both ends' states agree bit for bit.
    """

    pairing_id: str
    blank: np.ndarray


class Past(NamedTuple):
    """Some UEs' states, (ue, layer, ...), and how many reports ago each was reached; 0 for none.

    At a `restart`, both ends know that no report needs a state.
    """

    states: np.ndarray
    ages: np.ndarray
    restart: bool

    def take(self, rows: list[int]) -> "Past":
        return Past(self.states[rows], self.ages[rows], self.restart)


class Coded(NamedTuple):
    """Reports, and the unit columns that the BS makes of them.

    Given a past, `states` are those after the reports, and `ages` those that the reports name: the
    past's, 0 for one that needs no state, or `NO_STATE`. A report that names another is unreadable.
    """

    bits: Bits
    columns: np.ndarray | None = None
    states: np.ndarray | None = None
    ages: np.ndarray | None = None

    def take(self, rows: list[int]) -> "Coded":
        """Some of them, in rising order."""
        if len(rows) == len(self.bits.lengths):
            return self
        return Coded(self.bits.take(rows), *(a if a is None else a[rows] for a in self[1:]))


class Model(ABC):
    """Gives a codec for each geometry that it takes. `panel` or `subbands` is None for any.

    `learned` says that it was trained for a range of channels and budgets: `auto` can wrap it,
    and an evaluation of everything tries it at each budget. `wraps` is the model inside a wrapper.
    """

    name: str
    pairing_id: str
    panel: Panel | None = None
    subbands: int | None = None
    learned = False
    wraps: "Model | None" = None

    @abstractmethod
    def bind(self, panel: Panel, subbands: int) -> "Codec":
        """A codec, which needs no name, ID or geometry of its own. Callers use `codec_for`."""

    def codec_for(self, panel: Panel, subbands: int) -> "Codec":
        """The codec for a geometry, which is bound once and kept while it is in use."""
        self.check_geometry(panel, subbands)

        def named() -> Codec:
            # A copy, since `bind` may hand out a codec that has a name and an ID elsewhere.
            codec = copy.copy(self.bind(panel, subbands))
            codec.name, codec.panel, codec.subbands = self.name, panel, subbands
            codec.pairing_id = codec_id(self, panel, subbands)
            return codec

        # A method stands for its very model, however that one compares.
        return bound.recall((self.bind, panel, subbands), named)

    def check_geometry(self, panel: Panel | None, subbands: int | None) -> None:
        """Refuse a panel or a subband count that this model does not take."""
        if panel and self.panel not in (None, panel):
            raise OptionError(f"{self.name} is for the panel {self.panel}, not {panel}.")
        if subbands is not None and not (is_whole(subbands) and subbands in subband_counts(self)):
            counts = self.subbands or f"1 to {MAX_SUBBANDS}"
            raise OptionError(f"{self.name} takes {counts} subbands, not {quote(subbands)}.")

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "pairing_id": self.pairing_id,
            "panel": self.panel and str(self.panel),
            "port_order": self.panel and self.panel.port_order,
            "subbands": self.subbands,
            "bits": [],
        }


class Codec(Model):
    """Turns eigenvectors into bits and bits into unit columns, both (report, layer, subband, tx).

    It is a model of one geometry. A subclass defines `encode` and `decode`, on text. The link calls
    `write` and `read`, on arrays, with options that it has checked.

    It is `nested` if a report's first columns are nearly those of a lower rank, so that the choice
    of rank can skip some. `table_bytes` is about what binding it made. If it is `thread_safe`, a
    large input runs on several threads; each class has to say so itself.
    """

    panel: Panel
    subbands: int
    max_rank: int
    nested = True
    table_bytes = 0
    thread_safe = False
    # Whether `decode` takes reports of several lengths in one call.
    mixed_lengths = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.thread_safe = vars(cls).get("thread_safe", False)

    @property
    def memory(self) -> Memory | None:
        return None

    @property
    def former(self) -> "Codec | None":
        """The same codec with the `memory` that it had before, to read the streams of that one."""
        return None

    @property
    def span(self) -> "Codec | None":
        """If a report holds several periods: the codec of all their subbands, period by period."""
        return None

    @property
    def periods(self) -> int:
        return self.span.subbands // self.subbands if self.span else 1

    @abstractmethod
    def budget(self, rank: int) -> Budget: ...

    @abstractmethod
    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        """Reports of at most `bits` bits, which lies within the budget."""

    @abstractmethod
    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        """Decode reports of one length, or raise `MalformedReportError`."""

    def write(
        self, vectors: np.ndarray, bits: int, effort: int, past: Past | None, decode: bool
    ) -> Coded:
        """As `encode`, and with `decode` their columns too.

        Only a codec with a `memory` is given a past, and then perhaps one bit less than its least.
        """
        # A copy, since other ranks and codecs may see these vectors, and this one work in place.
        reports = self.encode(vectors.copy(), bits, effort)
        lengths = list(map(len, reports))
        if len(reports) != len(vectors) or not 0 < min(lengths) <= max(lengths) <= bits:
            raise ModelError(f"{self.name} did not write one report of 1 to {bits} bits a channel.")
        written = Bits.of(reports)
        return self.read(written, vectors.shape[1], None) if decode else Coded(written)

    def read(self, bits: Bits, rank: int, past: Past | None) -> Coded:
        """As `decode`."""
        reports = bits.text()
        columns = np.empty((len(reports), rank, self.subbands, self.panel.ports), np.complex64)
        for _, rows in groups([0] * len(reports) if self.mixed_lengths else bits.lengths):
            try:
                decoded = self.decode([reports[row] for row in rows], rank)
            except MalformedReportError as error:
                if error.position is None and len(rows) > 1:
                    self._blame(reports, rows, rank)
                raise error.among(rows) from None
            if decoded.shape != (shape := (len(rows), *columns.shape[1:])):
                raise ModelError(f"{self.name} decoded to the shape {decoded.shape}, not {shape}.")
            if len(rows) == len(reports):
                return Coded(bits, np.ascontiguousarray(decoded, np.complex64))
            columns[rows] = decoded
        return Coded(bits, columns)

    def _blame(self, reports: list[str], rows: list[int], rank: int) -> None:
        """Raise for the first that is malformed, where `decode` did not say which."""
        for row in rows:
            try:
                self.decode([reports[row]], rank)
            except MalformedReportError as error:
                raise error.among([row]) from None

    def report_length(self, padded: str, rank: int) -> int | None:
        """How many bits of a report that was filled out to its budget are the report's own.

        A codec that fills its budget returns `len(padded)`. None leaves it to `decode` to refuse
        a report that was cut.
        """
        least, _, most = self.budget(rank)
        return most if least == most else None

    def fallbacks(self, reports: Iterable[str]) -> int:
        """How many of these reports a stand-in wrote."""
        return 0

    @property
    def family(self) -> str:
        """Codecs of one family are points on one curve of SGCS against bits."""
        return self.name

    def bind(self, panel: Panel, subbands: int) -> "Codec":
        return self

    def codec_for(self, panel: Panel, subbands: int) -> "Codec":
        if panel is not self.panel or subbands != self.subbands:
            self.check_geometry(panel, subbands)
        return self

    def describe(self) -> dict[str, Any]:
        ranks = range(1, self.max_rank + 1)
        budgets = [{"rank": rank, **self.budget(rank)._asdict()} for rank in ranks]
        return super().describe() | {"bits": budgets}

    def check_rank(self, rank: int) -> None:
        if not is_whole(rank) or not 1 <= rank <= self.max_rank:
            ranks = "rank 1 only" if self.max_rank == 1 else f"ranks 1 to {self.max_rank}"
            raise OptionError(f"{self.name} takes {ranks}, not {quote(rank)}.")

    def check_length(self, length: int, rank: int) -> None:
        """For a codec that fills its budget: refuse reports whose length is no budget."""
        least, _, most = self.budget(rank)
        if not least <= length <= most:
            cause = f"{length} bits, where rank {rank} takes {_span(least, most)}"
            raise MalformedReportError(0, f"has the wrong length: {cause}")

    def check_options(self, bits: int | None, rank: int) -> int:
        """The bits that `encode` may use."""
        self.check_rank(rank)
        least, default, most = self.budget(rank)
        if bits is None:
            return default
        if not is_whole(bits) or bits < least:
            raise OptionError(
                f"{self.name} cannot meet a budget of {quote(bits)} bits. "
                f"At rank {rank} it sends {_span(least, most)} bits."
            )
        return min(int(bits), most)


class ArrayCodec(Codec):
    """One that defines `write` and `read` itself.

    Its reports of one call are of one length, unless it sets `mixed_lengths`.
    """

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        return self.write(vectors, bits, effort, None, False).bits.text()

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        return np.asarray(self.read(Bits.of(reports), rank, None).columns)


class Entry(NamedTuple):
    """What is known of a model before it is loaded. `listed` is false for one of very many."""

    name: str
    pairing_id: str
    panel: Panel | None
    subbands: int | None
    learned: bool = False
    listed: bool = True
    periods: int = 1


class Library(ABC):
    """Several models behind one entry point, each of which is made only when it is asked for."""

    @abstractmethod
    def find(self, name: str) -> Model | None: ...

    @abstractmethod
    def entries(self) -> Iterable[Entry]:
        """Asked for once in a process."""


def pairing_id(meaning: str) -> str:
    """The hash of a text that spells out all that decides a report's meaning."""
    return hashlib.sha256(meaning.encode()).hexdigest()[:16]


def codec_id(model: Model | Entry, panel: Panel, subbands: int) -> str:
    """The pairing ID of a model's codec. A model of one geometry has only its own."""
    if model.panel and model.subbands:
        return model.pairing_id
    return pairing_id(f"{model.pairing_id} on {panel}, {subbands} subbands")


def subband_counts(model: Model | Entry) -> Sequence[int]:
    return (model.subbands,) if model.subbands else range(1, MAX_SUBBANDS + 1)


def _span(least: int, most: int) -> str:
    return f"{least}" if least == most else f"{least} to {most}"
