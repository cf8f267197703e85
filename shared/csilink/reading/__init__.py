"""One reader for channels as the field's tools save them."""

import os
from dataclasses import replace
from pathlib import Path

from csilink.channel.channels import Channels
from csilink.channel.ports import PortOrder, permutation
from csilink.channel.subbands import subband_edges
from csilink.errors import ChannelError, OptionError, quote
from csilink.panel import Panel
from csilink.reading.advice import models_that_fit, options_that_fit
from csilink.reading.axes import CONTRACT, LAYOUTS, Layout, arranged
from csilink.reading.containers import open_array
from csilink.reading.port_check import check_port_order


def read_channels(
    file: str | os.PathLike[str],
    *,
    panel: str | Panel = "8x4",
    subbands: int = 13,
    key: str | None = None,
    layout: str | None = None,
    axes: str | None = None,
    ports: PortOrder = None,
    subband_size: int | None = None,
) -> Channels:
    """Open a `.npy`, `.npz`, MATLAB or HDF5 file for `Encoder.encode`, which reads it in chunks.

    panel, subbands: those of the model that will take the channels.
    key: which of several arrays.
    layout: the tool that wrote the array, which brings its axes and its port order.
    axes: any other order, such as "report,rx,tx,subband".
    ports: the port order. Without it, one that the channels contradict is refused.
    subband_size: the frequencies to a subband, where they do not divide evenly.
    """
    panel = Panel.parse(str(panel))
    if layout is not None and layout not in LAYOUTS:
        raise OptionError(f"{quote(layout)} is not a layout. Give {', '.join(LAYOUTS)}.")
    tool = LAYOUTS[layout] if layout else CONTRACT
    tool = tool._replace(forms=(axes,)) if axes else tool
    stored, advice = open_array(Path(file), key), ""
    try:
        channels = arranged(stored, _axes(tool, stored.shape, subbands), tool.conjugate)
        advice = models_that_fit(channels.shape, panel, subbands, file)
        if channels.shape[3] != panel.ports:
            raise ChannelError(f"It has {channels.shape[3]} ports, and {panel} has {panel.ports}.")
        subband_edges(channels.told(subband_size=subband_size), subbands)
    except ChannelError as error:
        advice = options_that_fit(stored, panel, subbands) + advice
        raise ChannelError(f"{file} has the shape {stored.shape}. {error}{advice}") from None
    if not len(channels):
        raise ChannelError(f"{file} holds no channels: its shape is {stored.shape}.")
    order = permutation(tool.ports if ports is None else ports, panel)
    channels = replace(channels, ports=order, subband_size=subband_size)
    if ports is None:
        check_port_order(channels, panel)
    return channels


def _axes(tool: Layout, shape: tuple[int, ...], subbands: int) -> tuple[str, ...]:
    axes = tool.axes(len(shape))
    if axes is None:
        raise ChannelError(f"That is not ({tool.forms[0].replace(',', ', ')}).")
    if tool == CONTRACT and len(shape) == 3 and shape[1] == subbands > 1:
        raise ChannelError("That could be one channel, or many with one receive antenna.")
    return axes
