"""The UE's end of a stream: a sender."""

from collections.abc import Awaitable, Callable
from typing import Any

from csilink import Encoder
from csilink.channel.channels import Channels
from csilink.codecs.base import Codec
from csilink.errors import OptionError, quote
from csilink.formats import npy
from csilink.streams.sender import Sender, StepOptions, check_periods, needs_predictor
from csilink.streams.writer import check_refresh
from csilink_ue.cost import plan_cost
from csilink_ue.options import EncodeQuery, StreamQuery
from csilink_web.bodies import Reply, complex_array, json_reply
from csilink_web.cost import WarmCodec
from csilink_web.metrics import count_reports
from csilink_web.service import Service
from csilink_web.session import StreamEnd, StreamMessage

_FOR_THE_WHOLE_STREAM = {"model", "panel", "ports", "subbands", "subband_size", "refresh"}
_FOR_A_STEP = StepOptions.__optional_keys__ - _FOR_THE_WHOLE_STREAM


class Sending(StreamEnd):
    expects = "This is a UE, which takes channels and NACKs. Reports go to a BS."

    def __init__(
        self,
        service: Service,
        options: StreamQuery,
        bind: Callable[[EncodeQuery, Channels], Awaitable[WarmCodec]],
    ) -> None:
        check_periods(options.ahead, "ahead")
        check_refresh(options.refresh)
        self.kinds = {"channels": self._encode, "restart": self._restart, "lost": self._lost}
        self._service, self._options, self._bind = service, options, bind
        self._bound: tuple[Sender, WarmCodec] | None = None
        self._state_bytes = 0

    def held(self) -> tuple[int, Codec | None]:
        return (self._state_bytes, self._bound[1].codec) if self._bound else (0, None)

    async def _restart(self, message: StreamMessage) -> None:
        message.allow("restart")
        if self._bound:
            self._bound[0].restart(message.fields["restart"])

    async def _lost(self, message: StreamMessage) -> None:
        message.allow("lost", "ago")
        if not self._bound:
            raise OptionError("No report can be lost yet: none was encoded.")
        self._bound[0].lost(message.fields["lost"], message.fields.get("ago", 0))

    async def _encode(self, message: StreamMessage) -> Reply:
        message.allow("options", *([] if message.array else ["real", "imag"]))
        options, service, claim = self._options, self._service, message.claim
        array = npy.loads(message.array) if message.array else complex_array(message.fields)
        channels = Channels.of(array).told(options.ports, options.subbands, options.subband_size)
        claim.reports(len(channels))
        sender, warm = self._bound or await self._start(channels)
        plan, ahead = sender.plan(channels, **_overrides(message.fields.get("options", {})))
        service.check_effort(plan.request.effort)
        each = plan_cost(warm, plan, streamed=True, predicts=needs_predictor(plan, ahead))
        job = service.start(claim, len(channels), each, whole=True)
        claim.state(
            state_bytes := max(self._state_bytes, sender.bytes_for(plan, ahead)), warm.codec
        )
        reports = await job.run(sender.send, plan, ahead)
        self._bound, self._state_bytes = (sender, warm), state_bytes
        count_reports(plan.codec, reports)
        return json_reply(reports.to_dict())

    async def _start(self, channels: Channels) -> tuple[Sender, WarmCodec]:
        warm, options = await self._bind(self._options, channels), self._options
        encoder = Encoder(warm.codec)
        return encoder.stream(refresh=options.refresh, ahead=options.ahead, **options.coding), warm


def _overrides(options: Any) -> dict[str, Any]:
    if not isinstance(options, dict):
        raise OptionError(f'"options" is an object like {{"bits": 64}}, not {quote(options)}.')
    for name in options:
        if name in _FOR_THE_WHOLE_STREAM:
            raise OptionError(f"{quote(name)} holds for a whole stream, and goes in its query.")
        if name not in _FOR_A_STEP:
            known = ", ".join(sorted(_FOR_A_STEP))
            raise OptionError(f"{quote(name)} is no option of a step. Those are {known}.")
    return options
