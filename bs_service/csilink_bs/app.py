"""The BS service, and its app."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from csilink import Decoder, Encoder, Reports
from csilink.codecs.base import Codec
from csilink.errors import MalformedReportError
from csilink.formats import npy
from csilink.formats.messages import split_message
from csilink.formats.per_report import with_layers
from csilink.link.csi import Csi
from csilink_bs.frames import FrameDecoder
from csilink_bs.stream import Receiving
from csilink_bs.tdd import DecodeRequest, Sounded, with_fusion
from csilink_web.bodies import Reply, parse_object, precoders_reply, write_parts
from csilink_web.calls import Call
from csilink_web.cost import Cost, WarmCodec
from csilink_web.doors.http import HttpDoor
from csilink_web.frame_end import Opening
from csilink_web.metrics import count_reports
from csilink_web.schemas import Indicators, PrecoderParts
from csilink_web.service import Operation, Service
from csilink_web.warm import noise
from csilink_web.work import split


class Decoded(Indicators, PrecoderParts):
    """Precoders; and their ranks, CQIs and quality, where the reports hold any of those."""


class _Reading(NamedTuple):
    """Some reports' most bits and layers, and their cost. Those of a `kind` can share a call."""

    longest: int
    layers: int
    each: Cost
    kind: Hashable

    @staticmethod
    def of(warm: WarmCodec, reports: Reports) -> "_Reading":
        """That of one report is kept, since to check it again would be much of its work."""
        ports = None if reports.ports is None else tuple(reports.ports)
        is_one = len(reports.bitstrings) == 1 and reports.bits is not None and not reports.stream
        if is_one and (known := warm.known.get(key := (reports.options, ports))):
            return known
        request, unstated = warm.decoder.reader(reports).request, reports.bits is None
        longest = max(map(len, reports), default=0) if unstated else request.longest
        kind = warm.codec.pairing_id, ports, unstated, reports.header, reports.calibration
        reading = _Reading(longest, request.layers, warm.decoding(longest, request.layers), kind)
        if is_one and len(ports or ()) <= warm.codec.panel.ports:
            warm.keep(key, reading)
        return reading


class BsService(Service):
    title = "csilink BS"

    def operations(self) -> dict[str, Operation]:
        decode = Operation(self.decode, DecodeRequest, Decoded, takes_npy=True, gives_npy=True)
        return {"decode": decode}

    def example_body(self, codec: Codec) -> dict[str, Any]:
        return Encoder(codec).encode(noise(codec, rx=1)).to_dict()

    async def open_stream(self, query: bytes) -> Receiving:
        """A BS needs no options, and passes over them, so that both ends can be given the same."""
        return Receiving(self)

    def frame_end(self, opening: Opening) -> FrameDecoder:
        return FrameDecoder(self, opening)

    async def decode(self, call: Call) -> Reply:
        """Reports to precoders: as JSON, or as `.npy` under `Accept: application/x-npy`."""
        claim = call.claim
        reports, uplink, options = await self._parse(call)
        claim.reports(count := len(reports))
        stated = reports.pairing_id, reports.panel, reports.subbands
        warm = await self.codecs.get(stated, self._find, reports)
        codec, (longest, layers, each, kind) = warm.codec, _Reading.of(warm, reports)
        fusion = None
        if uplink is not None or options:
            fusion = warm.decoder.fusion(reports, uplink, options)
            each = with_fusion(each, warm, fusion, longest, layers)
        each = warm.with_reply(claim, count, each, layers, as_json=not call.wants_npy)
        job, arrays, written, fields = self.start(claim, count, each), [], [], []
        for span in job.slices:
            some = reports[span] if job.slices[1:] else reports
            try:
                csi = await job.run_together(kind, _decode_all, (warm, some))
            except MalformedReportError as error:
                raise error.among(range(span.start, span.stop)) from None
            csi = await job.run(fusion, csi, span.start) if fusion else csi
            precoders = with_layers(csi.precoders, layers)
            if call.wants_npy:
                arrays.append(precoders.tobytes())
            else:
                written.append(await job.run(write_parts, precoders))
                fields.append(csi.indicators() if any(reports.header) else {})
        if not call.wants_npy:
            names = fields[0] if fields else {}
            joined = {name: np.concatenate([one[name] for one in fields]) for name in names}
            return precoders_reply(written, joined)
        shape = count, codec.subbands, codec.panel.ports, layers
        return Reply([npy.header_bytes(shape, np.dtype(np.complex64)), *arrays], is_binary=True)

    async def _parse(self, call: Call) -> Sounded:
        line, array = call.body, b""
        if call.is_npy and b"\n\x93NUMPY" in line:
            call.claim.memory(len(line))  # There are two copies.
            line, array = split_message(line)
        if array or b'"uplink"' in line or b'"options"' in line:
            return await self.read_json(
                call.claim, line, lambda text: Sounded.of(parse_object(text), array)
            )
        # Reports alone are parsed in one pass.
        return Sounded(await self.read_json(call.claim, line, Reports.from_json))

    def _find(self, reports: Reports) -> Codec:
        return Decoder(self.catalog, None, self.calibrations).reader(reports).codec


def _decode_all(requests: list[tuple[WarmCodec, Reports]]) -> list[Csi]:
    """The requests are for one codec."""
    warm, reports = requests[0]
    if len(requests) > 1:
        reports = Reports.join(some for _, some in requests)
    count_reports(warm.codec, reports, csi := warm.decoder.read(reports))
    return split(csi, [len(some) for _, some in requests])


def create_app() -> HttpDoor:
    return HttpDoor(BsService())
