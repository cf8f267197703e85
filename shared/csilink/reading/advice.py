"""List the options with which an array would fit. Each is tried first, and none is preferred."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import permutations
from typing import NamedTuple

from csilink.channel.channels import Channels
from csilink.channel.subbands import DEFAULT_SUBBANDS, MAX_SUBBANDS
from csilink.errors import CsilinkError
from csilink.panel import Panel
from csilink.reading.axes import CONTRACT, LAYOUTS, STREAM, Axes
from csilink.reading.meaning import USUAL_RX, Reading, has_unit_rows, is_resource_grid, sample
from csilink.reading.stored import Stored

_MOST_LISTED, _MOST_AXES = 6, 8
# While the panel is not known, the axis of the ports is looked for by these sizes.
_USUAL_PORTS = (4, 8, 12, 16, 24, 32, 48, 64, 128, 256)


class _Fit(NamedTuple):
    reading: Reading
    channels: Channels

    def __str__(self) -> str:
        """All the options, so that they hold whether they replace the user's or follow them."""
        shape = ",".join(map(str, self.reading.shape or ())) or None
        flags = [
            f"--{name.replace('_', '-')} {value}"
            for name, value in (self.reading._asdict() | {"shape": shape}).items()
            if type(value) in (str, int)
        ]
        reports, frequencies, rx, _ = self.channels.shape
        kind = "eigenvectors" if self.reading.layout == "eigenvectors" else f"channels, {rx} rx"
        return f"{' '.join(flags)} ({reports:,} {kind}, {frequencies} frequencies)"


def options_that_fit(stored: Stored, given: Reading, panel: Panel | None, only: int | None) -> str:
    """A sentence that lists them, with what each would read."""
    if given.stream:
        return (
            " --axes names the axes, as in ue,rx,tx,subband,time, or time,subband,rx,tx for one "
            "UE. --layout names a tool, and --subbands or --subband-size groups the frequencies."
        )
    if fits := _Search(stored, given, panel, only).fits():
        listed = f" It would fit {' or '.join(map(str, fits[:_MOST_LISTED]))}."
        if not only and any(_is_regrouped(fit, given) for fit in fits):
            listed += " Another count of subbands will do too, or their size."
        if len(stored.shape) == len(STREAM.forms[0].split(",")):
            listed += " If an axis is time, --stream keeps it."
        return listed
    if len(stored.shape) < 3 and not given.shape:
        return " --shape unfolds each row of a flat array, and --axes names the axes that it makes."
    return " --axes names the axes, and --subbands or --subband-size groups the frequencies."


def _is_regrouped(fit: _Fit, given: Reading) -> bool:
    return fit.reading.subbands not in (given.subbands, fit.channels.shape[1])


class _Search(NamedTuple):
    stored: Stored
    given: Reading
    panel: Panel | None
    only: int | None

    def fits(self) -> list[_Fit]:
        if csinet := self._tried([self.given._replace(layout="csinet")]):
            return csinet
        try:
            shaped = self.given.shaped(self.stored)
        except CsilinkError:
            return []
        named = self._tried(self._named(shaped))
        # A tool's axes without its name would lose its port order. Five of them leave no doubt.
        taken = {fit.reading.named_axes(len(shaped.shape)) for fit in named}
        orders = [] if named and len(shaped.shape) > 4 else _orders(shaped)
        orders = [axes for axes in orders if axes not in taken and self._could_be(axes, shaped)]
        others = self._others(orders, named, shaped.shape[0])
        vectors = [
            fit
            for fit in named + others
            if fit.reading.layout == "eigenvectors" and has_unit_rows(sample(fit.channels))
        ]
        return vectors or named + others

    def _others(self, orders: list[Axes], named: list[_Fit], first_size: int) -> list[_Fit]:
        """Reports must not pass for frequencies. So axes that fit as they are rule out those that
        need a subband count, and reports lie on the first axis unless only another way fits so."""

        def exact(fits: list[_Fit]) -> list[_Fit]:
            return [fit for fit in fits if fit.reading.subbands == self.given.subbands]

        usual = self._tried(self._spelled(axes for axes in orders if axes[0] == "report"))
        if exact(named + usual):
            return exact(usual)
        barred = ("report", "subband") if first_size > MAX_SUBBANDS else ("report",)
        unusual = self._tried(self._spelled(axes for axes in orders if axes[0] not in barred))
        return usual + (exact(unusual) if named or usual or exact(unusual) else unusual)

    def _named(self, shaped: Stored) -> Iterator[Reading]:
        """The user's own reading, and those of the tools that could have written the array."""
        given, count = self.given, len(shaped.shape)
        usual = CONTRACT.axes(count)
        if given.layout or given.axes or (usual and self._could_be(usual, shaped)):
            yield given
        for name, tool in LAYOUTS.items():
            axes = tool.axes(count)
            if not tool.ports or given.layout in (name, "eigenvectors", "csinet") or not axes:
                continue
            if self._could_be(axes, shaped) and (name != "matlab" or is_resource_grid(shaped)):
                yield self._with_axes(given._replace(layout=name), axes)

    def _spelled(self, orders: Iterable[Axes]) -> Iterator[Reading]:
        """Other axes under the user's layout. Without an rx axis they may be eigenvectors."""
        for axes in orders:
            yield self._with_axes(self.given, axes)
            if "rx" not in axes and not self.given.layout:
                yield self._with_axes(self.given._replace(layout="eigenvectors"), axes)

    def _with_axes(self, reading: Reading, axes: Axes) -> Reading:
        implied = reading.layout and LAYOUTS[reading.layout].axes(len(axes)) == axes
        return reading if implied and not reading.axes else reading._replace(axes=",".join(axes))

    def _could_be(self, axes: Axes, shaped: Stored) -> bool:
        sizes = dict(zip(axes, shaped.shape, strict=True))
        ports = (self.panel.ports,) if self.panel else _USUAL_PORTS
        return sizes["tx"] in ports and sizes.get("rx", 1) <= USUAL_RX and sizes.get("part", 2) == 2

    def _tried(self, readings: Iterable[Reading]) -> list[_Fit]:
        """Those that pass every check of the shape, with a subband count where they need one."""
        fits = []
        for reading in readings:
            with suppress(CsilinkError):
                frequencies = reading.channels(self.stored).shape[1]
                untold = reading.subbands is None and reading.subband_size is None
                if untold and frequencies % (self.only or DEFAULT_SUBBANDS):
                    own = frequencies if frequencies <= MAX_SUBBANDS else DEFAULT_SUBBANDS
                    reading = reading._replace(subbands=self.only or own)
                channels = reading.channels(self.stored)
                reading.check(self.stored, channels, self.panel, self.only)
                fits.append(_Fit(reading, channels))
        return fits


def _orders(stored: Stored) -> list[Axes]:
    """Every order of a report's axes, and of one or more axes that count the reports."""
    count = len(stored.shape)
    inner = ["subband", "tx"] if stored.is_complex else ["subband", "tx", "part"]
    if count > len(inner) + 1:
        inner.insert(1, "rx")
    if not len(inner) < count <= _MOST_AXES:
        return []
    return list(dict.fromkeys(permutations(["report"] * (count - len(inner)) + inner)))
