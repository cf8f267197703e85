"""A service's end of a connection to its Unix socket. Both ends are opened with the same frame."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from csilink import Channels, Encoder, Reports
from csilink.codecs.base import Codec
from csilink.errors import OptionError
from csilink.formats.slot import Slot, Turn
from csilink.link.plan import Plan
from csilink_web import frames
from csilink_web.calls import StreamEnd
from csilink_web.cost import Cost, WarmCodec
from csilink_web.frames import Kind
from csilink_web.queries import Query, call_query
from csilink_web.quotas import Claim
from csilink_web.work import BRIEF_S, QUICK_S, Job


class Opening(NamedTuple):
    """What OPEN asked for. `blank` is one all-zero estimate, of the shape that all will have."""

    asked: Query
    blank: Channels
    streamed: bool
    warm: WarmCodec
    encoder: Encoder


class FrameCall(NamedTuple):
    """A frame after OPEN: the fields with which each begins, and the rest of its body.

    It is `alone` if no other request is in flight or waiting.
    """

    claim: Claim
    alone: bool
    ue: int
    flag: int
    ago: int
    rest: memoryview


class Rehearsal(NamedTuple):
    """Work on an estimate of noise, which loads the kernels that the first calls will need."""

    work: Callable[[np.ndarray], object]
    cost: Cost
    steps: int = 1
    state_bytes: int = 0


class FrameEnd(ABC):
    """`kinds` answers each kind of frame, and `expects` says what any other should have been.

    For the last options taken there are `plan`, of the blank estimate, its reports'
    `pairing`, and `traits`: the fields, budget, rank and effort, and which options were given.
    """

    kinds: Mapping[int, Callable[[FrameCall], Awaitable[bytes]]]
    expects: str
    traits: object = None

    def __init__(self, opening: Opening, stream: StreamEnd) -> None:
        self.opening, self._stream = opening, stream if opening.streamed else None
        self._routines: dict[int, object] = {}
        codec = opening.warm.codec
        self._shared: dict[str, Any] = {
            "id": "socket",
            "codec_id": codec.pairing_id,
            "memory": codec.memory is not None,
            "check": codec.memory is not None,
            "refresh": opening.asked.options.get("refresh"),
        }
        # A sender that never sends, and so has no state.
        self._planning = self._stream and opening.encoder.stream(**opening.asked.options)
        self._prepare(b"")

    @abstractmethod
    def rehearsal(self) -> Rehearsal | None: ...

    async def rehearse(self, claim: Claim, start: Callable[[Claim, int, Cost], Job]) -> None:
        """Make ready for a first call that has no time to spare; never on the event loop."""
        asked, zeros, streamed, warm, _ = self.opening
        if (key := (repr(asked), zeros.shape, streamed)) in warm.known:
            return
        if own := self.rehearsal():
            claim.memory(estimate_bytes(zeros) + own.state_bytes)
            job = start(claim, own.steps, own.cost._replace(seconds=own.cost.seconds + 2 * QUICK_S))
            for step in range(own.steps):
                await job.run(own.work, await job.run(_noise, zeros.shape, step))
        warm.keep(key, "rehearsed")

    def held(self) -> tuple[int, Codec]:
        """The bytes of its state, and its codec."""
        return self._stream.held()[0] if self._stream else 0, self.opening.warm.codec

    def is_routine(self, call: FrameCall, traits: object) -> bool:
        """Whether a call may be answered at once, with no claim beyond that of a request.

        So it may if nobody waits, and its UE's last call was brief and had the same `traits`,
        which stand for all that decides a call's work and its state. That one kept to the limits.
        """
        return call.alone and self._routines.get(call.ue if self._stream else 0) == traits

    def note(self, call: FrameCall, traits: object, job: Job) -> None:
        """A call that has been answered within its claims."""
        self._routines[call.ue if self._stream else 0] = job.seconds <= BRIEF_S and traits

    def take_options(self, rest: memoryview) -> None:
        """Those with which a call ends. Most often they are the last call's."""
        if rest != self._query:
            self._prepare(frames.options(rest))

    def step_reports(self, bits: str, turn: Turn) -> Reports:
        """A stream's step of one UE, as its sender would have written it."""
        ue, joined, step, reports, due, every, layers = turn
        slot = Slot(
            **self._shared,
            step=step,
            ues=[ue],
            joined=joined,
            steps=step,
            reports=reports,
            due=due,
            every=every,
            layers=layers,
        )
        return self.plan.reports([bits], slot)

    async def drop(self, call: FrameCall) -> bytes:
        if bound := self.require_stream(Kind.DROP).bound:
            bound[0].drop(call.ue)
        self._routines.pop(call.ue, None)
        return b""

    def require_stream(self, kind: Kind) -> StreamEnd:
        if not self._stream:
            raise OptionError(f"{kind.name} is for streams, and this connection is not one.")
        return self._stream

    def _prepare(self, query: bytes) -> None:
        asked, zeros, streamed, _, encoder = self.opening
        own = call_query(query, streamed).options
        if self._planning:
            plan = self._planning.plan(zeros, options=own).plan
        else:
            plan = encoder.plan(zeros, **asked.options | own)
        check_budget(plan)
        self._query, self.plan = query, plan
        if (traits := (plan.request.kind, plan.request.pairs)) != self.traits:
            self.traits = traits
            self._derive()

    def _derive(self) -> None:
        """What follows from the traits alone, and so stays when only a noise power changes."""
        first = Turn(0, 0, 0, 1, True, 1, 1)
        reports = self.step_reports("", first) if self._stream else self.plan.reports([""])
        self.pairing = frames.pairing(reports)


def blank(shape: tuple[int, ...]) -> Channels:
    """All-zero channels, which take no memory."""
    return Channels(shape, lambda start, stop: np.zeros((stop - start, *shape[1:]), np.complex64))


def estimate_bytes(estimate: Channels) -> int:
    return 8 * math.prod(estimate.shape)


def check_budget(plan: Plan) -> None:
    if (bits := plan.request.longest) > frames.MAX_BITS:
        raise OptionError(
            f"A frame holds a report of up to {frames.MAX_BITS:,} bits, not {bits:,}."
        )


def _noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    parts = np.random.default_rng(seed).standard_normal((*shape, 2), np.float32)
    return parts.view(np.complex64)[..., 0]
