"""Check channels, and hand them on a few at a time so that memory stays flat."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.ports import PortOrder
from csilink.errors import ChannelError, counted
from csilink.panel import Panel

AXES = "(report, subband, rx, tx)"
STREAM_AXES = "(ue, time, subband, rx, tx)"
MAX_ENTRIES = 1 << 24
CHUNK_REPORTS = 256
_CHUNK_ENTRIES = 1 << 21
# Wider numbers are scaled where their largest lies beyond 2 to the power of ± this.
_NARROWED_EXPONENT = 64


@dataclass(slots=True, eq=False)
class Channels:
    """Complex channels (report, frequency, rx, tx), of which `read` fetches a range of reports.

    `ports`, `subband_size` and `subbands` are as the user gave them. A file brings two checks,
    which wait until the model is known: `check_shape` gets the channels, the panel and the model's
    subband count, each None where there is none; `check_ports` gets the first two. `steps` is
    the length of a time axis that was kept: the reports are then those of each UE in turn.
    """

    shape: tuple[int, ...]
    read: Callable[[int, int], np.ndarray]
    ports: PortOrder = None
    subband_size: int | None = None
    subbands: int | None = None
    check_shape: "Callable[[Channels, Panel | None, int | None], None] | None" = None
    check_ports: "Callable[[Channels, Panel], None] | None" = None
    steps: int | None = None

    def __post_init__(self) -> None:
        entries = math.prod(self.shape[1:])
        if not 0 < entries <= MAX_ENTRIES:
            raise ChannelError(
                f"Each channel has the shape {self.shape[1:]}, but it must have from 1 to "
                f"{MAX_ENTRIES:,} entries."
            )

    @classmethod
    def of(cls, channels: "ArrayLike | Self") -> Self:
        """An array, in which one report may leave the first axis out."""
        if isinstance(channels, cls):
            return channels
        array = complex_array(channels)
        if array.ndim not in (3, 4):
            raise ChannelError(f"Channels have the axes {AXES}, but this shape is {array.shape}.")
        batch = array if array.ndim == 4 else array[None]
        return cls(batch.shape, lambda start, stop: batch[start:stop])

    def told(
        self, ports: PortOrder = None, subbands: int | None = None, subband_size: int | None = None
    ) -> Self:
        """With a later word on the ports or the grouping. A stated port order is not checked."""
        told = self if ports is None else replace(self, ports=ports, check_ports=None)
        if subbands is None and subband_size is None:
            return told
        return replace(told, subbands=subbands, subband_size=subband_size)

    def in_known_order(self) -> Self:
        """Without the check of the port order, which a calibration's fit has made already."""
        return replace(self, check_ports=None) if self.check_ports else self

    def without(self, missing: Sequence[bool] | np.ndarray) -> Self:
        """With zeros in the place of whatever those reports hold."""
        if not any(missing):
            return self
        gone, read = np.array(missing)[:, None, None, None], self.read
        return replace(
            self, read=lambda start, stop: np.where(gone[start:stop], 0, read(start, stop))
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: None = None, copy: None = None) -> np.ndarray:
        """All channels as they are stored, in the user's own port order."""
        return self.read(0, len(self))

    @property
    def chunk_reports(self) -> int:
        _, frequencies, rx, tx = self.shape
        return min(CHUNK_REPORTS, _CHUNK_ENTRIES // (frequencies * rx * tx)) or 1

    def chunks(self) -> Iterator[np.ndarray]:
        step = self.chunk_reports
        return (self.chunk(start, start + step) for start in range(0, len(self), step))

    def chunk(self, start: int, stop: int) -> np.ndarray:
        """Finite complex64 channels, in their own units wherever that type can hold them."""
        chunk = np.ascontiguousarray(self.read(start, min(stop, self.shape[0])))
        if not chunk.dtype.isnative:
            chunk = chunk.astype(chunk.dtype.char)
        parts = chunk.view(chunk.dtype.char.lower())
        if np.count_nonzero(np.isfinite(parts)) < parts.size:
            raise ChannelError(self._not_finite())
        return chunk if chunk.itemsize == 8 else _narrowed(parts)

    def _not_finite(self) -> str:
        """Counts them all, since a few dropped frames have another cure than NaN in every one."""
        size, reports = self.chunk_reports, []
        for start in range(0, len(self), size):
            finite = np.isfinite(self.read(start, min(start + size, len(self))))
            reports += (start + np.flatnonzero(~finite.all(axis=(1, 2, 3)))).tolist()
        first = reports[0]
        entry = np.argwhere(~np.isfinite(self.read(first, first + 1)[0]))[0].tolist()
        where = (
            f"{STREAM_AXES} = {(*divmod(first, self.steps), *entry)}"
            if self.steps
            else f"{AXES} = {(first, *entry)}"
        )
        found = (
            f"There is NaN or infinity in {len(reports):,} of {counted(len(self), 'channel')}, "
            f"first at {where}."
        )
        if len(reports) == len(self):
            return found
        return (
            f"{found} To go on without them, make those channels all zero: each keeps its place, "
            "and no score counts it. For a file, --zero-nan or zero_nan=True does that."
        )


def complex_array(channels: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(channels)
    except ValueError:
        raise ChannelError("The channels' rows are not all of one length.") from None
    if array.dtype.kind != "c":
        raise ChannelError(f"Channels must be complex numbers, not {array.dtype.name}.")
    return array


def _narrowed(parts: np.ndarray) -> np.ndarray:
    exponents = np.frexp(np.maximum(parts.max((1, 2, 3)), -parts.min((1, 2, 3))))[1]
    # Only as far as that bound, so that against any noise a faint link stays faint.
    exponents -= exponents.clip(-_NARROWED_EXPONENT, _NARROWED_EXPONENT)
    if exponents.any():
        # By a power of two, so that the same numbers give the same bits at any width.
        parts = np.ldexp(parts, -exponents[:, None, None, None])
    return parts.astype(np.float32).view(np.complex64)
