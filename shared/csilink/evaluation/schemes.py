"""What is scored: a codec through both ends of the link, or a user's own precoders."""

import math
import os
import re
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import Channels
from csilink.channel.observation import Observation
from csilink.errors import ChannelError, FileError, OptionError, quote
from csilink.formats.per_report import largest
from csilink.link import Decoder, Plan
from csilink.reading.containers import open_array

Precoders = ArrayLike | os.PathLike[str]
# A name starts with a letter or a digit, so that no spreadsheet takes it for a formula.
_NAME = re.compile(r"[^\W_][\w .+()/-]{0,63}")


class Scheme(Protocol):
    name: str
    family: str
    budget: float

    def run(self, seen: Observation, first: int) -> tuple[np.ndarray, np.ndarray]:
        """The precoders of the channels from `first` on, in the user's port order, and their bits.

        Precoders are (report, subband, tx, layer), with columns of unit norm or zero.
        """


class CodecScheme:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._decoder = plan, Decoder(plan.codec)
        self.name, self.family = plan.codec.name, plan.codec.family
        self.budget: float = largest(plan.request.bits)

    def run(self, seen: Observation, first: int) -> tuple[np.ndarray, np.ndarray]:
        # A copy, since every scheme sees these vectors, and a plug-in might work in place.
        reports = self._plan.report(seen._replace(vectors=seen.vectors.copy()), first)
        return self._decoder.decode(reports), np.array([len(report) for report in reports])


class StoredScheme:
    """A user's own precoders, from an array or a file, and at any scale."""

    def __init__(
        self, name: str, source: Precoders, bits: float, shape: tuple[int, int, int, int]
    ) -> None:
        if not _NAME.fullmatch(name):
            raise OptionError(
                f"{quote(name)} cannot name precoders. A name starts with a letter or a digit, and "
                "may go on with spaces and _.+-()/ too."
            )
        if not isinstance(bits, int | float | np.number) or not 0 <= bits < math.inf:
            raise OptionError(f"The bits of {name} must be a number from 0 up, not {quote(bits)}.")
        self.name = self.family = self._source = name
        self.budget: float = float(bits)
        self._rank = shape[3]
        if isinstance(source, str | os.PathLike):
            stored, self._source = open_array(Path(source), None), os.fspath(source)
            own, is_complex, read = stored.shape, stored.is_complex, stored.read
        else:
            array = np.asarray(source)
            own, is_complex, read = array.shape, array.dtype.kind == "c", array.__getitem__
        layers = own[3:] or (1,)
        if not is_complex or own[:3] != shape[:3] or len(layers) > 1 or layers[0] < shape[3]:
            raise FileError(
                f"{self._source} must hold complex precoders (report, subband, tx, layer) of the "
                f"shape {shape}, but its shape is {own}."
            )
        rest, full = (slice(None),) * (len(own) - 1), (*own[:3], *layers)
        self._precoders = Channels(
            full, lambda start, stop: read((slice(start, stop), *rest)).reshape(-1, *full[1:])
        )

    def run(self, seen: Observation, first: int) -> tuple[np.ndarray, np.ndarray]:
        count = len(seen.vectors)
        try:
            precoders = self._precoders.chunk(first, first + count)[..., : self._rank]
        except ChannelError as error:
            raise FileError(f"{self._source}: {error}") from None
        norms = np.linalg.norm(precoders.astype(np.complex128), axis=2, keepdims=True)
        unit = (precoders / np.where(norms > 0, norms, 1)).astype(np.complex64)
        return unit, np.full(count, self.budget)
