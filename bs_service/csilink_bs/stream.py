"""The BS's end of a stream: a receiver."""

from typing import Any

import numpy as np
from pydantic_core import to_json

from csilink import Decoder, Reports
from csilink.codecs.base import Codec
from csilink.formats.messages import message_parts
from csilink.formats.per_report import largest
from csilink.streams.receiver import Receiver
from csilink_web.bodies import Reply, precoders_reply, write_parts
from csilink_web.cost import WarmCodec
from csilink_web.metrics import count_reports, count_stale
from csilink_web.service import Service
from csilink_web.session import StreamEnd, StreamMessage


class Receiving(StreamEnd):
    expects = "This is a BS, which reads reports. Channels and NACKs go to a UE."

    def __init__(self, service: Service) -> None:
        self.kinds = {"reports": self._read, "restart": self._restart}
        self._service, self._state_bytes = service, 0
        self._bound: tuple[Receiver, WarmCodec] | None = None

    def held(self) -> tuple[int, Codec | None]:
        return (self._state_bytes, self._bound[1].codec) if self._bound else (0, None)

    async def _restart(self, message: StreamMessage) -> None:
        message.allow("restart")
        if self._bound:
            self._bound[0].restart(message.fields["restart"])

    async def _read(self, message: StreamMessage) -> Reply:
        claim, lost = message.claim, message.fields.pop("lost", None)
        reports = Reports.from_json(text := to_json(message.fields))
        claim.reports(count := len(reports))
        receiver, warm = self._bound or await self._bind(reports)
        slot, codec = receiver.check(reports)
        codec.check_rank(layers := slot.layers)
        bits = min(largest(reports.bits or 0), codec.budget(layers).most)
        each = warm.decoding(bits, layers, streamed=True)
        each = warm.with_reply(claim, count, each, layers, as_json=message.is_text)
        job = self._service.start(claim, count, each, whole=True)
        # A receiver keeps the last step's reports too.
        claim.state(state_bytes := receiver.bytes_for(codec, count, layers) + len(text), codec)

        def read() -> tuple[np.ndarray, dict[str, Any]]:
            csi = receiver.read(reports, lost)
            count_reports(codec, reports)
            count_stale(codec, csi)
            fields = {name: array for name, array in vars(csi).items() if array is not None}
            return fields.pop("precoders"), fields

        precoders, fields = await job.run(read)
        self._bound, self._state_bytes = (receiver, warm), state_bytes
        if message.is_text:
            slices = [await job.run(write_parts, precoders[span]) for span in job.slices]
            return precoders_reply(slices, fields)
        return Reply(message_parts(fields, precoders), is_binary=True)

    async def _bind(self, reports: Reports) -> tuple[Receiver, WarmCodec]:
        codec_id = reports.stream and reports.stream.codec_id
        stated = codec_id, reports.pairing_id, reports.panel, reports.subbands
        warm = await self._service.codecs.get(stated, self._find, reports)
        return Decoder(warm.codec).stream(), warm

    def _find(self, reports: Reports) -> Codec:
        return Decoder(self._service.catalog).stream().check(reports)[1]
