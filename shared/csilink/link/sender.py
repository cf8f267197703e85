"""The UEs' end of a stream."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, Observation
from csilink.codecs.base import Memory
from csilink.cores import stop_if_abandoned
from csilink.errors import ChannelError, OptionError, is_whole, quote
from csilink.formats.per_report import marked, ue_ids, ue_mask
from csilink.formats.reports import Reports
from csilink.formats.slot import Slot, Turn
from csilink.groups import groups, take
from csilink.link.calls import Calls
from csilink.link.ledger import MAX_AGE, Ledger
from csilink.link.past import Outcome, Recall
from csilink.link.plan import Plan, Planner
from csilink.link.rank import KeptRank
from csilink.link.request import checked_options, require_known
from csilink.link.track import Track, foresee
from csilink.link.write import write
from csilink.options import StepOptions, StreamOptions, Wholes

# What Python takes beside the arrays, for a UE or a tracker and for each state.
_OBJECT_BYTES, _STATE_BYTES = 2000, 500
# A UE that has never been in a mask of NACKs may have no way back, and starts afresh so often.
_BLIND_REFRESH = 200
# The observations of some of a step's rows, so many periods after their estimates.
Foresee = Callable[[list[int], Sequence[float]], list[Observation]]


class Step(NamedTuple):
    """A call of `Sender.encode` that has been checked. Each list has a value for each UE."""

    plan: Plan
    ues: list[int]
    missing: list[bool]
    ahead: list[float]
    every: list[int]

    @classmethod
    def of(cls, plan: Plan, ues: list[int], missing: list[bool]) -> Self:
        values = plan.request.values
        return cls(plan, ues, missing, values("ahead", 0.0), values("every", plan.codec.periods))

    def predicts(self) -> list[bool]:
        """Whether each UE looks beyond its estimate."""
        timing, periods = zip(self.ahead, self.every, strict=True), self.plan.codec.periods
        return [bool(ahead) or max(every, periods) > 1 for ahead, every in timing]


@dataclass(slots=True)
class _Ue:
    """All that a sender holds of one UE. The rest of its clock is as in `Turn`."""

    joined: int
    track: Track
    ledger: Ledger = field(default_factory=Ledger)
    rank: KeptRank = field(default_factory=KeptRank)
    steps: int = 0
    next_due: int = 0
    every: int = 1
    layers: int = 1
    hears_nacks: bool = False
    nbytes: int = 0


class Sender:
    """Encodes UEs, each on its own clock and state. A call that is refused changes nothing."""

    def __init__(self, planner: Planner, options: Mapping[str, Any], memory: bool = True) -> None:
        """Without `memory`, every report stands alone, whatever the codec could do."""
        require_known(options, StreamOptions, "a stream")
        self._refresh: int | None = checked_options(options).get("refresh")
        self._options = {name: value for name, value in options.items() if name != "refresh"}
        self._planner, self._memory = planner, memory
        own_id = secrets.token_hex(8)
        self._slot = Slot(id=own_id, step=0, codec_id="", refresh=self._refresh, layers=1)
        self._ues: dict[int, _Ue] = {}
        self._calls, self._nbytes = Calls(), 0
        self._geometry: Geometry | None = None

    @property
    def steps(self) -> int:
        """How many have been encoded, which is the next one's number."""
        return self._calls.count

    @property
    def nbytes(self) -> int:
        """About what it holds."""
        return self._nbytes + self._calls.nbytes

    def encode(
        self,
        channels: ArrayLike | Channels,
        *,
        ues: Wholes | None = None,
        missing: ArrayLike | None = None,
        **options: Unpack[StepOptions],
    ) -> Reports:
        """One period of some UEs. Options hold for this step alone.

        channels: complex (ue, frequency, rx, tx). All zero is idle.
        ues: their IDs, by default from 0 up. A new one joins, and any other UE is not touched.
        missing: True where the period passed without an estimate. That row is not read.
        """
        return self.send(self.plan(channels, ues, missing, options))

    def lost(self, mask: ArrayLike, ago: int = 0, ues: Wholes | None = None) -> None:
        """The BS's NACKs, for the rows of the call `ago` calls before the last.

        With `ues`, the mask is for those, and `ago` counts each one's own steps. They go on from
        what the BS has; or afresh, if that is over 8 reports back.
        """
        if not is_whole(ago) or ago < 0:
            raise OptionError(f"ago is a number of steps from 0 up, not {quote(ago)}.")
        if ues is not None:
            named = [self._ues.get(ue_id) for ue_id in ue_ids(ues)]
            steps = [ue.steps - 1 - ago if ue else -1 for ue in named]
        elif call := self._calls.back(ago):
            named, steps = [self._ues.get(ue_id) for ue_id in call[0]], call[1]
            named = [ue if ue and ue.joined < self.steps - ago else None for ue in named]
        elif not any(ue_mask(mask, None, "lost")):
            return
        elif ago >= self.steps:
            raise OptionError(f"No report is {quote(ago)} steps old: {self.steps} were encoded.")
        else:
            raise OptionError(f"The UEs of the call {ago} back are no longer known. Give `ues`.")
        for ue, step, lost in zip(named, steps, ue_mask(mask, len(named), "lost"), strict=True):
            if ue and step >= 0:
                ue.hears_nacks = True
                if lost:
                    ue.ledger.lost(step)

    def drop(self, ues: Wholes) -> None:
        """Forget these UEs. A later one with such an ID is new, and gets none of their NACKs."""
        for ue_id in ue_ids(ues):
            if ue := self._ues.pop(ue_id, None):
                self._nbytes -= ue.nbytes

    def restart(self, mask: ArrayLike = True) -> None:
        """Drop these rows of the last call; or all UEs, as when the BS has lost its state."""
        if named := self._calls.back(0):
            self.drop(marked(mask, named[0], self._ues, "restart"))

    def plan(
        self,
        channels: ArrayLike | Channels,
        ues: Wholes | None = None,
        missing: ArrayLike | None = None,
        options: Mapping[str, Any] = {},
    ) -> Step:
        """All of `encode` but the work."""
        require_known(options, StepOptions, "a step")
        told = {**self._options, **options}
        if "max_rank" not in options and not isinstance(options.get("rank", "auto"), str):
            told.pop("max_rank", None)
        batch = Channels.of(channels)
        if not (count := len(batch)):
            raise ChannelError("A step needs at least one UE.")
        gone = ue_mask(missing, count, "missing")
        ids = list(range(count)) if ues is None else ue_ids(ues, count)
        for ue_id in ids:
            if (ue := self._ues.get(ue_id)) and ue.track.last.shape != batch.shape[1:]:
                raise ChannelError(
                    f"The channels of UE {ue_id} have the shape {ue.track.last.shape}, and not "
                    f"{batch.shape[1:]}. Drop it, if its ID has gone to another UE."
                )
        plan = self._planner.plan(batch.without(gone), told)
        if self._geometry not in (None, plan.geometry):
            raise OptionError("A stream keeps the port order and the subbands of its first step.")
        return Step.of(plan, ids, gone)

    def bytes_for(self, step: Step) -> int:
        """About what it holds after that step."""
        before = sum(ue.nbytes for ue in map(self._ues.get, step.ues) if ue)
        return self.nbytes - before + sum(self._sizes(step))

    def send(self, step: Step) -> Reports:
        """Track the estimates, and write the reports that are due."""
        plan, missing, request = step.plan, step.missing, step.plan.request
        estimates = plan.geometry.levelled(plan.channels.chunk(0, len(missing)))
        sizes, ues = self._sizes(step), self._named(step)
        snr_db = request.values("denoise_snr_db", None)
        for row, (ue, predicts) in enumerate(zip(ues, step.predicts(), strict=True)):
            stop_if_abandoned()
            ue.track.update(None if missing[row] else estimates[row], snr_db[row], predicts)
            self._nbytes, ue.nbytes = self._nbytes + sizes[row] - ue.nbytes, sizes[row]
        if any(missing):
            estimates = np.array([ue.track.last for ue in ues])
            unknown = np.array(missing) & ~estimates.any(axis=(1, 2, 3))
            step = step._replace(missing=unknown.tolist())
        request = request.for_estimates([ue.track.snr_db for ue in ues])

        def own(rows: list[int], aheads: Sequence[float]) -> list[Observation]:
            tracks = [ues[row].track for row in rows]
            return foresee(tracks, aheads, plan.geometry, request[rows].layers)

        return self.write(step, own, request.noise(estimates))

    def write(self, step: Step, see: Foresee, noise: np.ndarray | None) -> Reports:
        """The second half of `send`. A UE that is `missing` here has nothing to report."""
        (codec, channels, _, request), ues = step.plan, self._named(step)
        memory, reports = codec.memory if self._memory else None, [""] * len(ues)
        rows = zip(step.ues, ues, step.missing, step.every, request.pairs, strict=True)
        turns = [
            _tick(ue_id, ue, not silent, every, cap) for ue_id, ue, silent, every, (_, cap) in rows
        ]
        span = codec.span or codec
        timings, due = zip(step.ahead, step.every, strict=True), (turn.due for turn in turns)
        for (ahead, every), some in groups(timings, due, channels.chunk_reports):
            seen = _spanning(see(some, _aheads(ahead, every, codec.periods)))
            recalls = memory and [self._recall(memory, ues[row], turns[row]) for row in some]
            own_noise = None if noise is None else take(noise, some)
            kept = memory and [ues[row].rank for row in some]
            written, found = write(span, seen, request[some], own_noise, recalls, kept)
            for own, row in enumerate(some):
                reports[row], turn, (state, age, _) = (
                    written[own],
                    turns[row],
                    found.get(own, Outcome()),
                )
                ues[row].ledger.add(turn.step, state, age, turn.restarts(self._refresh))
        held = memory is not None
        slot = self._slot.at(self.steps, turns, codec_id=codec.pairing_id, memory=held, check=held)
        self._calls.add(step.ues, [turn.step for turn in turns])
        self._geometry = step.plan.geometry
        return step.plan.reports(reports, slot)

    def _recall(self, memory: Memory, ue: _Ue, turn: Turn) -> Recall:
        if not (self._refresh or ue.hears_nacks) and turn.restarts(_BLIND_REFRESH):
            ue.ledger.forget()
        return Recall.of(memory, *ue.ledger.reference(), turn, self._refresh)

    def _named(self, step: Step) -> list[_Ue]:
        """The step's UEs, of which the new ones join."""
        shape, panel = step.plan.channels.shape[1:], step.plan.geometry.panel
        for ue_id in step.ues:
            if ue_id not in self._ues:
                self._ues[ue_id] = _Ue(self.steps, Track(shape, panel))
        return [self._ues[ue_id] for ue_id in step.ues]

    def _sizes(self, step: Step) -> list[int]:
        (codec, channels, _, request), sizes = step.plan, []
        layer = MAX_AGE * (codec.memory.blank.nbytes + _STATE_BYTES) if codec.memory else 0
        track = [
            _OBJECT_BYTES * (1 + tracked) + Track.bytes_for(channels.shape[1:], tracked)
            for tracked in (False, True)
        ]
        denoises = "denoise_snr_db" in request.each
        rows = zip(step.ues, step.missing, step.predicts(), request.pairs, strict=True)
        for ue_id, missing, predicts, (_, cap) in rows:
            ue = self._ues.get(ue_id)
            tracked = denoises or missing or predicts or bool(ue and ue.track.tracker)
            sizes.append(track[tracked] + layer * max(cap, ue.layers if ue else 1))
        return sizes


def _tick(ue_id: int, ue: _Ue, ready: bool, every: int, cap: int) -> Turn:
    """Move a UE's clock on by one step."""
    step, due = ue.steps, ready and ue.steps >= ue.next_due
    ue.steps, ue.layers = step + 1, max(ue.layers, cap)
    if due:
        ue.next_due, ue.every = step + every, every
    return Turn(ue_id, ue.joined, step, ue.ledger.reports + due, due, ue.every, ue.layers)


def _aheads(ahead: float, every: int, periods: int) -> list[float]:
    """A report's periods share the steps until the next. Each is predicted for its middle one."""
    steps = max(every / periods, 1)
    return [ahead + period * steps + (steps - 1) / 2 for period in range(periods)]


def _spanning(seen: list[Observation]) -> Observation:
    """The first period's, with the vectors of all."""
    if len(seen) == 1:
        return seen[0]
    return seen[0]._replace(vectors=np.concatenate([one.vectors for one in seen], axis=2))
