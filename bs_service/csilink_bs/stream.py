"""The BS's end of a stream: a receiver."""

from collections.abc import Mapping
from typing import Any

from csilink import Csi, Decoder, Receiver, Reports
from csilink.codecs.base import Codec
from csilink.errors import OptionError
from csilink.formats.messages import message_parts
from csilink.link.uplink import UplinkLike
from csilink_bs.tdd import Sounded, with_fusion
from csilink_web.bodies import Reply, precoders_reply, write_parts
from csilink_web.calls import StreamEnd, StreamMessage
from csilink_web.cost import WarmCodec
from csilink_web.metrics import count_reports
from csilink_web.quotas import Claim
from csilink_web.service import Service
from csilink_web.work import Job


class Receiving(StreamEnd):
    expects = "This is a BS, which reads reports. Channels and NACKs go to a UE."
    bound: tuple[Receiver, WarmCodec] | None

    def __init__(self, service: Service) -> None:
        # A message with an array counts as channels, though here they come beside reports.
        own = dict.fromkeys(("reports", "channels"), self._read)
        self.kinds = {**own, "drop": self.drop, "restart": self.restart}
        self._service = service

    async def _read(self, message: StreamMessage) -> Reply:
        if "reports" not in message.fields:
            raise OptionError(self.expects)
        claim, lost = message.claim, message.fields.pop("lost", None)
        reports, uplink, options = Sounded.of(message.fields, message.array)
        csi, job = await self.step(claim, reports, lost, message.is_text, uplink, options)
        precoders, fields = csi.precoders, csi.indicators()
        if message.is_text:
            slices = [await job.run(write_parts, precoders[span]) for span in job.slices]
            return precoders_reply(slices, fields)
        return Reply(message_parts(fields, precoders), is_binary=True)

    async def step(
        self,
        claim: Claim,
        reports: Reports,
        lost: Any,
        as_json: bool = False,
        uplink: UplinkLike = None,
        options: Mapping[str, Any] = {},
    ) -> tuple[Csi, Job]:
        claim.reports(count := len(reports))
        receiver, warm = self.bound or await self._bind(reports)
        arrival = receiver.check(reports)
        layers = max(turn.layers for turn in arrival.turns)
        longest, fusion = arrival.reader.request.longest, receiver.fusion(arrival, uplink, options)
        each = warm.decoding(longest, layers, streamed=True)
        each = with_fusion(each, warm, fusion, longest, layers)
        each = warm.with_reply(claim, count, each, layers, as_json)
        job = self._service.start(claim, count, each, whole=True)
        claim.state(receiver.bytes_for(arrival), warm.codec)

        def read() -> Csi:
            count_reports(warm.codec, reports, csi := receiver.receive(arrival, lost))
            return fusion(csi)

        csi = await job.run(read)
        self.bound = receiver, warm
        return csi, job

    async def _bind(self, reports: Reports) -> tuple[Receiver, WarmCodec]:
        codec_id = reports.stream and reports.stream.codec_id
        stated = codec_id, reports.pairing_id, reports.panel, reports.subbands
        warm = await self._service.codecs.get(stated, self._find, reports)
        return warm.decoder.stream(), warm

    def _find(self, reports: Reports) -> Codec:
        decoder = Decoder(self._service.catalog, None, self._service.calibrations)
        return decoder.stream().check(reports).codec
