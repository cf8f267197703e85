"""Channels over time, handed on a step at a time so that memory stays flat."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import STREAM_AXES, Channels, complex_array
from csilink.errors import ChannelError

_WINDOW_STEPS = 16


class Timeline(NamedTuple):
    """`channels` has a report for each UE and step, with time running fastest."""

    channels: Channels
    steps: int

    @classmethod
    def of(cls, channels: ArrayLike | Channels) -> Self:
        if isinstance(channels, Channels):
            if channels.steps is None:
                raise ChannelError(
                    "These channels were read without their time axis (stream=True)."
                )
            return cls(channels, channels.steps)
        array = complex_array(channels)
        if array.ndim != 5 or not array.size:
            raise ChannelError(
                f"A stream has the axes {STREAM_AXES}, but this shape is {array.shape}."
            )
        ues, steps, *shape = array.shape

        def read(start: int, stop: int) -> np.ndarray:
            return array[np.divmod(np.arange(start, stop), steps)]

        return cls(Channels((ues * steps, *shape), read, steps=steps), steps)

    @property
    def ues(self) -> int:
        return len(self.channels) // self.steps

    def groups(self, multiple: int = 1) -> list[range]:
        """The UEs, in as many at a time as a stream should hold."""
        size = max(1, self.channels.chunk_reports // 2 // multiple) * multiple
        return [range(first, min(first + size, self.ues)) for first in range(0, self.ues, size)]

    def follow(self, ues: range, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Finite complex64 channels (ue, frequency, rx, tx) of each step in turn."""
        stop = self.steps if stop is None else stop
        for first in range(start, stop, _WINDOW_STEPS):
            last = min(first + _WINDOW_STEPS, stop)
            windows = [
                self.channels.chunk(ue * self.steps + first, ue * self.steps + last) for ue in ues
            ]
            yield from np.stack(windows, axis=1)
