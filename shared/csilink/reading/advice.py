"""List the options with which an array would fit. Each is tried first, and none is preferred.

A wrong reading still gives a score, so one that the numbers speak against is not listed.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import permutations
from typing import NamedTuple

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.ports import permutation
from csilink.channel.subbands import DEFAULT_SUBBANDS, MAX_CQI_SUBBANDS, MAX_SUBBANDS
from csilink.errors import ChannelError, CsilinkError, counted
from csilink.panel import Panel
from csilink.reading import csinet, evidence
from csilink.reading.axes import CONTRACT, LAYOUTS, STREAM, Axes, sizes_by_name
from csilink.reading.meaning import NO_PHASES, USUAL_RX, Meaning, NumbersError, is_resource_grid
from csilink.reading.port_check import check_port_order
from csilink.reading.stored import Stored

_MOST_LISTED, _MOST_AXES = 6, 8
# While the panel is not known, the axis of the ports is looked for by these sizes.
_USUAL_PORTS = (4, 8, 12, 16, 24, 32, 48, 64, 128, 256)
# Real and imaginary parts mirror less than this, and hardly more than any other two halves.
_MOST_MIRRORING, _MIRRORING_MARGIN = 0.3, 0.1
# On fewer frequencies the mirroring is chance, and any even axis could hold the parts.
_LEAST_MIRRORED = 8
_SEVERAL_TX = " Several axes may be named tx, such as columns and rows; the last runs fastest."
_PARTS = (
    " Real numbers need an axis named part, for real and imaginary parts, or one like "
    "subband+part, along which they alternate."
)


class _Fit(NamedTuple):
    meaning: Meaning
    channels: Channels
    sample: np.ndarray

    def __str__(self) -> str:
        """All the options, so that they hold whether they replace the user's or follow them."""
        shape = ",".join(map(str, self.meaning.shape or ())) or None
        flags = [
            f"--{name.replace('_', '-')} {value}"
            for name, value in (self.meaning._asdict() | {"shape": shape}).items()
            if type(value) in (str, int)
        ]
        reports, frequencies, rx, _ = self.channels.shape
        if self.meaning.layout == "eigenvectors":
            read = counted(reports, "eigenvector")
        else:
            read = f"{counted(reports, 'channel')}, {rx} rx"
        return f"{' '.join(flags)} ({read}, {counted(frequencies, 'frequency', 'frequencies')})"


def refusal(
    cause: ChannelError, stored: Stored, given: Meaning, panel: Panel | None, only: int | None
) -> str:
    """The cause, and then the options that fit, with what each would read."""
    search = _Search(stored, given, panel, only)
    if not given.stream and (fits := search.csinet()):
        return f"{cause}{_listed(fits, stored, given, only)}"
    if isinstance(cause, NumbersError) or given.layout in ("csinet", "oai"):
        return str(cause)
    if not stored.is_complex and evidence.has_one_sign(evidence.leading_numbers(stored)):
        return NO_PHASES
    try:
        fits = [] if given.stream else search.fits()
    except NumbersError as error:
        return str(error)
    if fits and evidence.looks_like_taps(fits[0].sample):
        return (
            f"{cause} Most of its power lies at the start of the axis that could be frequency, as "
            "that of delays does. Save channels over frequency, which is the DFT of those."
        )
    return f"{cause}{_listed(fits, stored, given, only) if fits else _hints(stored, given)}"


def _listed(fits: list[_Fit], stored: Stored, given: Meaning, only: int | None) -> str:
    listed = f" It would fit {' or '.join(map(str, fits[:_MOST_LISTED]))}."
    if len(fits) > 1:
        listed += " Take the one that is true of your array, since a wrong one gives a score too."
    if not only and any(_is_regrouped(fit, given) for fit in fits):
        listed += " Another count of subbands will do too, or their size."
    if len(stored.shape) == len(STREAM.forms[0].split(",")):
        listed += " If an axis is time, --stream keeps it."
    if any("tx,tx" in (fit.meaning.axes or "") for fit in fits):
        listed += _SEVERAL_TX
    return listed


