"""A caller's uplink estimates: checked, and then used alone or beside reports."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from csilink.calibration.array import CalibrationLike, load_calibration
from csilink.channel.channels import Channels
from csilink.channel.eigen import MAX_RANK
from csilink.channel.observation import Geometry, fit
from csilink.channel.ports import PortOrder, permutation
from csilink.codecs.base import Codec
from csilink.cores import in_order
from csilink.errors import ChannelError, OptionError, counted, is_whole, quote
from csilink.formats.reports import Reports
from csilink.link.csi import Csi
from csilink.link.request import Request, checked_options, require_known
from csilink.link.sounding import Origin, Sounding
from csilink.options import UplinkOptions
from csilink.panel import Panel

UplinkLike = ArrayLike | Channels | None


class Uplink(NamedTuple):
    """Estimates, how they lie, and the SNR of each, which is NaN if it is still to be found."""

    channels: Channels
    geometry: Geometry
    snr_db: np.ndarray

    @classmethod
    def of(
        cls,
        channels: Channels,
        options: Mapping[str, Any],
        panel: Panel | None,
        ports: PortOrder,
        only: int | None = None,
    ) -> Self:
        """For a model that takes `only` so many subbands."""
        given = checked_options(options, len(channels))
        told = channels.told(ports, given.get("subbands"), given.get("subband_size"))
        level = given.get("uplink_snr_db", "auto")
        snr_db = np.full(len(channels), np.nan if level == "auto" else level)
        return cls(told, fit(told, panel, only), snr_db)

    def each(
        self, work: Callable[[slice, Sounding], None], rows: range, thread_safe: bool = True
    ) -> None:
        """Hand `work` these rows a few at a time, with their sounding."""
        size = self.channels.chunk_reports
        spans = [slice(start, min(start + size, rows.stop)) for start in rows[::size]]

        def sounded(chunk: tuple[slice, np.ndarray]) -> None:
            span, estimates = chunk
            work(span, Sounding.of(estimates, self.geometry, self.snr_db[span]))

        chunks = ((span, self.channels.chunk(span.start, span.stop)) for span in spans)
        list(in_order(sounded, chunks, len(spans), thread_safe))


class Fusion:
    """Some reports' uplink, checked against them. A call joins it with what they were read as.

    `calibrations` is as `Reader.of` takes it, and has the one that the reports name.
    """

    def __init__(
        self,
        reports: Reports,
        codec: Codec,
        calibrations: Mapping[str, Geometry],
        estimates: UplinkLike,
        options: Mapping[str, Any],
    ) -> None:
        require_known(options, UplinkOptions, "decoding")
        self.uplink: Uplink | None = None
        if estimates is None:
            if given := [name for name, value in options.items() if value is not None]:
                raise OptionError(f"{min(given)} describes the uplink, but none was given.")
            return
        channels, count, slot = one_for_each(estimates, reports), len(reports), reports.stream
        self.uplink = Uplink.of(channels, options, codec.panel, reports.ports, codec.subbands)
        if calibrated := calibrations.get(reports.calibration or ""):
            if self.uplink.geometry.edges != calibrated.edges:
                raise ChannelError(
                    f"These reports' calibration is for {calibrated.edges[-1]} frequencies in "
                    f"subbands of up to {calibrated.edges[1]}. Give the uplink on the same."
                )
            self.uplink = self.uplink._replace(geometry=calibrated)
        if slot:
            # A step that is refused must not have been read.
            for _ in channels.chunks():
                pass
        streamed = (slot.every or 1, slot.memory) if slot else ()
        self._origin = Origin.of(codec, Request.of(codec, reports), *streamed)
        self._bits, self._held = (np.resize(values, count) for values in self._origin[1:3])

    def __call__(self, csi: Csi, first: int = 0) -> Csi:
        """`csi` is that of the reports from `first` on."""
        if self.uplink is None:
            return csi
        precoders = np.empty_like(csi.precoders)

        def fuse(span: slice, sounding: Sounding) -> None:
            origin = self._origin._replace(bits=self._bits[span], held=self._held[span])
            own = slice(span.start - first, span.stop - first)
            precoders[own] = sounding.fuse(csi[own], origin).precoders

        rows = range(first, first + len(precoders))
        self.uplink.each(fuse, rows, self._origin.codec.thread_safe)
        return replace(csi, precoders=precoders)


def one_for_each(estimates: ArrayLike | Channels, reports: Reports) -> Channels:
    """The uplink of these reports, whose port order it has."""
    channels = Channels.of(estimates)
    if len(channels) != len(reports):
        raise ChannelError(
            f"The uplink has {counted(len(channels), 'channel')} for "
            f"{counted(len(reports), 'report')}. Give zeros for a UE that was not sounded."
        )
    if channels.ports is not None and reports.panel:
        own, stated = (
            permutation(one.ports, Panel.of(reports.panel)) for one in (channels, reports)
        )
        if own != stated:
            raise ChannelError("The uplink states another port order than the reports do.")
    return channels.in_known_order()


def uplink_precoders(
    uplink: ArrayLike | Channels,
    panel: str | Panel | None = None,
    rank: int = 1,
    *,
    ports: PortOrder = None,
    calibration: CalibrationLike | None = None,
    **options: Unpack[UplinkOptions],
) -> np.ndarray:
    """Precoders from a BS's own estimates alone: complex64 (report, subband, tx, layer).

    They are the eigenvectors of the denoised estimates, and zero for a layer that one lacks.
    """
    require_known(options, UplinkOptions, "uplink_precoders")
    if not is_whole(rank) or not 1 <= rank <= MAX_RANK:
        raise OptionError(f"rank is 1 to {MAX_RANK}, not {quote(rank)}.")
    channels = Channels.of(uplink)
    if calibration is None:
        own = Uplink.of(channels, options, Panel.of(panel) if panel else None, ports)
    else:
        array = load_calibration(calibration)
        own = Uplink.of(channels.in_known_order(), options, Panel.of(panel or array.panel), ports)
        own = own._replace(geometry=array.on(own.geometry))
    found = np.empty((len(channels), own.geometry.subbands, channels.shape[3], rank), np.complex64)

    def keep(span: slice, sounding: Sounding) -> None:
        found[span] = sounding.precoders(rank)

    own.each(keep, range(len(channels)))
    return found
