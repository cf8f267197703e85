"""The steps of a stream."""

import hashlib
from types import SimpleNamespace

from . import link, pairing
from .auto import Auto
from .memory import Memory
from .universal import Universal


def turns(reports, periods):
    """Each UE's part in a step, with the fields that the step leaves out."""
    slot, step = reports["stream"], reports["stream"]["step"]
    usual = {"joined": 0, "steps": step, "reports": step // periods + 1, "every": periods}
    usual |= {"due": step % periods == 0, "refresh": None, "check": False}
    usual |= {"memory": reports["format"] == 2 and reports["pairing_id"] != slot["codec_id"]}
    fields = usual | {"ues": list(range(len(reports["reports"])))} | slot
    return [
        {name: link.option(fields, name, row) for name in fields}
        for row in range(len(reports["reports"]))
    ]


class Stream:
    def __init__(self, codec, former=False):
        self.codec, self.periods = codec, getattr(codec, "periods", 1)
        model = codec.model if isinstance(codec, Auto) else codec
        has_memory = isinstance(model, Universal) and "stream.npz" in model.manifest["files"]
        self.met = set()  # each kind of report so far, with its age
        self.memory = Memory(model, self.met, former) if has_memory else None
        self.pairing_id = (self.memory or codec).pairing_id
        if self.memory and model is not codec:
            self.pairing_id = pairing.of_auto(self.pairing_id)
        self.ues = {}

    def periods_of(self, ue, turn, body, rank):
        """Each period's precoder, or None if the report cannot be read."""
        if not turn["memory"]:
            several = self.periods > 1
            return self.codec.read_periods(body, rank) if several else [self.codec.read(body, rank)]
        check, body = (int(body[0]), body[1:]) if turn["check"] else (None, body)
        if isinstance(self.codec, Auto) and body[0] == "1":
            precoder, state, age = self.codec.read(body, rank), None, 0
        else:
            own = body[1:] if isinstance(self.codec, Auto) else body
            precoder, state, age = self.memory.read(ue.state, turn, own, rank)
        if precoder is None:
            return None
        digest = hashlib.sha256((ue.digest if age else b"") + f"{rank}{body}".encode()).digest()
        if check not in (None, digest[0] % 2):
            self.met.add(("mismatch", age))
            ue.state = None if age else ue.state
            return None
        if state:
            ue.state, ue.digest = state, digest
        return [precoder]

    def read(self, reports, lost=(), calibrations=()):
        subbands, named = self.codec.subbands, []
        for row, turn in enumerate(turns(reports, self.periods)):
            if turn["ues"] not in self.ues or self.ues[turn["ues"]].joined < turn["joined"]:
                new = SimpleNamespace(joined=turn["joined"], kept=None, state=None, digest=b"")
                self.ues[turn["ues"]] = new
            named.append((ue := self.ues[turn["ues"]], turn))
            if row in lost:
                self.met.add(("lost", None))
            elif reports["reports"][row]:
                found, body = link.split(reports, row, subbands)
                if (periods := self.periods_of(ue, turn, body, found["rank"])) is not None:
                    ue.kept = turn, found, periods
            elif turn["due"]:
                self.met.add(("idle", None))
                ue.kept = None

        held = [ue.kept[1]["rank"] for ue, _ in named if ue.kept]
        result = link.blank(reports, subbands, self.codec.panel.ports, held)
        result["rank"][:] = 0
        for row, (ue, turn) in enumerate(named):
            if ue.kept:
                sent, found, periods = ue.kept
                since = turn["steps"] - sent["steps"]
                period = min(
                    since * self.periods // max(sent["every"], self.periods), self.periods - 1
                )
                if turn["reports"] != sent["reports"]:
                    found = {name: one for name, one in found.items() if name != "quality"}
                link.enter(result, reports, row, found, periods[period], calibrations)
        return result
