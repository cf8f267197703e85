"""The steps of a stream."""

from . import link
from .memory import Memory
from .universal import Universal


class Stream:
    def __init__(self, codec):
        self.codec, self.periods = codec, getattr(codec, "periods", 1)
        has_memory = isinstance(codec, Universal) and "stream.npz" in codec.manifest["files"]
        self.met = set()  # each kind of report so far, with its age
        self.memory = Memory(codec, self.met) if has_memory else None
        self.pairing_id = (self.memory or codec).pairing_id
        self.kept = {}  # by UE: the step, rank and CQIs, and each period's precoder

    def periods_of(self, ue, slot, body, rank):
        if self.memory:
            precoder = self.memory.read(ue, slot, body, rank)
            return None if precoder is None else [precoder]
        if self.periods > 1:
            return self.codec.read_periods(body, rank)
        return [self.codec.read(body, rank)]

    def read(self, reports, lost=()):
        slot, subbands = reports["stream"], self.codec.subbands
        for ue, report in enumerate(reports["reports"]):
            if ue in lost:
                self.met.add(("lost", None))
            elif report:
                found, body = link.split(reports, ue, subbands)
                if (periods := self.periods_of(ue, slot, body, found["rank"])) is not None:
                    self.kept[ue] = slot["step"], found, periods
            elif slot["step"] % self.periods == 0:
                self.met.add(("idle", None))
                self.kept.pop(ue, None)

        held = [found["rank"] for _, found, _ in self.kept.values()]
        result = link.blank(reports, subbands, self.codec.panel.ports, held)
        result["rank"][:] = 0
        for ue, (step, found, periods) in self.kept.items():
            link.enter(
                result, reports, ue, found, periods[min(slot["step"] - step, self.periods - 1)]
            )
        return result
