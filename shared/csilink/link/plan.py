"""An encoding that has been checked, and the steps from its channels to its reports."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from csilink.calibration.array import Calibration
from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, Observation, fit, observe, observe_levelled
from csilink.codecs.base import Codec, Model
from csilink.cores import in_order
from csilink.formats.reports import Reports
from csilink.formats.slot import Slot
from csilink.link.request import Request
from csilink.link.write import write
from csilink.panel import Panel
from csilink.tracking.denoise import denoised

_PLAIN_TYPES = {int, float, str, bool, type(None)}


class Plan(NamedTuple):
    """Channels and options that have been checked, to be encoded whole or in parts."""

    codec: Codec
    channels: Channels
    geometry: Geometry
    request: Request

    def encode(self) -> Reports:
        count = self.channels.shape[0]
        if 0 < count <= self.channels.chunk_reports:
            return self.reports(self.write(self.channels.chunk(0, count))[0])
        return self.reports(list(chain.from_iterable(self.bitstrings())))

    def bitstrings(self) -> Iterator[list[str]]:
        """Those of each chunk of channels in turn. Many chunks take every core."""
        channels = self.channels
        firsts = range(0, channels.shape[0], channels.chunk_reports)
        chunks = ((first, channels.chunk(first, first + firsts.step)) for first in firsts)
        return in_order(self._encode_chunk, chunks, len(firsts), self.codec.thread_safe)

    def part(self, start: int, stop: int) -> "Plan":
        """For a range of its reports. The caller reads their channels."""
        request = self.request[range(start, stop)]
        return self if request is self.request else self._replace(request=request)

    def write(self, chunk: np.ndarray) -> tuple[list[str], Observation]:
        """These channels' reports, and what the codec saw: denoised, if they are estimates."""
        geometry, request = self.geometry, self.request
        if "denoise_snr_db" in request.each:
            told = request.each["denoise_snr_db"]
            clean, snr_db = denoised(geometry.levelled(chunk), geometry.panel, told)
            seen = observe_levelled(clean, geometry, request.layers)
            request = request.for_estimates(snr_db)
        else:
            seen = observe(chunk, geometry, request.layers)
        noise = request.noise(chunk)
        return write(self.codec, seen, request, noise)[0], seen

    def reports(self, bitstrings: list[str], slot: Slot | None = None) -> Reports:
        """With all that a decoder needs beside the bits."""
        codec, (bits, rank), header = self.codec, self.request.stated, self.request.header
        return Reports(
            (codec.memory if slot and slot.memory and codec.memory else codec).pairing_id,
            "auto" if header.auto else rank,
            bitstrings,
            self.geometry.order,
            bits,
            str(codec.panel),
            codec.subbands,
            rank if header.auto else None,
            header.cqi,
            slot,
            header.monitor,
            self.geometry.correction.id if self.geometry.correction else None,
        )

    def _encode_chunk(self, numbered: tuple[int, np.ndarray]) -> list[str]:
        first, chunk = numbered
        return self.part(first, first + len(chunk)).write(chunk)[0]


class Planner:
    """Makes plans for a model on a panel.

    It keeps its last codec, which so stays bound however many geometries others take. And it keeps
    its last request, since to check the same options again would take a tenth of a report's time.
    """

    def __init__(
        self, model: Model, panel: Panel | None, calibration: Calibration | None = None
    ) -> None:
        model.check_geometry(panel, None)
        self.model, self.panel, self.calibration = model, panel, calibration
        self.codec: Codec | None = None
        self.pairing_ids: set[str] = set()
        self._last: tuple[object, Request] | None = None

    def plan(self, channels: Channels, options: Mapping[str, Any]) -> Plan:
        layout = options.get("ports"), options.get("subbands"), options.get("subband_size")
        channels = channels.told(*layout)
        if self.calibration:
            channels = channels.in_known_order()
        geometry, codec = fit(channels, self.panel, self.model.subbands), self.codec
        if self.calibration:
            geometry = self.calibration.on(geometry)
        if codec is None or (codec.panel, codec.subbands) != (geometry.panel, geometry.subbands):
            codec = self.codec = self.model.codec_for(geometry.panel, geometry.subbands)
            self.pairing_ids.add(codec.pairing_id)
        return Plan(codec, channels, geometry, self._request(codec, len(channels), options))

    def _request(self, codec: Codec, count: int, options: Mapping[str, Any]) -> Request:
        types = list(map(type, options.values()))
        if not _PLAIN_TYPES.issuperset(types):
            return Request.checked(codec, count, options)
        asked, last = (codec.pairing_id, count, types, dict(options)), self._last
        if last is None or last[0] != asked:
            last = self._last = asked, Request.checked(codec, count, options)
        return last[1]
