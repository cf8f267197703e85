"""The BS app."""

from fastapi import FastAPI, Request, Response

from csilink import Decoder, Reports, npy
from csilink.codecs.base import Codec
from csilink.reports import ReportsDocument
from csilink_web.bodies import json_response, parse_reports, parts
from csilink_web.gate import claim_reports
from csilink_web.metrics import count_reports
from csilink_web.schemas import BINARY, PrecoderParts, request_body
from csilink_web.service import Service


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
        run = self.dispatcher.run
        reports = await run("parse", len(body), lambda: parse_reports(body, self.settings))
        claim_reports(request, len(reports))
        codec = await run(
            reports.pairing_id, 0, lambda: self.catalog.by_pairing_id(reports.pairing_id)
        )

        def answer() -> Response:
            precoders = Decoder(codec).decode(reports)
            count_reports(codec, reports)
            if as_npy:
                return Response(npy.dumps(precoders), media_type=npy.MEDIA_TYPE)
            return json_response(parts(precoders))

        kind = codec.pairing_id, reports.rank, as_npy, max(map(len, reports), default=0)
        return await run(kind, len(reports), answer)


def _example(codec: Codec, bits: int) -> Reports:
    return Reports(codec.pairing_id, 1, [codec.example(bits)])


def create_app() -> FastAPI:
    return BsService().app()
