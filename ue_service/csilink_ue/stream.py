"""The UE's end of `/v1/stream`: a sender."""

from collections.abc import Awaitable, Callable
from typing import Any

from csilink import Encoder
from csilink.channel.channels import Channels
from csilink.errors import ChannelError, OptionError, quote
from csilink.formats import npy
from csilink.formats.messages import Message, write_message
from csilink.streams.sender import Sender, StepOptions, check_periods, needs_predictor
from csilink.streams.writer import check_refresh
from csilink_ue.options import Options, StreamOptions
from csilink_web.bodies import complex_array
from csilink_web.cost import Costs
from csilink_web.metrics import count_reports
from csilink_web.service import Service
from csilink_web.streams import Step

_FOR_THE_WHOLE_STREAM = {"model", "panel", "ports", "subbands", "subband_size", "refresh"}
_FOR_A_STEP = StepOptions.__optional_keys__ - _FOR_THE_WHOLE_STREAM


class Sending:
    """A message is a step's channels, perhaps with `options`; or it is `lost` or `restart`."""

    def __init__(
        self,
        service: Service,
        options: StreamOptions,
        bind: Callable[[Options, Channels], Awaitable[Costs]],
    ) -> None:
        check_periods(options.ahead, "ahead")
        check_refresh(options.refresh)
        self._service, self._options, self._bind = service, options, bind
        self._bound: tuple[Sender, Costs] | None = None

    async def answer(self, step: Step) -> Message:
        fields = step.fields
        if step.array or "real" in fields:
            return await self._encode(step)
        if "restart" in fields:
            step.allow("restart")
            if self._bound:
                self._bound[0].restart(fields["restart"])
        elif "lost" in fields and "reports" not in fields:
            step.allow("lost", "ago")
            if not self._bound:
                raise OptionError("No report can be lost yet: none was encoded.")
            self._bound[0].lost(fields["lost"], fields.get("ago", 0))
        else:
            raise ChannelError("This is a UE, which takes channels and NACKs. Reports go to a BS.")
        return "{}"

    async def _encode(self, step: Step) -> Message:
        step.allow("options", *([] if step.array else ["real", "imag"]))
        options, service = self._options, self._service
        array = npy.loads(step.array) if step.array else complex_array(step.fields)
        channels = Channels.of(array).told(options.ports, options.subbands, options.subband_size)
        step.claim.reports(len(channels))
        sender, costs = self._bound or await self._start(channels)
        plan, ahead = sender.plan(channels, **_overrides(step.fields.get("options", {})))
        service.check_effort(plan.request.effort)
        each_s = costs.encode_step(plan, needs_predictor(plan, ahead))
        job = service.start(step, len(channels), each_s)
        step.hold(sender.bytes_for(plan, ahead))
        reports = await job.run(sender.send, plan, ahead)
        self._bound = sender, costs
        count_reports(plan.codec, reports)
        return write_message(reports.to_dict())

    async def _start(self, channels: Channels) -> tuple[Sender, Costs]:
        costs, options = await self._bind(self._options, channels), self._options
        encoder = Encoder(costs.codec)
        return encoder.stream(refresh=options.refresh, ahead=options.ahead, **options.coding), costs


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
