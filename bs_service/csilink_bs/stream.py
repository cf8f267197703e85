"""The BS's end of `/v1/stream`: a receiver."""

from pydantic_core import to_json

from csilink import Decoder, Reports
from csilink.codecs.base import Codec
from csilink.errors import ReportError
from csilink.formats.messages import Message, write_message
from csilink.formats.per_report import largest
from csilink.streams.receiver import Receiver
from csilink_web.bodies import parts
from csilink_web.cost import Costs
from csilink_web.metrics import count_reports, count_stale
from csilink_web.service import Service
from csilink_web.streams import Step


class Receiving:
    """A message is a step's reports, perhaps with `lost`; or it is `restart`."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._bound: tuple[Receiver, Costs] | None = None

    async def answer(self, step: Step) -> Message:
        if step.array or not step.fields.keys() & {"restart", "reports"}:
            raise ReportError("This is a BS, which reads reports. Channels and NACKs go to a UE.")
        if "restart" in step.fields:
            step.allow("restart")
            if self._bound:
                self._bound[0].restart(step.fields["restart"])
            return "{}"
        lost = step.fields.pop("lost", None)
        reports = Reports.from_json(to_json(step.fields))
        step.claim.reports(count := len(reports))
        receiver, costs = self._bound or await self._bind(reports)
        slot, codec = receiver.check(reports)
        codec.check_rank(slot.layers)
        step.claim.precoders(count * costs.precoder_bytes(slot.layers))
        bits = min(largest(reports.bits or 0), codec.budget(slot.layers).most)
        each_s = costs.decode_step(max(bits, 0), slot.layers)
        if step.is_text:
            each_s += costs.write_json(slot.layers)
        job = self._service.start(step, count, each_s)
        step.hold(receiver.bytes_for(codec, count, slot.layers))

        def read() -> Message:
            csi = receiver.read(reports, lost)
            count_reports(codec, reports)
            count_stale(codec, csi)
            fields = {name: array for name, array in vars(csi).items() if array is not None}
            precoders = fields.pop("precoders")
            if step.is_text:
                return write_message(fields | parts(precoders))
            return write_message(fields, precoders)

        reply = await job.run(read)
        self._bound = receiver, costs
        return reply

    async def _bind(self, reports: Reports) -> tuple[Receiver, Costs]:
        codec_id = reports.stream and reports.stream.codec_id
        stated = codec_id, reports.pairing_id, reports.panel, reports.subbands
        costs = await self._service.codecs.get(stated, self._find, reports)
        return Decoder(costs.codec).stream(), costs

    def _find(self, reports: Reports) -> Codec:
        return Decoder(self._service.catalog).stream().check(reports)[1]