def _hints(stored: Stored, given: Meaning) -> str:
    if given.stream:
        hints = (
            " --axes names the axes, as in ue,rx,tx,subband,time, or time,subband,rx,tx for one "
            "UE. --layout names a tool, and --subbands or --subband-size groups the frequencies."
        )
    elif len(stored.shape) < 3 and not given.shape:
        hints = (
            " --shape unfolds each row of a flat array, and --axes names the axes that it makes."
        )
    else:
        hints = " --axes names the axes, and --subbands or --subband-size groups the frequencies."
    hints += _SEVERAL_TX if len(stored.shape) > 4 + given.stream else ""
    return hints + ("" if stored.is_complex else _PARTS)


def _is_regrouped(fit: _Fit, given: Meaning) -> bool:
    return fit.meaning.subbands not in (given.subbands, fit.channels.shape[1])


class _Search(NamedTuple):
    stored: Stored
    given: Meaning
    panel: Panel | None
    only: int | None

    def csinet(self) -> list[_Fit]:
        if math.prod(self.stored.shape[1:]) != math.prod(csinet.SHAPE):
            return self._tried([self.given]) if self.given.layout == "csinet" else []
        return self._tried([self.given._replace(layout="csinet")])

    def fits(self) -> list[_Fit]:
        try:
            shaped = self.given.shaped(self.stored)
        except CsilinkError:
            return []
        if vectors := self._vectors(shaped):
            return vectors
        named = self._tried(self._named(shaped))
        # A tool's axes without its name would lose its port order. Five of them leave no doubt.
        taken = {fit.meaning.named_axes(len(shaped.shape)) for fit in named}
        orders = [] if named and len(shaped.shape) > 4 else self._orders(shaped)
        others = self._others([axes for axes in orders if axes not in taken], named, shaped)
        return self._by_ports(self._by_parts(named + others))

    def _vectors(self, shaped: Stored) -> list[_Fit]:
        """Vectors of unit norm are eigenvectors, and an axis of their layers counts reports."""
        if self.given.layout not in (None, "eigenvectors"):
            return []
        search = self._replace(given=self.given._replace(layout="eigenvectors"))
        fits = search._others(self._orders(shaped, with_rx=False), [], shaped)
        return self._by_parts([fit for fit in fits if evidence.has_unit_rows(fit.sample)])

    def _others(self, orders: list[Axes], named: list[_Fit], shaped: Stored) -> list[_Fit]:
        """Reports must not pass for frequencies. So axes that fit as they are rule out those that
        need a subband count, and reports lie on the first axis unless only another way fits so.
        Nothing rules out the usual order, or 26 steps in time would pass for frequencies."""

        def exact(fits: list[_Fit]) -> list[_Fit]:
            return [fit for fit in fits if fit.meaning.subbands == self.given.subbands]

        usual = self._tried(self._spelled(axes for axes in orders if axes[0] == "report"))
        if exact(named + usual):
            plain = [fit for fit in usual if (fit.meaning.axes or "").endswith("subband,rx,tx")]
            return [fit for fit in usual if any(fit is one for one in exact(usual) + plain)]
        barred = ("report", "subband") if shaped.shape[0] > MAX_CQI_SUBBANDS else ("report",)
        unusual = self._tried(self._spelled(axes for axes in orders if axes[0] not in barred))
        return usual + (exact(unusual) if named or usual or exact(unusual) else unusual)

    def _named(self, shaped: Stored) -> Iterator[Meaning]:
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
                yield _with_axes(given._replace(layout=name), axes)
                # Other programs write these axes too, with the ports in the panel's own order.
                if not (given.layout or given.ports is not None) and self._reorders(tool.ports):
                    yield _with_axes(given, axes)

    def _reorders(self, ports: str) -> bool:
        """Whether an order differs from the panel's own by more than top for bottom."""
        panel = self.panel
        return panel is not None and permutation(ports, panel) not in (
            permutation("up", panel),
            permutation("down", panel),
        )

    def _orders(self, shaped: Stored, with_rx: bool = True) -> list[Axes]:
        """Ports lie on one axis, or else on one for each side of the panel, in its own order."""
        shape = shaped.shape

        def fitting(orders: Iterable[Axes]) -> list[Axes]:
            return [axes for axes in orders if self._could_be(axes, shaped)]

        if (orders := fitting(_orders(len(shape), shaped.is_complex, with_rx))) or not self.panel:
            return orders
        panel = self.panel
        sides = tuple(n for n in (panel.polarisations, panel.columns, panel.rows) if n > 1)
        return fitting(
            axes[:at] + ("tx",) * len(sides) + axes[at + 1 :]
            for axes in _orders(len(shape) - len(sides) + 1, shaped.is_complex, with_rx)
            for at, name in enumerate(axes)
            if name == "tx" and shape[at : at + len(sides)] == sides and len(shape) > len(sides) + 2
        )

    def _spelled(self, orders: Iterable[Axes]) -> Iterator[Meaning]:
        """Other axes under the user's layout. Without an rx axis they may be eigenvectors."""
        for axes in orders:
            yield _with_axes(self.given, axes)
            if "rx" not in ",".join(axes) and not self.given.layout:
                yield _with_axes(self.given._replace(layout="eigenvectors"), axes)

    def _could_be(self, axes: Axes, shaped: Stored) -> bool:
        sizes = sizes_by_name(axes, shaped.shape)
        shared = [size for name, size in zip(axes, shaped.shape, strict=True) if "+" in name]
        # An axis that holds just the two parts is a part axis.
        if shared and (shared == [2] or sizes["subband"] < _LEAST_MIRRORED):
            return False
        ports = (self.panel.ports,) if self.panel else _USUAL_PORTS
        return sizes["tx"] in ports and sizes.get("rx", 1) <= USUAL_RX and sizes.get("part", 2) == 2

    def _tried(self, meanings: Iterable[Meaning]) -> list[_Fit]:
        """Those that pass every check of the shape, with a subband count where they need one."""
        fits = []
        for meaning in meanings:
            try:
                fits.append(self._fit(meaning))
            except NumbersError:
                raise
            except CsilinkError:
                continue
        return self._by_parts(fits)

    def _fit(self, meaning: Meaning) -> _Fit:
        channels = meaning.channels(self.stored)
        frequencies = channels.shape[1]
        untold = meaning.subbands is None and meaning.subband_size is None
        if untold and frequencies % (self.only or DEFAULT_SUBBANDS):
            own = frequencies if frequencies <= MAX_SUBBANDS else DEFAULT_SUBBANDS
            meaning = meaning._replace(subbands=self.only or own)
            channels = channels.told(subbands=meaning.subbands)
        meaning.check(self.stored, channels, self.panel, self.only)
        return _Fit(meaning, channels, evidence.sample(channels))

    def _by_parts(self, fits: list[_Fit]) -> list[_Fit]:
        """Without those that take two antennas, or any other two halves, for the two parts."""
        if self.stored.is_complex or not fits or fits[0].meaning.layout == "csinet":
            return fits
        found = [evidence.mirroring(fit.sample) for fit in fits]
        most = min(_MOST_MIRRORING, max(min(found), 0) + _MIRRORING_MARGIN)
        return [fit for fit, mirroring in zip(fits, found, strict=True) if mirroring < most]

    def _by_ports(self, fits: list[_Fit]) -> list[_Fit]:
        """Without those whose ports are in a wrong order, unless all are, which is said later."""
        if not self.panel or self.given.ports is not None or not 1 < len(fits) <= _MOST_LISTED:
            return fits
        passing = []
        for fit in fits:
            with suppress(ChannelError):
                check_port_order(fit.channels, self.panel)
                passing.append(fit)
        return passing or fits


def _with_axes(meaning: Meaning, axes: Axes) -> Meaning:
    implied = meaning.layout and LAYOUTS[meaning.layout].axes(len(axes)) == axes
    return meaning if implied and not meaning.axes else meaning._replace(axes=",".join(axes))


def _orders(count: int, is_complex: bool, with_rx: bool) -> Iterator[Axes]:
    """Every order of a report's axes, and of one or more axes that count the reports.

    Real and imaginary parts have an axis of their own, or share one behind the reports.
    """

    def orders(*inner: str) -> Iterable[Axes]:
        if with_rx and count > len(inner) + 1:
            inner = inner[0], "rx", *inner[1:]
        if not len(inner) < count <= _MOST_AXES:
            return []
        return dict.fromkeys(permutations(("report",) * (count - len(inner)) + inner))

    if is_complex:
        yield from orders("subband", "tx")
        return
    yield from orders("subband", "tx", "part")
    for axes in (axes for axes in orders("subband", "tx") if axes[0] == "report"):
        for at, name in enumerate(axes):
            for shared in () if name == "report" else (f"{name}+part", f"part+{name}"):
                yield (*axes[:at], shared, *axes[at + 1 :])
