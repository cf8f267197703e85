"""A service's end of a connection to its Unix socket. Both ends are opened with the same frame."""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

import numpy as np

from csilink import Channels, Encoder, Reports
from csilink.codecs.base import Codec
from csilink.errors import OptionError
from csilink.formats.slot import Slot, Turn
from csilink.link.plan import Plan
from csilink_web import frames
from csilink_web.calls import StreamEnd
from csilink_web.cost import WarmCodec
from csilink_web.frames import Kind
from csilink_web.queries import Query, call_options
from csilink_web.quotas import Claim


class Opening(NamedTuple):
    """What OPEN asked for. `blank` is one all-zero estimate, of the shape that all will have."""

    asked: Query
    blank: Channels
    streamed: bool
    warm: WarmCodec
    encoder: Encoder


class FrameCall(NamedTuple):
    """A frame after OPEN: the fields with which each begins, and the rest of its body."""

    claim: Claim
    ue: int
    flag: int
    ago: int
    rest: memoryview


class FrameEnd:
    """`kinds` answers each kind of frame, and `expects` says what any other should have been.

    `plan`, of the blank estimate, and its reports' `pairing` are for the last options taken.
    """

    kinds: Mapping[int, Callable[[FrameCall], Awaitable[bytes]]]
    expects: str

    def __init__(self, opening: Opening, stream: StreamEnd) -> None:
        self.opening, self._stream = opening, stream if opening.streamed else None
        self._prepare(b"")

    async def rehearse(self, claim: Claim) -> None:
        """Make ready for a first call that has no time to spare."""

    def held(self) -> tuple[int, Codec]:
        """The bytes of its state, and its codec."""
        return self._stream.held()[0] if self._stream else 0, self.opening.warm.codec

    def take_options(self, rest: memoryview) -> None:
        """Those with which a call ends. Most often they are the last call's."""
        if rest != self._query:
            self._prepare(frames.options(rest))

    def stated(self, bits: str, turn: Turn) -> Reports:
        """A stream's step of one UE, as its sender would have written it."""
        codec, (ue, joined, step, reports, due, every, layers) = self.plan.codec, turn
        slot = Slot(
            id="socket",
            step=step,
            codec_id=codec.pairing_id,
            memory=codec.memory is not None,
            check=codec.memory is not None,
            refresh=self.opening.asked.options.get("refresh"),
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
        return b""

    def require_stream(self, kind: Kind) -> StreamEnd:
        if not self._stream:
            raise OptionError(f"{kind.name} is for streams, and this connection is not one.")
        return self._stream

    def _prepare(self, query: bytes) -> None:
        asked, blank, streamed, _, encoder = self.opening
        own = call_options(query, streamed)
        if streamed:
            plan = encoder.stream(**asked.options).plan(blank, options=own).plan
        else:
            plan = encoder.plan(blank, **asked.options | own)
        check_budget(plan)
        self._query, self.plan = query, plan
        first = Turn(0, 0, 0, 1, True, 1, 1)
        self.pairing = frames.pairing(self.stated("", first) if streamed else plan.reports([""]))


def blank_estimate(*shape: int) -> Channels:
    return Channels((1, *shape), lambda *_: np.zeros((1, *shape), np.complex64))


def estimate_bytes(blank: Channels) -> int:
    return 8 * math.prod(blank.shape)


def check_budget(plan: Plan) -> None:
    if (bits := plan.request.longest) > frames.MAX_BITS:
        raise OptionError(
            f"A frame holds a report of up to {frames.MAX_BITS:,} bits, not {bits:,}."
        )
