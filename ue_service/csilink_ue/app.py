"""The UE app."""

import asyncio
from http import HTTPStatus
from typing import Any, NamedTuple

import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Response

from csilink import Encoder, Reports
from csilink.adaptation import header
from csilink.adaptation.options import Adaptation
from csilink.channel.channels import Channels
from csilink.channel.observation import fit
from csilink.codecs.base import Codec
from csilink.errors import PairingError
from csilink.formats.document import ReportsDocument
from csilink.formats.per_report import largest, with_layers
from csilink.metrics import layer_sgcs, mean_present
from csilink.plan import Plan
from csilink_ue.options import Options, StreamOptions, declare_options, parse_options, parse_query
from csilink_ue.stream import Sending
from csilink_ue.uplink import Uplink
from csilink_web.bodies import (
    JSON,
    indicators,
    is_npy,
    join_parts,
    json_response,
    parse_channels,
    parts,
    write_parts,
)
from csilink_web.cost import Costs, read_json_s
from csilink_web.gate import Admitted, Call, Gate
from csilink_web.metrics import count_reports, count_sgcs
from csilink_web.schemas import ChannelParts, Indicators, PrecoderParts, request_body
from csilink_web.service import Service
from csilink_web.settings import Settings
from csilink_web.warm import warm_predictor
from csilink_web.work import Job, split

_ENCODE, _FEEDBACK = "/v1/encode", "/v1/feedback"


class Feedback(ReportsDocument, PrecoderParts):
    """`sgcs` is each report's mean over its layers, and null for an empty report."""

    sgcs: list[float | None]
    csi: Indicators | None = None


class Encoded(NamedTuple):
    """Reports, and the eigenvectors that they describe: (report, layer, subband, tx)."""

    reports: Reports
    vectors: np.ndarray


class UeService(Service):
    title = "csilink UE"

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._uplink = Uplink(self.settings)

    def add_routes(self, app: FastAPI) -> None:
        for path, endpoint, reply in (
            (_ENCODE, self.encode, ReportsDocument),
            (_FEEDBACK, self.feedback, Feedback),
        ):
            app.post(
                path,
                response_model=reply,
                dependencies=[Depends(declare_options)],
                openapi_extra=request_body(ChannelParts, binary=True),
            )(endpoint)

    def add_examples(self, paths: dict[str, Any], codec: Codec) -> None:
        wave = {name: part.round(3).tolist() for name, part in parts(_plane_wave(codec)).items()}
        for operation in (paths[_ENCODE]["post"], paths[_FEEDBACK]["post"]):
            operation["requestBody"]["content"][JSON]["example"] = wave
            panel = next(one for one in operation["parameters"] if one["name"] == "panel")
            panel["example"] = str(codec.panel)

    async def check_peer(self) -> None:
        if not self.settings.bs_url:
            return
        try:
            for model in self.required:
                await self._uplink.require(model)
        except (HTTPException, PairingError) as error:
            detail = getattr(error, "detail", str(error))
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail) from None

    async def close(self) -> None:
        await self._uplink.close()

    async def warm_more(self, codec: Codec) -> None:
        await self.codecs.run(warm_predictor, codec)

    async def open_stream(self, query: bytes) -> Sending:
        options = parse_query(query, StreamOptions)
        self.check_effort(options.effort)
        self.panel_for(await asyncio.to_thread(self.catalog.by_name, options.model), options.panel)
        return Sending(self, options, self._bind)

    async def encode(self, call: Admitted) -> Response:
        """Channels to reports. The reply is what the BS's `/v1/decode` takes."""
        plan, costs = await self._plan(call)
        job = self.start(call, len(plan.channels), costs.encode_plan(plan))
        reports = [(await _encode(job, plan, span)).reports for span in job.slices]
        return json_response(_joined(plan, reports).to_dict())

    async def feedback(self, call: Admitted) -> Response:
        """The whole link: the reports, the precoders that the BS made of them, and their SGCS."""
        plan, costs = await self._plan(call)
        count, layers = len(plan.channels), largest(plan.request.rank)
        call.claim.precoders(count * costs.precoder_bytes(layers))
        job = self.start(call, count, costs.encode_plan(plan) + costs.write_json(layers))
        reports, written, scores = [], [], []
        for span in job.slices:
            encoded = await _encode(job, plan, span)
            precoders = await self._uplink.decode(plan.codec, encoded.reports)
            reports.append(encoded.reports)
            scores += await job.run(_score, plan, encoded, precoders)
            written.append(await job.run(write_parts, with_layers(precoders, layers)))
        joined = _joined(plan, reports)
        fields = joined.to_dict()
        if joined.cqi:
            fields["csi"] = await job.run(_indicated, plan.codec, joined)
        return json_response({**fields, **join_parts(written), "sgcs": scores})

    async def _plan(self, call: Call) -> tuple[Plan, Costs]:
        """Check all that can be checked without doing the work."""
        options = parse_options(call.query)
        self.check_effort(options.effort)
        body, as_npy = call.body, is_npy(call.headers.get(b"content-type", b""))
        seconds = 0 if as_npy else read_json_s(body)
        channels = await self.dispatcher.run(seconds, parse_channels, body, as_npy, self.settings)
        channels = channels.told(options.ports, options.subbands, options.subband_size)
        call.claim.reports(len(channels))
        costs = await self._bind(options, channels)
        return Encoder(costs.codec).plan(channels, **options.coding), costs

    async def _bind(self, options: Options, channels: Channels) -> Costs:
        asked = options.model, options.panel, options.subbands, options.subband_size
        return await self.codecs.get((asked, channels.shape[1:]), self._find, options, channels)

    def _find(self, options: Options, channels: Channels) -> Codec:
        model = self.catalog.by_name(options.model)
        geometry = fit(channels, self.panel_for(model, options.panel), model.subbands)
        return model.codec_for(geometry.panel, geometry.subbands)


