"""What the axes of a stored array mean, and how to read it in the contract's order."""

import math
import re
from typing import NamedTuple

import numpy as np

from csilink.channel.channels import Channels
from csilink.errors import ChannelError, OptionError, quote
from csilink.reading.stored import Box, Stored, boxes, join

Axes = tuple[str, ...]
_TIMES = ("time", "step", "symbol", "snapshot")
_ALIASES = {"subcarrier": "subband", "frequency": "subband"} | dict.fromkeys(
    ("ue", "batch", "sample", *_TIMES), "report"
)


class Layout(NamedTuple):
    """The axes that a tool writes, for each number of them, and the order of its ports."""

    forms: tuple[str, ...]
    ports: str | None = None

    def axes(self, count: int) -> Axes | None:
        return parse_axes(form) if (form := self.form(count)) else None

    def form(self, count: int) -> str | None:
        return next((form for form in self.forms if len(_words(form)) == count), None)


CONTRACT = Layout(("report,subband,rx,tx", "subband,rx,tx"))
STREAM = Layout(("ue,time,subband,rx,tx",))
LAYOUTS = {
    "deepmimo": Layout(
        ("ue,rx,tx,subcarrier", "ue,rx,tx,subcarrier,time", "rx,tx,subcarrier"), "across-bottom"
    ),
    "sionna": Layout(
        ("ue,rx,report,tx,time,subcarrier", "batch,ue,rx,report,tx,time,subcarrier"), "down"
    ),
    "matlab": Layout(("subcarrier,symbol,rx,tx", "subcarrier,symbol,rx,tx,report"), "down"),
    "quadriga": Layout(("rx,tx,subcarrier,snapshot", "rx,tx,subcarrier"), "up-paired"),
    "eigenvectors": Layout(("report,subband,tx", "report,subband,tx,part")),
    # Its ports are angles and its subbands delays, until they are transformed.
    "csinet": Layout(("report,part,tx,subband",)),
}


def parse_axes(text: str) -> Axes:
    axes = tuple(_ALIASES.get(name, name) for name in _words(text))
    named = sorted(axis for axis in axes if axis != "report")
    if named[-2:] != ["subband", "tx"] or named[:-2] not in ([], ["rx"], ["part"], ["part", "rx"]):
        raise OptionError(
            f"{quote(text)} are not axes. Name subband and tx once, rx and part (real, imaginary) "
            "at most once, and report for every other axis."
        )
    return axes


def time_axis(text: str) -> int:
    places = [place for place, word in enumerate(_words(text)) if word in _TIMES]
    if len(places) != 1:
        raise ChannelError(f"A stream has one time axis, and ({text}) has {len(places)}.")
    return places[0]


def _words(text: str) -> list[str]:
    return re.findall(r"[^,\s()]+", text.lower())


def arranged(stored: Stored, axes: Axes, time: int | None = None) -> Channels:
    """All report axes become one. The last of them runs fastest, or the one at the place `time`."""
    sizes = dict(zip(axes, stored.shape, strict=True))
    if sizes.get("part", 2) != 2 or stored.is_complex == ("part" in sizes):
        raise ChannelError("Channels are complex, or real with a part axis of length 2.")
    counted = [place for place, axis in enumerate(axes) if axis == "report"]
    counted.sort(key=lambda place: place == time)
    counts = [stored.shape[place] for place in counted] or [1]
    order = counted + [axes.index(axis) for axis in ("subband", "rx", "tx", "part") if axis in axes]
    shape = math.prod(counts), sizes["subband"], sizes.get("rx", 1), sizes["tx"]

    def read_box(spans: Box) -> np.ndarray:
        by_place = dict(zip(counted, spans, strict=False))
        block = stored.read(tuple(by_place.get(place, slice(None)) for place in range(len(axes))))
        block = block.transpose(order)
        values = join(block[..., 0], block[..., 1]) if "part" in axes else block
        return np.ascontiguousarray(values).reshape(-1, *shape[1:])

    def read(start: int, stop: int) -> np.ndarray:
        return np.concatenate([read_box(spans) for spans in boxes(counts, start, stop)])

    return Channels(shape, read)
