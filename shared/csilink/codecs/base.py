"""The two interfaces behind which every model stands: `Model`, and `Codec` for one geometry."""

import copy
import hashlib
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from csilink.channel.subbands import MAX_SUBBANDS
from csilink.codecs.memory import Memory
from csilink.errors import MalformedReportError, OptionError, is_whole, quote
from csilink.panel import Panel

MAX_EFFORT = 2
# How many codecs a process keeps bound, and their tables. The one used longest ago goes first.
MOST_BOUND, MOST_BOUND_BYTES = 16, 56_000_000


class Budget(NamedTuple):
    """A codec's bits at one rank. A budget over `most` gives the reports of `most`."""

    least: int
    default: int
    most: int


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
        # A method stands for its very model, however that one compares.
        key = self.bind, panel, subbands
        with _reordering:
            if key in _recent:
                _recent.move_to_end(key)
                return _recent[key]
        with _binding:
            if (codec := _in_use.get(key)) is None:
                # A copy, since `bind` may hand out a codec that has a name and an ID elsewhere.
                codec = copy.copy(self.bind(panel, subbands))
                codec.name, codec.panel, codec.subbands = self.name, panel, subbands
                codec.pairing_id = codec_id(self, panel, subbands)
                _in_use[key] = codec
            with _reordering:
                _recent[key] = codec
                while are_too_many(_recent.values(), MOST_BOUND):
                    _recent.popitem(last=False)
        return codec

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

    It is a model of one geometry. Callers check the options first, and go through
    `csilink.codecs.batches`. It is `nested` if a report's first columns are nearly those of a lower
    rank, so that the choice of rank can skip some. `table_bytes` is about what binding it made.
    """

    panel: Panel
    subbands: int
    max_rank: int
    nested = True
    table_bytes = 0
    # Whether `decode` takes reports of several lengths in one call.
    mixed_lengths = False

    @property
    def thread_safe(self) -> bool:
        """Whether a large input may run on several threads. A plug-in has to say so itself."""
        shipped = type(self).__module__.startswith("csilink.")
        return shipped and (not isinstance(self.wraps, Codec) or self.wraps.thread_safe)

    @property
    def memory(self) -> Memory | None:
        """How a stream codes each report against the last, if it does."""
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

    def report_length(self, padded: str, rank: int) -> int | None:
        """How many bits of a report that was filled out to its budget are the report's own.

        A codec that fills its budget returns `len(padded)`. None leaves it to `decode` to refuse
        a report that was cut.
        """
        least, _, most = self.budget(rank)
        return most if least == most else None

    def example(self, bits: int) -> str:
        """A legal report at rank 1 for this budget."""
        ports = self.panel.ports
        return self.encode(np.full((1, 1, self.subbands, ports), ports**-0.5, "c8"), bits, 0)[0]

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
            cause = f"{length} bits, where rank {rank} takes {least} to {most}"
            raise MalformedReportError(0, f"has the wrong length: {cause}")

    def check_options(self, bits: int | None, rank: int, effort: int) -> int:
        """The bits that `encode` may use."""
        self.check_rank(rank)
        if not is_whole(effort) or not 0 <= effort <= MAX_EFFORT:
            raise OptionError(f"effort is 0, 1 or 2, not {quote(effort)}.")
        least, default, most = self.budget(rank)
        if bits is None:
            return default
        if not is_whole(bits) or bits < least:
            sends = f"{least}" if least == most else f"{least} to {most}"
            raise OptionError(
                f"{self.name} cannot meet a budget of {quote(bits)} bits. "
                f"At rank {rank} it sends {sends} bits."
            )
        return min(int(bits), most)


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


_recent: OrderedDict[Hashable, Codec] = OrderedDict()
_in_use: WeakValueDictionary[Hashable, Codec] = WeakValueDictionary()
# Binding is slow, and must not hold up those whose codec is already there.
_binding, _reordering = threading.RLock(), threading.Lock()


def are_too_many(codecs: Collection[Codec], most: int) -> bool:
    """Whether a cache must drop one. A wrapper shares the tables of the codec inside it."""
    inner = (codec.wraps if isinstance(codec.wraps, Codec) else codec for codec in codecs)
    held = sum({id(codec): codec.table_bytes for codec in inner}.values())
    return len(codecs) > (1 if held > MOST_BOUND_BYTES else most)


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
