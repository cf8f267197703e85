"""One way to read an array as channels, and why it may not be the right one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.ports import PortOrder
from csilink.channel.subbands import DEFAULT_SUBBANDS, subband_edges
from csilink.errors import ChannelError, counted
from csilink.panel import Panel, standard_panels
from csilink.reading import csinet
from csilink.reading.axes import CONTRACT, LAYOUTS, STREAM, Axes, arranged, parse_axes, time_axis
from csilink.reading.evidence import has_one_sign, has_unit_rows, sample
from csilink.reading.stored import Stored, reshaped

# An axis longer than this is taken for receive antennas only on the user's word.
USUAL_RX = 8
_SUBCARRIERS_PER_BLOCK, _SYMBOLS_PER_SLOT = 12, 14
NO_PHASES = (
    "It holds magnitudes, or has an offset: its numbers, or those of one part, all have one sign. "
    "Feedback needs phases. Save complex channels, or real and imaginary parts around 0."
)


class NumbersError(ChannelError):
    """The numbers are no channels, whatever their axes are called."""


class Meaning(NamedTuple):
    """The options of `read_channels` that say what an array means."""

    layout: str | None = None
    shape: tuple[int, ...] | None = None
    axes: str | None = None
    ports: PortOrder = None
    subbands: int | None = None
    subband_size: int | None = None
    stream: bool = False
    zero_nan: bool = False

    def shaped(self, stored: Stored) -> Stored:
        flat_csinet = self.layout == "csinet" and len(stored.shape) == 2
        shape = self.shape or (csinet.SHAPE if flat_csinet else None)
        return reshaped(stored, shape) if shape else stored

    def named_axes(self, count: int) -> Axes:
        return parse_axes(self._form(count))

    def _form(self, count: int) -> str:
        tool = LAYOUTS[self.layout] if self.layout else STREAM if self.stream else CONTRACT
        form = self.axes or tool.form(count)
        if form is None or len(parse_axes(form)) != count:
            raise ChannelError(f"That is not ({(self.axes or tool.forms[0]).replace(',', ', ')}).")
        return form

    def channels(self, stored: Stored) -> Channels:
        """Refuses numbers that are not what this reading takes them for."""
        stored = self.shaped(stored)
        axes = self.named_axes(len(stored.shape))
        time = time_axis(self._form(len(axes))) if self.stream else None
        channels = arranged(stored, axes, time)
        if not len(channels):
            raise ChannelError("It holds no channels.")
        self._check_numbers(sample(channels), axes, stored.is_complex)
        if self.layout == "csinet":
            channels = csinet.to_channels(channels)
        elif self.layout == "eigenvectors":
            # The channel whose eigenvector is v is the row vᴴ.
            read = channels.read
            channels = replace(channels, read=lambda start, stop: read(start, stop).conj())
        if self.zero_nan:
            channels = _without_nan(channels)
        tool_ports = LAYOUTS[self.layout].ports if self.layout else None
        return replace(
            channels,
            ports=tool_ports if self.ports is None else self.ports,
            subbands=self.subbands,
            subband_size=self.subband_size,
            steps=None if time is None else stored.shape[time],
        )

    def _check_numbers(self, some: np.ndarray, axes: Axes, is_complex: bool) -> None:
        if self.layout == "csinet":
            if not csinet.has_offset(some):
                raise ChannelError("Its parts do not all lie in [0, 1] around 0.5, as CsiNet's do.")
            return
        if csinet.has_offset(some):
            raise NumbersError(
                "Its parts all lie in [0, 1] around 0.5, so they are magnitudes, or have an offset "
                "as CsiNet's do. Feedback needs phases: save the channels without the offset."
            )
        # Magnitudes may stand alone, beside their phases, or as complex numbers.
        paired = not is_complex and has_one_sign(some.imag)
        if paired or (has_one_sign(some.real) and not (is_complex and some.imag.any())):
            raise NumbersError(NO_PHASES)
        unsaid_rx = "rx" not in ",".join(axes) or ("report" not in axes and not self.axes)
        if unsaid_rx and not self.layout and has_unit_rows(some):
            raise ChannelError(
                "Its vectors have unit norm, as eigenvectors do, and would come back conjugated. "
                "If they are channels, name an rx axis, which --shape can add."
            )

    def check(
        self, stored: Stored, channels: Channels, panel: Panel | None, only: int | None
    ) -> None:
        """Refuse channels that fit no model of this panel and of `only` subbands, or by chance."""
        _, frequencies, rx, ports = channels.shape
        if panel and ports != panel.ports:
            raise ChannelError(_other_ports(ports, panel, rx <= USUAL_RX))
        if self.subbands is None and self.subband_size is None:
            _check_untold(frequencies, only)
        subbands = len(subband_edges(channels, only)) - 1
        if self.layout or self.axes:
            return
        is_one = len(self.shaped(stored).shape) == 3
        if is_one and (rx > USUAL_RX or rx == subbands > 1):
            raise ChannelError("That could be one channel, or many with one receive antenna.")
        if rx > USUAL_RX and frequencies % subbands:
            raise ChannelError(f"That would be {rx} receive antennas, which is unusual.")
        if frequencies != subbands and is_resource_grid(stored):
            raise ChannelError("Its first axes could be MATLAB's subcarriers and symbols.")


def _without_nan(channels: Channels) -> Channels:
    def read(start: int, stop: int) -> np.ndarray:
        some = channels.read(start, stop)
        return np.where(np.isfinite(some).all(axis=(1, 2, 3), keepdims=True), some, 0)

    return replace(channels, read=read)


def _other_ports(ports: int, panel: Panel, plausible: bool) -> str:
    cause = f"That is {counted(ports, 'port')}, and {panel} has {panel.ports}."
    if plausible and (usual := ", ".join(map(str, standard_panels(ports)))):
        cause += (
            f" If the axes are right, name your own panel, with a model that takes it. The "
            f"standard panels of {ports} ports are {usual}."
        )
    return cause


def _check_untold(frequencies: int, only: int | None) -> None:
    """Swapped axes would pass for a shape of their own, if any count did."""
    found = f"That is {counted(frequencies, 'frequency', 'frequencies')}"
    if only and frequencies % only:
        raise ChannelError(f"{found}, and the model takes {only} or a multiple of it.")
    if not only and frequencies % DEFAULT_SUBBANDS:
        raise ChannelError(
            f"{found}. A file must be told its subbands, unless it has a multiple of "
            f"{DEFAULT_SUBBANDS}."
        )


def is_resource_grid(stored: Stored) -> bool:
    """Whether MATLAB saved it, and its first axes are whole resource blocks and whole slots."""
    return (
        stored.from_matlab
        and len(stored.shape) > 3
        and stored.shape[0] % _SUBCARRIERS_PER_BLOCK == stored.shape[1] % _SYMBOLS_PER_SLOT == 0
    )
