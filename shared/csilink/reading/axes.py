"""What the axes of a stored array mean, and how to read it in the contract's order."""

import math
import re
from typing import NamedTuple

import numpy as np

from csilink.channel.channels import Channels
from csilink.errors import ChannelError, OptionError, quote
from csilink.reading.stored import Box, Stored, boxes, join

Axes = tuple[str, ...]
_INNER = ("subband", "rx", "tx", "part")
# In `subband+part` the two parts alternate, and in `part+subband` all real ones come first.
_AXIS = r"report|part|(part\+)?(subband|rx|tx)|(subband|rx|tx)\+part"
_TIMES = ("time", "step", "symbol", "snapshot")
_ALIASES = {"subcarrier": "subband", "frequency": "subband"} | dict.fromkeys(
    ("ue", "batch", "sample", *_TIMES), "report"
)


class ToolLayout(NamedTuple):
    """The axes that a tool writes, for each number of them, and the order of its ports."""

    forms: tuple[str, ...]
    ports: str | None = None

    def axes(self, count: int) -> Axes | None:
        return parse_axes(form) if (form := self.form(count)) else None

    def form(self, count: int) -> str | None:
        return next((form for form in self.forms if len(_words(form)) == count), None)


CONTRACT = ToolLayout(("report,subband,rx,tx", "subband,rx,tx"))
STREAM = ToolLayout(("ue,time,subband,rx,tx",))
LAYOUTS = {
    "deepmimo": ToolLayout(
        ("ue,rx,tx,subcarrier", "ue,rx,tx,subcarrier,time", "rx,tx,subcarrier"), "across-bottom"
    ),
    "sionna": ToolLayout(
        ("ue,rx,report,tx,time,subcarrier", "batch,ue,rx,report,tx,time,subcarrier"), "down"
    ),
    "matlab": ToolLayout(("subcarrier,symbol,rx,tx", "subcarrier,symbol,rx,tx,report"), "down"),
    "quadriga": ToolLayout(("rx,tx,subcarrier,snapshot", "rx,tx,subcarrier"), "up-paired"),
    "oai": ToolLayout(("time,subcarrier,rx,tx",)),
    "eigenvectors": ToolLayout(("report,subband,tx", "report,subband,tx,part")),
    # Its ports are angles and its subbands delays, until they are transformed.
    "csinet": ToolLayout(("report,part,tx,subband",)),
}


def parse_axes(text: str) -> Axes:
    axes = tuple(
        "+".join(_ALIASES.get(name, name) for name in word.split("+")) for word in _words(text)
    )
    names = [name for axis in axes for name in axis.split("+")]
    known = all(re.fullmatch(_AXIS, axis) for axis in axes)
    if not known or not {"subband", "tx"} <= set(names) or names.count("part") > 1:
        raise OptionError(
            f"{quote(text)} are not axes. Name subband and tx, perhaps rx, and report for every "
            "other axis. Real and imaginary parts have the axis part, or share one, as in "
            "subband+part."
        )
    return axes


def sizes_by_name(axes: Axes, shape: tuple[int, ...]) -> dict[str, int]:
    """Axes of one name count as one."""
    sizes: dict[str, int] = {}
    for name, size in _unshared(axes, shape):
        sizes[name] = sizes.get(name, 1) * size
    return sizes


def _unshared(axes: Axes, shape: tuple[int, ...]) -> list[tuple[str, int]]:
    """Each axis with its size. One that holds the parts too becomes two."""
    return [
        (name, size if name == axis else 2 if name == "part" else size // 2)
        for axis, size in zip(axes, shape, strict=True)
        for name in axis.split("+")
    ]


def time_axis(text: str) -> int:
    places = [place for place, word in enumerate(_words(text)) if word in _TIMES]
    if len(places) != 1:
        raise ChannelError(f"A stream has one time axis, and ({text}) has {len(places)}.")
    return places[0]


def _words(text: str) -> list[str]:
    return re.findall(r"[^,\s()]+", text.lower())


def arranged(stored: Stored, axes: Axes, time: int | None = None) -> Channels:
    """Axes of one name become one. The last of them runs fastest, or that at the place `time`."""
    sizes, unshared = sizes_by_name(axes, stored.shape), _unshared(axes, stored.shape)
    halves = sizes.get("part", 2) == 2 and math.prod(sizes.values()) == math.prod(stored.shape)
    if not halves or stored.is_complex == ("part" in sizes):
        raise ChannelError("Channels are complex, or real with as many imaginary as real parts.")
    counted = [place for place, axis in enumerate(axes) if axis == "report"]
    counted.sort(key=lambda place: place == time)
    counts = [stored.shape[place] for place in counted] or [1]
    others = [place for place in range(len(axes)) if place not in counted]
    inner = [(name, size) for name, size in unshared if name != "report"]
    order = sorted(range(len(inner)), key=lambda place: _INNER.index(inner[place][0]))
    shape = math.prod(counts), sizes["subband"], sizes.get("rx", 1), sizes["tx"]

    def read_box(spans: Box) -> np.ndarray:
        by_place = dict(zip(counted, spans, strict=False))
        block = stored.read(tuple(by_place.get(place, slice(None)) for place in range(len(axes))))
        block = block.transpose(counted + others).reshape(-1, *(size for _, size in inner))
        block = block.transpose(0, *(1 + place for place in order))
        values = join(block[..., 0], block[..., 1]) if "part" in sizes else block
        return np.ascontiguousarray(values).reshape(-1, *shape[1:])

    def read(start: int, stop: int) -> np.ndarray:
        return np.concatenate([read_box(spans) for spans in boxes(counts, start, stop)])

    return Channels(shape, read)
