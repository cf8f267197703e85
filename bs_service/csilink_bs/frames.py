"""The BS's end of a connection to its Unix socket."""

from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from csilink import Csi, Reports
from csilink.errors import OptionError, PairingError, ReportError, explain
from csilink.formats.slot import Turn
from csilink_bs.stream import Receiving
from csilink_web import frames
from csilink_web.cost import WarmCodec
from csilink_web.frame_end import FrameCall, FrameEnd, Opening
from csilink_web.frames import FramedReport, Kind
from csilink_web.service import Service
from csilink_web.work import Job

Decode = Callable[[Job, WarmCodec, Reports, slice], Awaitable[Csi]]


class FrameDecoder(FrameEnd):
    expects = "This is a BS, which takes DECODE and DROP. Estimates and NACKs go to a UE."

    def __init__(self, service: Service, opening: Opening, decode: Decode) -> None:
        self._service, self._receiving, self._decode = service, Receiving(service), decode
        self._receiving.bound = opening.warm.decoder.stream(), opening.warm
        super().__init__(opening, self._receiving)
        read = self._step if opening.streamed else self._single
        self.kinds = {Kind.DECODE: read, Kind.DROP: self.drop}

    async def _single(self, call: FrameCall) -> bytes:
        report, claim, warm = self._arrived(call), call.claim, self.opening.warm
        if report.joined or report.step or report.lost:
            raise ReportError("This report is a stream's, and this connection is not one.")
        request = self.plan.request
        claim.reports(1)
        each = warm.decoding(request.longest, request.layers)
        job = self._service.start(claim, 1, warm.with_reply(claim, 1, each, request.layers, False))
        csi = await self._decode(job, warm, self.plan.reports([report.bits]), job.slices[0])
        return frames.csi_bytes(csi, 0, bool(report.bits))

    async def _step(self, call: FrameCall) -> bytes:
        report = self._arrived(call)
        try:
            reports = self.stated(report.bits, self._turn(call.ue, report))
        except ValidationError as error:
            raise ReportError(f"The report's turn is wrong: {explain(error)}.") from None
        csi, _ = await self._receiving.step(call.claim, reports, True if report.lost else None)
        return frames.csi_bytes(csi, 0)

    def _arrived(self, call: FrameCall) -> FramedReport:
        if call.flag:
            raise OptionError("DECODE has no flag.")
        report, rest = FramedReport.read(call.rest)
        self.take_options(rest)
        if report.pairing not in (0, self.pairing):
            raise PairingError(
                "This report was written with another model, geometry, calibration or options. "
                "Open both ends alike, and give both the same options of a call."
            )
        return report

    def _turn(self, ue: int, report: FramedReport) -> Turn:
        """One that states no period is that of a UE which has kept these options from its start."""
        _, _, joined, step, reports, due, every, layers, _ = report
        if not every:
            request = self.plan.request
            (every,), layers = request.values("every", self.plan.codec.periods), request.layers
            reports, due = step // every + 1, step % every == 0
        return Turn(ue, joined, step, reports, bool(due), every, layers)