async def _encode(job: Job, plan: Plan, span: slice) -> Encoded:
    codec, channels, geometry, request, adaptation = plan
    order = geometry.order and tuple(geometry.order)
    kind = id(codec), channels.shape[1:], geometry.edges, order, request, adaptation.kind
    # Options for each report belong to one request, so it shares no call.
    alone = any(isinstance(option, list) for option in request)
    return await job.run_together(object() if alone else kind, _encode_all, (plan, span))


def _encode_all(spans: list[tuple[Plan, slice]]) -> list[Encoded]:
    """The plans differ in nothing but their channels and their noise."""
    chunks = [plan.channels.chunk(span.start, span.stop) for plan, span in spans]
    (plan, span), chunk = spans[0], np.concatenate(chunks) if len(chunks) > 1 else chunks[0]
    start = span.start
    if len(spans) > 1:
        adaptation = Adaptation.join([(one.adaptation, own) for one, own in spans])
        plan, start = plan._replace(adaptation=adaptation), 0
    seen = plan.observe(chunk, start)
    reports = plan.report(seen, start, chunk)
    count_reports(plan.codec, reports)
    sizes = [len(chunk) for chunk in chunks]
    return list(map(Encoded, split(reports, sizes), split(seen.vectors, sizes)))


def _joined(plan: Plan, slices: list[Reports]) -> Reports:
    if len(slices) == 1:
        return slices[0]
    return Reports.join(slices) if slices else plan.encode()


def _indicated(codec: Codec, reports: Reports) -> dict[str, np.ndarray]:
    found = header.split(codec, reports)
    return indicators([(found.ranks(), found.cqi, found.subband_cqi)])


def _score(plan: Plan, encoded: Encoded, precoders: np.ndarray) -> list[float]:
    """Each report's mean SGCS over the layers that it holds."""
    scores = layer_sgcs(encoded.vectors, plan.geometry.ordered(precoders.transpose(0, 3, 1, 2)))
    if not isinstance(encoded.reports.rank, int):
        scores[~precoders.any(axis=(1, 2))] = np.nan
    means: list[float] = mean_present(scores, axis=1).tolist()
    count_sgcs(plan.codec, means)
    return means


def _plane_wave(codec: Codec) -> np.ndarray:
    """One path to one receive antenna: (subband, rx, tx)."""
    subband, _, port = np.indices((codec.subbands, 1, codec.panel.ports))
    wave: np.ndarray = np.exp(0.3j * subband + 0.7j * (port // codec.panel.rows))
    return wave


def create_app() -> Gate:
    return UeService().app()
