"""The BS app."""

from functools import partial

from fastapi import FastAPI, Request, Response

from csilink import Decoder, Reports
from csilink.codecs.base import Codec
from csilink.formats import npy
from csilink.formats.reports import ReportsDocument
from csilink_web.bodies import json_response, parse_reports, parts
from csilink_web.gate import Gate, claim_reports
from csilink_web.metrics import count_reports
from csilink_web.schemas import BINARY, PrecoderParts, request_body
from csilink_web.service import Service
from csilink_web.work import split


class BsService(Service):
    title = "csilink BS"

    def add_routes(self, app: FastAPI) -> None:
        codec = self.catalog.default
        example = _example(codec, codec.budget(1).default).to_dict()
        app.post(
            "/v1/decode",
            response_model=PrecoderParts,
            responses={200: {"content": BINARY}},
            openapi_extra=request_body(ReportsDocument, example, binary=False),
        )(self.decode)

    def warm_up(self, codec: Codec) -> None:
        for bits in codec.budget(1):
            Decoder(codec).decode(_example(codec, bits))

    async def decode(self, request: Request) -> Response:
        """Reports to precoders: as JSON, or as `.npy` under `Accept: application/x-npy`."""
        body, as_npy = await request.body(), npy.MEDIA_TYPE in request.headers.get("accept", "")
        parse = partial(parse_reports, body, self.settings)
        reports = await self.dispatcher.run("parse", len(body), parse)
        claim_reports(request, len(reports))
        ports = None if reports.ports is None else tuple(reports.ports)
        stated = (
            reports.pairing_id,
            reports.panel,
            reports.subbands,
            str((reports.rank, reports.bits)),
        )
        kind = stated, ports, as_npy, max(map(len, reports), default=0)
        job = partial(self._decode_all, as_npy)
        return await self.dispatcher.run_together(kind, len(reports), reports, job)

    def _decode_all(self, as_npy: bool, requests: list[Reports]) -> list[Response]:
        reports = Reports.join(requests)
        codec = self.catalog.by_pairing_id(reports.pairing_id)
        shares = split(Decoder(codec).decode(reports), [len(some) for some in requests])
        count_reports(codec, reports)
        if as_npy:
            return [Response(npy.dumps(share), media_type=npy.MEDIA_TYPE) for share in shares]
        return [json_response(parts(share)) for share in shares]


def _example(codec: Codec, bits: int) -> Reports:
    return Reports(codec.pairing_id, 1, [codec.example(bits)])


def create_app() -> Gate:
    return BsService().app()
