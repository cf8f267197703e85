"""The BS's end of a connection to its Unix socket."""

import numpy as np
from pydantic import ValidationError

from csilink import Csi, Reports
from csilink.errors import PairingError, ReportError, explain
from csilink.formats.slot import Turn
from csilink.options import Layout, UplinkOptions
from csilink_bs.stream import Receiving
from csilink_bs.tdd import with_fusion
from csilink_web import frames
from csilink_web.frame_end import FrameCall, FrameEnd, Opening, Rehearsal
from csilink_web.frames import FramedReport, Kind
from csilink_web.metrics import count_reports
from csilink_web.queries import call_query
from csilink_web.quotas import Claim
from csilink_web.service import Service


class FrameDecoder(FrameEnd):
    expects = "This is a BS, which takes DECODE and DROP. Estimates and NACKs go to a UE."

    def __init__(self, service: Service, opening: Opening) -> None:
        self._service, self._receiving = service, Receiving(service)
        self._receiver = opening.warm.decoder.stream()
        self._receiving.bound = self._receiver, opening.warm
        super().__init__(opening, self._receiving)
        read = self._step if opening.streamed else self._single
        self.kinds = {Kind.DECODE: read, Kind.DROP: self.drop}

    def rehearsal(self) -> Rehearsal | None:
        """The warm-up has read reports. An uplink is expected if OPEN has one of its options."""
        asked, _, _, warm, encoder = self.opening
        if self._uplink_options.keys() <= Layout.__optional_keys__:
            return None

        def fuse(noise: np.ndarray) -> None:
            reports = encoder.encode(noise, **asked.among(Layout))
            warm.decoder.read(reports, noise, **self._uplink_options)

        request, shape = self.plan.request, self.opening.blank.shape[1:]
        return Rehearsal(fuse, warm.encoding(shape, request.longest, request.layers, tracked=True))

    async def _single(self, call: FrameCall) -> bytes:
        report, uplink = self._arrived(call)
        if report.joined or report.step or report.lost:
            raise ReportError("This report is a stream's, and this connection is not one.")
        if uplink is None and self.is_routine(call, self.traits):
            return self._read_together([report.bits])[0]
        call.claim.reports(1)
        call.claim.precoders(self._precoder_bytes, 0)
        if uplink is not None:
            return await self._fused(call.claim, report.bits, uplink)
        job = self._service.start(call.claim, 1, self._cost)
        reply = await job.run_together(self._kind, self._read_together, report.bits)
        self.note(call, self.traits, job)
        return reply

    def _read_together(self, bitstrings: list[str]) -> list[bytes]:
        csi = self._read(self.plan.reports(bitstrings))
        return [frames.csi_bytes(csi, row, bool(bits)) for row, bits in enumerate(bitstrings)]

    async def _fused(self, claim: Claim, bits: str, uplink: np.ndarray) -> bytes:
        warm, request, reports = self.opening.warm, self.plan.request, self.plan.reports([bits])
        fusion = warm.decoder.fusion(reports, uplink, self._uplink_options)
        cost = with_fusion(self._cost, warm, fusion, request.longest, request.layers)
        csi = await self._service.start(claim, 1, cost).run(lambda: fusion(self._read(reports)))
        return frames.csi_bytes(csi, 0, bool(bits))

    def _read(self, reports: Reports) -> Csi:
        count_reports(self.plan.codec, reports, csi := self.opening.warm.decoder.read(reports))
        return csi

    async def _step(self, call: FrameCall) -> bytes:
        report, uplink = self._arrived(call)
        turn, lost = self._turn(call.ue, report), True if report.lost else None
        try:
            reports = self.step_reports(report.bits, turn)
        except ValidationError as error:
            raise ReportError(f"The report's turn is wrong: {explain(error)}.") from None
        if uplink is not None:
            csi, _ = await self._receiving.step(
                call.claim, reports, lost, False, uplink, self._uplink_options
            )
        elif self.is_routine(call, traits := (self.traits, turn.layers)):
            count_reports(self.plan.codec, reports, csi := self._receiver.read(reports, lost))
        else:
            csi, job = await self._receiving.step(call.claim, reports, lost)
            self.note(call, traits, job)
        return frames.csi_bytes(csi, 0)

    def _prepare(self, query: bytes) -> None:
        super()._prepare(query)
        own = call_query(query, self.opening.streamed)
        self._uplink_options = self.opening.asked.among(UplinkOptions) | own.among(UplinkOptions)

    def _derive(self) -> None:
        super()._derive()
        warm, request = self.opening.warm, self.plan.request
        self._cost = warm.decoding(request.longest, request.layers)
        self._precoder_bytes = warm.precoder_bytes(request.layers)
        self._kind = id(warm), frames.paired_values(self.plan.reports([""]))

    def _arrived(self, call: FrameCall) -> tuple[FramedReport, np.ndarray | None]:
        """The report, and the BS's own estimate if there is one."""
        uplink, rest = None, call.rest
        if call.flag:
            uplink, rest = frames.estimate(self.opening.blank.shape, rest)
        report, rest = FramedReport.read(rest)
        self.take_options(rest)
        if report.pairing not in (0, self.pairing):
            raise PairingError(
                "This report was written with another model, geometry, calibration or options. "
                "Open both ends alike, and give both the same options of a call."
            )
        return report, uplink

    def _turn(self, ue: int, report: FramedReport) -> Turn:
        """One that states no period is that of a UE which has kept these options from its start."""
        _, _, joined, step, reports, due, every, layers, _ = report
        if not every:
            request = self.plan.request
            (every,), layers = request.values("every", self.plan.codec.periods), request.layers
            reports, due = step // every + 1, step % every == 0
        return Turn(ue, joined, step, reports, bool(due), every, layers)
