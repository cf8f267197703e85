"""The UE's end of a connection to its Unix socket."""

import time
from typing import Any

import numpy as np

from csilink import Channels
from csilink.errors import OptionError
from csilink_ue.batch import Prepared, encode_together
from csilink_ue.cost import plan_cost
from csilink_ue.stream import Sending
from csilink_web import frames
from csilink_web.frame_end import FrameCall, FrameEnd, Opening, Rehearsal, check_budget
from csilink_web.frames import FramedReport, Kind
from csilink_web.metrics import count_reports
from csilink_web.queries import call_query
from csilink_web.service import Service
from csilink_web.work import ONE_REPORT

_REHEARSED_STEPS = 3


class FrameEncoder(FrameEnd):
    expects = "This is a UE, which takes ENCODE, LOST and DROP. Reports go to a BS."

    def __init__(self, service: Service, opening: Opening) -> None:
        self._service, self._shape = service, opening.blank.shape
        self._sending = Sending(service, opening.asked)
        # The estimate in hand, which is a view of the door's buffer.
        self._estimate = np.empty(0, np.complex64)
        self._channels = Channels(self._shape, lambda *_: self._estimate)
        super().__init__(opening, self._sending)
        service.check_effort(self.plan.request.effort)
        encode = self._step if opening.streamed else self._single
        self.kinds = {Kind.ENCODE: encode, Kind.LOST: self._lost, Kind.DROP: self.drop}
        if opening.streamed:
            self._sending.bound = opening.encoder.stream(**opening.asked.options), opening.warm
        # A step takes over a microsecond, so a UE joins later here than on any earlier connection.
        self._opened_us = time.time_ns() // 1000

    def rehearsal(self) -> Rehearsal:
        asked, blank, streamed, warm, encoder = self.opening
        cost = plan_cost(warm, self.plan, streamed, predicts=streamed)
        if not streamed:
            return Rehearsal(self.plan.write, cost)
        sender = encoder.stream(**asked.options)
        return Rehearsal(
            sender.encode, cost, _REHEARSED_STEPS, sender.bytes_for(sender.plan(blank))
        )

    async def _single(self, call: FrameCall) -> bytes:
        if not call.flag:
            raise OptionError("Only a stream can go without an estimate.")
        self._estimate, rest = frames.estimate(self._shape, call.rest)
        self.take_options(rest)
        if self.is_routine(call, self.traits):
            ((bitstrings, _),) = encode_together([(self.plan, self._channels, ONE_REPORT[0])])
        else:
            self._service.check_effort(self.plan.request.effort)
            call.claim.reports(1)
            prepared = self._prepared._replace(plan=self.plan)
            job = self._service.start(call.claim, 1, prepared.cost)
            bitstrings, _ = await prepared.encode(job, self._channels, job.slices[0])
            self.note(call, self.traits, job)
        return FramedReport(bitstrings[0], self.pairing).to_bytes()

    async def _step(self, call: FrameCall) -> bytes:
        channels, rest, missing = self.opening.blank, call.rest, None if call.flag else True
        if call.flag:
            channels, (self._estimate, rest) = self._channels, frames.estimate(self._shape, rest)
        assert self._sending.bound
        sender, warm = self._sending.bound
        options = call_query(frames.options(rest), True).options if rest else {}
        step = sender.plan(channels, [call.ue], missing, options)
        request = step.plan.request
        traits = missing, step.ahead, step.every, request.pairs, request.kind
        if self.is_routine(call, traits):
            count_reports(warm.codec, reports := sender.send(step))
        else:
            check_budget(step.plan)
            call.claim.reports(1)
            reports, job = await self._sending.send(call.claim, sender, warm, step)
            self.note(call, traits, job)
        # A sender states each of these, and for one UE as one number.
        slot: Any = reports.stream
        turn = slot.steps, slot.reports, slot.due, slot.every, slot.layers
        pairing = frames.pairing(reports) if options else self.pairing
        return FramedReport(
            reports.bitstrings[0], pairing, self._opened_us + slot.joined, *turn
        ).to_bytes()

    async def _lost(self, call: FrameCall) -> bytes:
        self.require_stream(Kind.LOST)
        assert self._sending.bound
        self._sending.bound[0].lost(bool(call.flag), call.ago, call.ue)
        return b""

    def _derive(self) -> None:
        super()._derive()
        self._prepared = Prepared.of(self.opening.warm, self.plan)
