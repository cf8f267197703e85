"""The UE app."""

from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import numpy as np
from fastapi import FastAPI, HTTPException, Request, Response

from csilink import Encoder, Reports, sgcs
from csilink.channel.channels import Channels
from csilink.channel.metrics import mean_present
from csilink.codecs.base import Codec
from csilink.errors import OptionError, PairingError
from csilink.formats.reports import ReportsDocument
from csilink_ue.options import Options, parse_options, query_parameters
from csilink_ue.uplink import Uplink
from csilink_web.bodies import json_response, parse_channels, parts
from csilink_web.gate import Gate, claim_reports
from csilink_web.metrics import count_reports, count_sgcs
from csilink_web.schemas import ChannelParts, PrecoderParts, request_body
from csilink_web.service import Service
from csilink_web.settings import Settings
from csilink_web.work import split


class Feedback(ReportsDocument, PrecoderParts):
    """`sgcs` is each report's mean over layers, and null for an empty report."""

    sgcs: list[float | None]


class Encoded(NamedTuple):
    options: Options
    codec: Codec
    channels: Channels
    reports: Reports


class UeService(Service):
    title = "csilink UE"

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._uplink = Uplink(self.settings)

    def add_routes(self, app: FastAPI) -> None:
        wave = _plane_wave(self.catalog.default)
        example = {name: part.round(3).tolist() for name, part in parts(wave).items()}
        extra = request_body(ChannelParts, example, binary=True) | {
            "parameters": query_parameters()
        }
        app.post("/v1/encode", response_model=ReportsDocument, openapi_extra=extra)(self.encode)
        app.post("/v1/feedback", response_model=Feedback, openapi_extra=extra)(self.feedback)

    def warm_up(self, codec: Codec) -> None:
        for bits in codec.budget(1):
            Encoder(codec).encode(_plane_wave(codec), bits)

    async def check_peer(self) -> None:
        try:
            for codec in self.required if self.settings.bs_url else []:
                await self._uplink.require(codec)
        except (HTTPException, PairingError) as error:
            detail = getattr(error, "detail", str(error))
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail) from None

    async def close(self) -> None:
        await self._uplink.close()

    async def encode(self, request: Request) -> Response:
        """Channels to reports. The reply is what the BS's `/v1/decode` takes."""
        return json_response((await self._encode(request)).reports.to_dict())

    async def feedback(self, request: Request) -> Response:
        """The whole link: the reports, the precoders that the BS made of them, and their SGCS."""
        options, codec, channels, reports = await self._encode(request)
        precoders = await self._uplink.decode(codec, reports)

        def answer() -> Response:
            scores = mean_present(sgcs(channels, precoders, options.subband_size), axis=1)
            count_sgcs(codec, scores.tolist())
            return json_response({**reports.to_dict(), **parts(precoders), "sgcs": scores})

        return await self.dispatcher.run((options, channels.shape[1:]), len(channels), answer)

    async def _encode(self, request: Request) -> Encoded:
        options = parse_options(request.scope["query_string"])
        if options.effort > self.settings.max_effort:
            raise OptionError(f"effort is at most {self.settings.max_effort} on this service.")
        body, content_type = await request.body(), request.headers.get("content-type", "")
        run = self.dispatcher.run
        channels = await run(
            content_type, len(body), lambda: parse_channels(body, content_type, self.settings)
        )
        claim_reports(request, len(channels))
        kind, job = ("encode", options, channels.shape[1:]), partial(self._encode_all, options)
        return await self.dispatcher.run_together(kind, len(channels), channels, job)

    def _encode_all(self, options: Options, requests: list[Channels]) -> list[Encoded]:
        codec = self.catalog.by_name(options.model)
        reports = Encoder(codec).encode(
            np.concatenate([np.asarray(channels) for channels in requests])
            if requests[1:]
            else requests[0],
            options.bits,
            options.rank,
            options.effort,
            ports=options.ports,
            subband_size=options.subband_size,
        )
        count_reports(codec, reports)
        shares = split(reports, [len(channels) for channels in requests])
        return [
            Encoded(
                options,
                codec,
                channels,
                share,
            )
            for channels, share in zip(requests, shares, strict=True)
        ]


def _plane_wave(codec: Codec) -> np.ndarray:
    """One path to one receive antenna: (subband, rx, tx)."""
    subband, _, port = np.indices((codec.subbands, 1, codec.panel.ports))
    wave: np.ndarray = np.exp(0.3j * subband + 0.7j * (port // codec.panel.rows))
    return wave


def create_app() -> Gate:
    return UeService().app()
