"""The UE service, and its app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import numpy as np

from csilink.channel.channels import Channels
from csilink.codecs.base import Codec
from csilink.errors import PairingError, ServiceError
from csilink.formats import npy
from csilink.formats.document import ReportsDocument
from csilink.formats.per_report import with_layers
from csilink.link.plan import Plan
from csilink.link.request import checked_options
from csilink.metrics import layer_sgcs, mean_present
from csilink_ue.batch import Encoded, Prepared
from csilink_ue.bs_link import BsLink
from csilink_ue.frames import FrameEncoder
from csilink_ue.stream import Sending
from csilink_web.bodies import (
    Reply,
    json_reply,
    parse_channels,
    precoders_reply,
    write_parts,
)
from csilink_web.calls import Call
from csilink_web.cost import WarmCodec
from csilink_web.doors.http import HttpDoor
from csilink_web.frame_end import Opening
from csilink_web.metrics import count_sgcs
from csilink_web.problems import unavailable
from csilink_web.queries import EncodeQuery, StreamQuery, parse_query
from csilink_web.schemas import ChannelParts, Indicators, PrecoderParts
from csilink_web.service import Operation, Service
from csilink_web.settings import ServiceSettings
from csilink_web.warm import warm_predictor

# For so few, checking the options again would be much of the work, and what is kept is small.
_FEW_REPORTS = 16


class FeedbackReply(ReportsDocument, PrecoderParts):
    """`sgcs` is each report's mean over its layers, and null for an empty report."""

    sgcs: list[float | None]
    csi: Indicators | None = None


class UeService(Service):
    title = "csilink UE"
    is_ue = True
    warmings = (warm_predictor,)

    def __init__(self, settings: ServiceSettings | None = None) -> None:
        super().__init__(settings)
        url = self.settings.bs_url
        self._bs = BsLink(url, self.settings) if url else None

    def operations(self) -> dict[str, Operation]:
        return {
            name: Operation(answer, ChannelParts, reply, EncodeQuery, takes_npy=True)
            for name, answer, reply in (
                ("encode", self.encode, ReportsDocument),
                ("feedback", self.feedback, FeedbackReply),
            )
        }

    def example_body(self, codec: Codec) -> dict[str, Any]:
        wave = _plane_wave(codec).round(3)
        return {"real": wave.real.tolist(), "imag": wave.imag.tolist()}

    async def check_ready(self) -> None:
        await super().check_ready()
        if self._bs:
            try:
                for model in self.required:
                    await self._bs.require(model)
            except (ServiceError, PairingError) as error:
                raise unavailable(getattr(error, "detail", str(error))) from None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with super().running():
            yield
        if self._bs:
            await self._bs.close()

    async def open_stream(self, query: bytes) -> Sending:
        asked = parse_query(query, StreamQuery)
        self.check_effort(checked_options(asked.options).get("effort", 0))
        self.panel_for(await asyncio.to_thread(self.catalog.by_name, asked.model), asked.panel)
        return Sending(self, asked)

    def frame_end(self, opening: Opening) -> FrameEncoder:
        return FrameEncoder(self, opening)

    async def encode(self, call: Call) -> Reply:
        """Channels to reports. The reply is what the BS's `/v1/decode` takes."""
        channels, prepared, _ = await self._prepare(call)
        job = self.start(call.claim, channels.shape[0], prepared.cost)
        bitstrings = []
        for span in job.slices:
            bitstrings += (await prepared.encode(job, channels, span)).bitstrings
        return json_reply(prepared.plan.reports(bitstrings).to_dict())

    async def feedback(self, call: Call) -> Reply:
        """The whole link: the reports, the precoders that the BS made of them, and their SGCS."""
        if not self._bs:
            detail = "This UE was given no BS to decode its reports. Start it with --bs-url."
            raise ServiceError(HTTPStatus.NOT_IMPLEMENTED, detail)
        channels, prepared, warm = await self._prepare(call)
        plan, count, layers = prepared.plan, len(channels), prepared.plan.request.layers
        each = warm.with_reply(call.claim, count, prepared.cost, layers, as_json=True)
        call.claim.codec(warm.codec)  # Even a quick job may wait long for the BS.
        job = self.start(call.claim, count, each)
        bitstrings, written, scores = [], [], []
        for span in job.slices:
            encoded = await prepared.encode(job, channels, span)
            part = plan.part(span.start, span.stop)
            precoders = await self._bs.decode(warm.decoder, part.reports(encoded.bitstrings))
            bitstrings += encoded.bitstrings
            scores += await job.run(_score, part, encoded, precoders)
            written.append(await job.run(write_parts, with_layers(precoders, layers)))
        joined = plan.reports(bitstrings)
        fields = joined.to_dict()
        if any(joined.header):
            found = await job.run(warm.decoder.reader(joined).fields, joined.bitstrings)
            fields["csi"] = found.indicators()
        return precoders_reply(written, fields | {"sgcs": scores})

    async def _prepare(self, call: Call) -> tuple[Channels, Prepared, WarmCodec]:
        """Check all that can be checked without doing the work."""
        asked = parse_query(call.query, EncodeQuery)
        self.check_effort(asked.options.get("effort", 0))
        if call.is_npy:
            channels = Channels.of(npy.loads(call.body))
        else:
            channels = await self.read_json(call.claim, call.body, parse_channels)
        call.claim.reports(count := channels.shape[0])
        warm = await self.bind(asked, channels)
        if not (prepared := warm.known.get(key := (call.query, channels.shape))):
            prepared = Prepared.of(warm, warm.encoder.plan(channels, **asked.options))
            if count <= _FEW_REPORTS:
                warm.keep(key, prepared)
        return channels, prepared, warm


def _score(plan: Plan, encoded: Encoded, precoders: np.ndarray) -> list[float]:
    """Each report's mean SGCS over the layers that it holds."""
    vectors = encoded.vectors[:, : plan.request.layers]
    scores = layer_sgcs(vectors, plan.geometry.ordered(precoders.transpose(0, 3, 1, 2)))
    if plan.request.header.auto or not isinstance(plan.request.stated[1], int):
        scores[~precoders.any(axis=(1, 2))] = np.nan
    means: list[float] = mean_present(scores, axis=1).tolist()
    count_sgcs(plan.codec, means)
    return means


def _plane_wave(codec: Codec) -> np.ndarray:
    """One path to one receive antenna: (subband, rx, tx)."""
    subband, _, port = np.indices((codec.subbands, 1, codec.panel.ports))
    wave: np.ndarray = np.exp(0.3j * subband + 0.7j * (port // codec.panel.rows))
    return wave


def create_app() -> HttpDoor:
    return HttpDoor(UeService())
