"""Single reports, of which those that wait together share a call of the codec."""

from collections.abc import Awaitable, Hashable
from typing import NamedTuple, Self

import numpy as np

from csilink import Channels
from csilink.link.plan import Plan
from csilink.link.request import Request
from csilink_ue.cost import plan_cost
from csilink_web.cost import Cost, WarmCodec
from csilink_web.frame_end import blank
from csilink_web.metrics import count_reports
from csilink_web.work import Job, split


class Encoded(NamedTuple):
    """Reports, and the eigenvectors that they describe: (report, layer, subband, tx).

    There may be more layers than these reports have.
    """

    bitstrings: list[str]
    vectors: np.ndarray


class Prepared(NamedTuple):
    """What serves all requests of one shape and options. Those of one `kind` can share a call.

    The plan's channels are blank, so that keeping it keeps no request's body.
    """

    plan: Plan
    cost: Cost
    kind: Hashable

    @classmethod
    def of(cls, warm: WarmCodec, plan: Plan) -> Self:
        codec, channels, (_, edges, order, _), request = plan
        kind = id(codec), channels.shape[1:], edges, tuple(order or ()), request.kind
        return cls(plan._replace(channels=blank(channels.shape)), plan_cost(warm, plan), kind)

    def encode(self, job: Job, channels: Channels, span: slice) -> Awaitable[Encoded]:
        plan = self.plan.part(span.start, span.stop) if job.slices[1:] else self.plan
        return job.run_together(self.kind, encode_together, (plan, channels, span))


def encode_together(parts: list[tuple[Plan, Channels, slice]]) -> list[Encoded]:
    """Each plan is for that span of its channels. They differ only in their options' values."""
    chunks = [channels.chunk(span.start, span.stop) for _, channels, span in parts]
    plan, chunk = parts[0][0], chunks[0]
    if len(parts) > 1:
        plan = plan._replace(request=Request.join([own.request for own, _, _ in parts]))
        chunk = np.concatenate(chunks)
    bitstrings, seen = plan.write(chunk)
    count_reports(plan.codec, plan.reports(bitstrings))
    if len(parts) == 1:
        return [Encoded(bitstrings, seen.vectors)]
    sizes = list(map(len, chunks))
    return list(map(Encoded, split(bitstrings, sizes), split(seen.vectors, sizes)))
