"""One reader for channels as the field's tools save them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from csilink.channel.channels import Channels
from csilink.channel.ports import PortOrder
from csilink.channel.subbands import standard_size
from csilink.errors import ChannelError, FileError, OptionError, quote
from csilink.panel import Panel
from csilink.reading import oai
from csilink.reading.advice import refusal
from csilink.reading.axes import LAYOUTS
from csilink.reading.containers import naming, open_array, open_iq
from csilink.reading.meaning import Meaning
from csilink.reading.port_check import check_port_order
from csilink.reading.stored import Stored


def read_channels(
    file: str | os.PathLike[str],
    *,
    panel: str | Panel | None = None,
    subbands: int | None = None,
    key: str | None = None,
    layout: str | None = None,
    iq: str | None = None,
    shape: str | Sequence[int] | None = None,
    axes: str | None = None,
    ports: PortOrder = None,
    subband_size: int | None = None,
    model_subbands: int | None = None,
    stream: bool = False,
    zero_nan: bool = False,
) -> Channels:
    """Open a `.npy`, `.npz`, MATLAB or HDF5 file for `Encoder.encode`, which reads it in chunks.

    The shape and the port order are checked once the panel is known, which is when they are used.

    panel: needless, since the encoder's applies. If given, no other is accepted.
    subbands, subband_size: how many subbands the frequencies make, or how many make one.
    key: which of several arrays.
    layout: the tool that wrote the array, which brings its axes and its port order. With "oai",
        `file` is one of OpenAirInterface's recordings, or a folder of them.
    iq: for a file without a header, the type of its alternating I and Q, such as "int16".
    shape: unfolds a flat array as `numpy.reshape` does. It may leave the first axis out.
    axes: any other order, such as "report,rx,tx,subband", or "report,rx,tx,subband+part" for
        real numbers whose I and Q alternate.
    ports: the port order. Without it, one that the channels contradict is refused.
    model_subbands: the one count that the model takes, so that no error advises another.
    stream: keep a time axis, for `evaluate`. The axes are then (ue, time, subband, rx, tx).
    zero_nan: read a channel that holds NaN or infinity as all zero, so that it keeps its place.
    """
    if layout is not None and layout not in LAYOUTS:
        raise OptionError(f"{quote(layout)} is not a layout. Give {', '.join(LAYOUTS)}.")
    stated = None if panel is None else Panel.of(panel)
    given = Meaning(layout, _sizes(shape), axes, ports, subbands, subband_size, stream, zero_nan)
    stored = _open(Path(file), key, iq, given)
    if layout == "oai" and subbands is None and subband_size is None:
        given = _in_standard_subbands(given, stored.shape[1], model_subbands)

    def check_shape(channels: Channels, panel: Panel | None, only: int | None) -> None:
        if stated and panel not in (None, stated):
            raise OptionError(f"{file} was read for the panel {stated}, not {panel}.")
        told = given._replace(subbands=channels.subbands, subband_size=channels.subband_size)
        with _advising(file, stored, told, panel, only):
            told.check(stored, channels, panel, only)

    with _advising(file, stored, given, stated, model_subbands):
        channels = given.channels(stored)
    check_ports = check_port_order if ports is None else None
    return replace(channels, check_shape=check_shape, check_ports=check_ports)


def _open(file: Path, key: str | None, iq: str | None, given: Meaning) -> Stored:
    if sum((key is not None, iq is not None, given.layout == "oai")) > 1:
        raise OptionError("--key, --iq and --layout oai are each for another kind of file.")
    with naming(file):
        if given.layout == "oai":
            stored = oai.open_recording(file, given.stream)
            return stored._replace(read=naming(file)(stored.read))
        if oai.is_recording(file):
            raise FileError(
                "This is named as OpenAirInterface's recordings are. Give --layout oai."
            )
    return open_array(file, key) if iq is None else open_iq(file, iq)


def _in_standard_subbands(given: Meaning, blocks: int, only: int | None) -> Meaning:
    """Frequencies that are resource blocks need not be told their subbands."""
    size = standard_size(blocks)
    if only in (None, -(-blocks // size)):
        return given._replace(subband_size=size)
    return given._replace(subbands=only)


@contextmanager
def _advising(
    file: object, stored: Stored, given: Meaning, panel: Panel | None, only: int | None
) -> Iterator[None]:
    try:
        yield
    except ChannelError as error:
        advised = refusal(error, stored, given, panel, only)
        raise ChannelError(f"{file} has the shape {stored.shape}. {advised}") from None


def _sizes(shape: str | Sequence[int] | None) -> tuple[int, ...] | None:
    if shape is None:
        return None
    text = shape if isinstance(shape, str) else ",".join(map(str, shape))
    sizes = re.split(r"\s*[,x]\s*", text.strip("()[] "))
    if sizes.count("-1") > 1 or not all(re.fullmatch(r"-1|[1-9][0-9]{0,11}", n) for n in sizes):
        raise OptionError(f"{quote(shape)} is not a shape. Write it like 12,32,2.")
    return tuple(map(int, sizes))
