"""The UE's end of a stream: a sender."""

from typing import Any

from csilink import Channels, Reports, Sender
from csilink.errors import OptionError, quote
from csilink.formats import npy
from csilink.formats.per_report import ue_mask
from csilink.link.sender import Step
from csilink.options import StreamOptions
from csilink_ue.cost import plan_cost
from csilink_web.bodies import Reply, complex_array, json_reply
from csilink_web.calls import StreamEnd, StreamMessage
from csilink_web.cost import WarmCodec
from csilink_web.metrics import count_reports
from csilink_web.queries import FOR_A_STEP, Query
from csilink_web.quotas import Claim
from csilink_web.service import Service
from csilink_web.work import Job

_FOR_THE_WHOLE_STREAM = {*Query.model_fields, *StreamOptions.__optional_keys__} - FOR_A_STEP


class Sending(StreamEnd):
    expects = "This is a UE, which takes channels and NACKs. Reports go to a BS."
    bound: tuple[Sender, WarmCodec] | None

    def __init__(self, service: Service, asked: Query) -> None:
        own = {"channels": self._encode, "lost": self._lost}
        self.kinds = {**own, "drop": self.drop, "restart": self.restart}
        self._service, self._asked = service, asked

    async def _lost(self, message: StreamMessage) -> None:
        mask, fields = message.listed("lost", "ago", "ues"), message.fields
        if self.bound:
            self.bound[0].lost(mask, fields.get("ago", 0), fields.get("ues"))
        elif "ues" not in fields and any(ue_mask(mask, None, "lost")):
            raise OptionError("No report can be lost yet: none was encoded.")

    async def _encode(self, message: StreamMessage) -> Reply:
        message.allow("options", "ues", "missing", *([] if message.array else ["real", "imag"]))
        claim, fields = message.claim, message.fields
        channels = Channels.of(npy.loads(message.array) if message.array else complex_array(fields))
        claim.reports(len(channels))
        sender, warm = self.bound or await self._start(channels)
        options = _overrides(fields.get("options", {}))
        step = sender.plan(channels, fields.get("ues"), fields.get("missing"), options)
        reports, _ = await self.send(claim, sender, warm, step)
        return json_reply(reports.to_dict())

    async def send(
        self, claim: Claim, sender: Sender, warm: WarmCodec, step: Step
    ) -> tuple[Reports, Job]:
        self._service.check_effort(step.plan.request.effort)
        predicts = any(step.predicts()) or any(step.missing)
        each = plan_cost(warm, step.plan, streamed=True, predicts=predicts)
        job = self._service.start(claim, len(step.ues), each, whole=True)
        claim.state(sender.bytes_for(step), warm.codec)
        reports = await job.run(sender.send, step)
        self.bound = sender, warm
        count_reports(warm.codec, reports)
        return reports, job

    async def _start(self, channels: Channels) -> tuple[Sender, WarmCodec]:
        warm = await self._service.bind(self._asked, channels)
        return warm.encoder.stream(**self._asked.options), warm


def _overrides(options: Any) -> dict[str, Any]:
    if not isinstance(options, dict):
        raise OptionError(f'"options" is an object like {{"bits": 64}}, not {quote(options)}.')
    for name in options:
        if name in _FOR_THE_WHOLE_STREAM:
            raise OptionError(f"{quote(name)} holds for a whole stream, and goes in its query.")
        if name not in FOR_A_STEP:
            known = ", ".join(sorted(FOR_A_STEP))
            raise OptionError(f"{quote(name)} is no option of a step. Those are {known}.")
    return options
