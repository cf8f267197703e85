"""What is scored: a codec through both ends of the link, or a user's own precoders."""

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.observation import Observation
from csilink.codecs.base import Codec
from csilink.errors import ChannelError, FileError, ModelError, OptionError, quote
from csilink.link.csi import Csi, as_precoders
from csilink.link.loopback import Loopback, Outlook
from csilink.link.read import Reader
from csilink.link.request import Request
from csilink.link.sounding import Origin
from csilink.link.write import write
from csilink.metrics import unit_columns
from csilink.reading.axes import arranged
from csilink.reading.containers import open_array
from csilink.reading.stored import Stored

Precoders = ArrayLike | os.PathLike[str]
# A name has none of the signs that NAME=W.npy:BITS, NAME@BITS and A,B are split at.
_NAME = re.compile(r"[^\W_][\w .+()/-]{0,63}")


class CodecScheme:
    """A codec that sends up to `bits` at every `every`th step; without `memory`, single reports.

    `options` are those of `Encoder.stream`. The `budget` is that of one step.
    """

    def __init__(self, codec: Codec, options: Mapping[str, Any], memory: bool = True) -> None:
        self.codec, self.memory, self.thread_safe = codec, memory, codec.thread_safe
        request = Request.checked(codec, 1, options)
        self.bits: int = request.pairs[0][0]
        self.every: int = options.get("every") or codec.periods
        self.options = {**options, "bits": self.bits}
        self.name = codec.name if memory else f"{codec.name}-single"
        self.family = codec.family if memory else self.name
        self.budget: float = self.bits / self.every
        # Only a stream has the option `ahead`, and only a stream has a memory.
        self.origin = Origin.of(codec, request, self.every, memory and "ahead" in options)
        # Schemes of one key score the same.
        self.key = self.name, (codec.memory or codec).pairing_id, self.bits, self.every

    def stream(self, outlook: Outlook, nack_delay: int | None) -> Loopback:
        return Loopback(self.codec, outlook, self.options, nack_delay, self.memory)

    def run(
        self, seen: Observation, first: int, order: list[int] | None, noise: np.ndarray | None
    ) -> tuple[Csi, np.ndarray]:
        """What the BS learns of the channels from `first` on, in the user's port order; and bits.

        `noise` is each UE's noise power, if it chooses its rank.
        """
        codec, request = self.codec, Request.checked(self.codec, len(seen.vectors), self.options)
        reports = write(codec, seen, request, noise)[0]
        reader = Reader(codec, request, codec.subbands, True, seen.correction)
        columns, fields, _ = reader.read(reports, request.layers)
        csi = Csi(as_precoders(columns, order), fields.rank, fields.cqi)
        return finite(csi, self.name), np.array(list(map(len, reports)))


def finite(csi: Csi, name: str) -> Csi:
    """A plug-in's NaN would pass for a layer that the channel lacks, and go unscored."""
    if not np.isfinite(csi.precoders).all():
        raise ModelError(f"{quote(name)} decoded a precoder that holds NaN or infinity.")
    return csi


class StoredScheme:
    """A user's own precoders, from an array or a file, and at any scale.

    `shape` is (report, subband, tx, layer), or has (ue, time) for its first axis. With `auto`,
    they have any number of layers, and each has the rank of its columns that are not zero.
    """

    # A file is read in order.
    thread_safe, every = False, 1

    def __init__(
        self, name: str, source: Precoders, bits: float, shape: tuple[int, ...], auto: bool
    ) -> None:
        if not _NAME.fullmatch(name):
            raise OptionError(
                f"{quote(name)} cannot name precoders. A name starts with a letter or a digit, and "
                "may go on with spaces and _.+-()/ too."
            )
        if not isinstance(bits, int | float | np.number) or not 0 <= bits < math.inf:
            raise OptionError(f"The bits of {name} must be a number from 0 up, not {quote(bits)}.")
        self.name = self.family = self.key = self._source = name
        self.budget: float = float(bits)
        self._layers, axes = None if auto else shape[-1], len(shape) - 1
        if isinstance(source, str | os.PathLike):
            stored, self._source = open_array(Path(source), None), os.fspath(source)
        else:
            array = np.asarray(source)
            stored = Stored(array.shape, array.dtype.kind == "c", array.__getitem__)
        own, layers = stored.shape[:axes], stored.shape[axes:] or (1,)
        least = self._layers or 1
        if not stored.is_complex or own != shape[:axes] or layers[1:] or layers[0] < least:
            counted = "report" if axes == 3 else "ue, time"
            raise FileError(
                f"{self._source} must hold complex precoders ({counted}, subband, tx, layer) of "
                f"the shape {shape}, but its shape is {stored.shape}."
            )
        # They are read as channels are, with the ports in the place of rx and the layers of tx.
        layered = Stored(
            (*own, *layers),
            True,
            lambda box: (
                stored.read(box) if stored.shape[axes:] else stored.read(box[:-1])[..., None]
            ),
        )
        self.precoders = arranged(layered, (*["report"] * (axes - 2), "subband", "rx", "tx"))

    def run(
        self, seen: Observation, first: int, order: list[int] | None, noise: np.ndarray | None
    ) -> tuple[Csi, np.ndarray]:
        return self.taken(lambda: self.precoders.chunk(first, first + len(seen.vectors)))

    def taken(self, read: Callable[[], np.ndarray]) -> tuple[Csi, np.ndarray]:
        """Some of them at unit norm, and their bits. A fault in reading names their source."""
        try:
            precoders = read()[..., : self._layers]
        except ChannelError:
            raise FileError(f"{self._source} holds a precoder with NaN or infinity.") from None
        sent = precoders.any(axis=(1, 2))
        if self._layers is None:
            leading = np.argsort(~sent, axis=1, stable=True)
            precoders = np.take_along_axis(precoders, leading[:, None, None], axis=3)
        return Csi(unit_columns(precoders), sent.sum(axis=1)), np.full(len(precoders), self.budget)


class SrsScheme:
    """A TDD BS's own estimate: alone, or fused with the reports of the scheme `beside` it."""

    def __init__(self, beside: CodecScheme | None = None) -> None:
        self.beside, self.key = beside, ("srs", beside and beside.key)
        self.name = f"{beside.name}+srs" if beside else "srs"
        self.family = f"{beside.family}+srs" if beside else "srs"
        self.budget, self.every = (beside.budget, beside.every) if beside else (0.0, 1)
        self.thread_safe = beside is None or beside.thread_safe


Scheme = CodecScheme | StoredScheme
AnyScheme = Scheme | SrsScheme
