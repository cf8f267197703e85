"""The UE's end of a connection to its Unix socket."""

import time

import numpy as np

from csilink import Channels
from csilink.errors import OptionError
from csilink_ue.batch import encode_slice
from csilink_ue.cost import plan_cost
from csilink_ue.stream import Sending
from csilink_web import frames
from csilink_web.frame_end import FrameCall, FrameEnd, Opening, check_budget, estimate_bytes
from csilink_web.frames import FramedReport, Kind
from csilink_web.queries import call_options
from csilink_web.quotas import Claim
from csilink_web.service import Service
from csilink_web.work import QUICK_S

_REHEARSED_STEPS, _MOST_REHEARSED = 3, 256


class FrameEncoder(FrameEnd):
    expects = "This is a UE, which takes ENCODE, LOST and DROP. Reports go to a BS."

    def __init__(self, service: Service, opening: Opening) -> None:
        self._service, self._shape = service, opening.blank.shape
        self._sending = Sending(service, opening.asked)
        super().__init__(opening, self._sending)
        service.check_effort(self.plan.request.effort)
        encode = self._step if opening.streamed else self._single
        self.kinds = {Kind.ENCODE: encode, Kind.LOST: self._lost, Kind.DROP: self.drop}
        if opening.streamed:
            self._sending.bound = opening.encoder.stream(**opening.asked.options), opening.warm
        # A step takes over a microsecond, so a UE joins later here than on any earlier connection.
        self._opened_us = time.time_ns() // 1000

    async def rehearse(self, claim: Claim) -> None:
        """Encode noise beside the event loop, since these options may need kernels of their own."""
        asked, blank, streamed, warm, encoder = self.opening
        if (key := (repr(asked), blank.shape, streamed)) in warm.rehearsed:
            return
        sender = encoder.stream(**asked.options) if streamed else None
        claim.memory(
            estimate_bytes(blank) + (sender.bytes_for(sender.plan(blank)) if sender else 0)
        )
        each = plan_cost(warm, self.plan, streamed, predicts=streamed)
        steps = _REHEARSED_STEPS if sender else 1
        job = self._service.start(claim, steps, each._replace(seconds=each.seconds + 2 * QUICK_S))
        for step in range(steps):
            noise = await job.run(_noise, blank.shape, step)
            await job.run(sender.encode if sender else self.plan.write, noise)
        if len(warm.rehearsed) >= _MOST_REHEARSED:
            warm.rehearsed.pop()
        warm.rehearsed.add(key)

    async def _single(self, call: FrameCall) -> bytes:
        if not call.flag:
            raise OptionError("Only a stream can go without an estimate.")
        estimate, rest = frames.estimate(self._shape, call.rest)
        self.take_options(rest)
        plan = self.plan._replace(channels=Channels.of(estimate))
        self._service.check_effort(plan.request.effort)
        call.claim.reports(1)
        job = self._service.start(call.claim, 1, plan_cost(self.opening.warm, plan))
        (bits,), _ = await encode_slice(job, plan, job.slices[0])
        return FramedReport(bits, self.pairing).to_bytes()

    async def _step(self, call: FrameCall) -> bytes:
        estimate: np.ndarray | Channels = self.opening.blank
        rest, missing = call.rest, None if call.flag else True
        if call.flag:
            estimate, rest = frames.estimate(self._shape, rest)
        assert self._sending.bound
        sender, warm = self._sending.bound
        call.claim.reports(1)
        step = sender.plan(estimate, call.ue, missing, call_options(frames.options(rest), True))
        check_budget(step.plan)
        reports = await self._sending.send(call.claim, sender, warm, step)
        assert reports.stream
        ((_, joined, *turn),) = reports.stream.turns(warm.codec.periods)
        pairing = frames.pairing(reports)
        return FramedReport(reports[0], pairing, self._opened_us + joined, *turn).to_bytes()

    async def _lost(self, call: FrameCall) -> bytes:
        self.require_stream(Kind.LOST)
        assert self._sending.bound
        self._sending.bound[0].lost(bool(call.flag), call.ago, call.ue)
        return b""


def _noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    parts = np.random.default_rng(seed).standard_normal((*shape, 2), np.float32)
    return parts.view(np.complex64)[..., 0]
