"""The BS app."""

from typing import Any

import numpy as np
from fastapi import FastAPI, Response

from csilink import Decoder, Encoder, Reports
from csilink.adaptation.header import Header
from csilink.codecs.base import Codec
from csilink.cores import one_core
from csilink.errors import MalformedReportError
from csilink.formats import npy
from csilink.formats.document import ReportsDocument
from csilink.formats.per_report import largest, with_layers
from csilink.link import Csi
from csilink_bs.stream import Receiving
from csilink_web.bodies import (
    JSON,
    indicators,
    is_npy,
    join_parts,
    json_response,
    parse_reports,
    write_parts,
)
from csilink_web.cost import read_json_s
from csilink_web.gate import Admitted, Gate
from csilink_web.metrics import count_reports
from csilink_web.schemas import BINARY, Indicators, PrecoderParts, request_body
from csilink_web.service import Service
from csilink_web.warm import noise
from csilink_web.work import Job, split

_ROUTE = "/v1/decode"


class Decoded(Indicators, PrecoderParts):
    """Precoders; and their ranks and CQIs, where the reports hold a CQI."""


class BsService(Service):
    title = "csilink BS"

    def add_routes(self, app: FastAPI) -> None:
        app.post(
            _ROUTE,
            response_model=Decoded,
            responses={200: {"content": BINARY}},
            openapi_extra=request_body(ReportsDocument, binary=False),
        )(self.decode)

    def add_examples(self, paths: dict[str, Any], codec: Codec) -> None:
        reports = Encoder(codec).encode(noise(codec, rx=1))
        paths[_ROUTE]["post"]["requestBody"]["content"][JSON]["example"] = reports.to_dict()

    async def open_stream(self, query: bytes) -> Receiving:
        """A BS needs no options, and passes over them, so that both ends can be given the same."""
        return Receiving(self)

    async def decode(self, call: Admitted) -> Response:
        """Reports to precoders: as JSON, or as `.npy` under `Accept: application/x-npy`."""
        body, as_npy = call.body, is_npy(call.headers.get(b"accept", b""))
        reports = await self.dispatcher.run(read_json_s(body), parse_reports, body, self.settings)
        count, layers, claim = len(reports), reports.layers, call.claim
        claim.reports(count)
        stated = reports.pairing_id, reports.panel, reports.subbands
        costs = await self.codecs.get(stated, self._find, reports)
        codec = costs.codec
        header = Header(reports.auto, reports.cqi)
        bits = header.request(codec, count, reports.bits, reports.most_rank, 0).bits
        claim.precoders(count * costs.precoder_bytes(layers))
        longest = max(map(len, reports), default=0) if reports.bits is None else largest(bits)
        each_s = costs.decode(longest, layers) + (0 if as_npy else costs.write_json(layers))
        job = self.start(call, count, each_s)
        found = [await _decode(job, codec, reports, span) for span in job.slices]
        slices = [with_layers(csi.precoders, layers) for csi in found]
        if not as_npy:
            reply = join_parts([await job.run(write_parts, one) for one in slices])
            fields = [(csi.rank, csi.cqi, csi.subband_cqi) for csi in found if reports.cqi]
            return json_response({**reply, **indicators(fields)})
        shape = count, codec.subbands, codec.panel.ports, layers
        pieces = npy.header_bytes(shape, np.dtype(np.complex64)), *(one.tobytes() for one in slices)
        return Response(b"".join(pieces), media_type=npy.MEDIA_TYPE)

    def _find(self, reports: Reports) -> Codec:
        return Decoder(self.catalog).codec_of(reports)


async def _decode(job: Job, codec: Codec, reports: Reports, span: slice) -> Csi:
    ports = None if reports.ports is None else tuple(reports.ports)
    kind = codec.pairing_id, ports, reports.bits is None, reports.auto, reports.cqi
    some = reports[span] if len(job.slices) > 1 else reports
    try:
        return await job.run_together(kind, _decode_all, (codec, some))
    except MalformedReportError as error:
        raise MalformedReportError(span.start + error.position, error.cause) from None


def _decode_all(requests: list[tuple[Codec, Reports]]) -> list[Csi]:
    """The requests are for one codec."""
    codec, reports = requests[0]
    if len(requests) > 1:
        reports = Reports.join(some for _, some in requests)
    with one_core():
        csi = Decoder(codec).read(reports)
    count_reports(codec, reports)
    return split(csi, [len(some) for _, some in requests])


def create_app() -> Gate:
    return BsService().app()
