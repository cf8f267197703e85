"""Single reports, of which those that wait together share a call of the codec."""

from collections.abc import Awaitable
from typing import NamedTuple

import numpy as np

from csilink.link.plan import Plan
from csilink.link.request import Request
from csilink_web.metrics import count_reports
from csilink_web.work import Job, split


class Encoded(NamedTuple):
    """Reports, and the eigenvectors that they describe: (report, layer, subband, tx).

    There may be more layers than these reports have.
    """

    bitstrings: list[str]
    vectors: np.ndarray


def encode_slice(job: Job, plan: Plan, span: slice) -> Awaitable[Encoded]:
    codec, channels, (_, edges, order, _), request = plan
    kind = id(codec), channels.shape[1:], edges, tuple(order or ()), request.kind
    return job.run_together(kind, _encode_all, (plan, span))


def _encode_all(spans: list[tuple[Plan, slice]]) -> list[Encoded]:
    """The plans differ in nothing but their channels and the values of their options."""
    chunks = [plan.channels.chunk(span.start, span.stop) for plan, span in spans]
    plan, *others = plans = [plan.part(span.start, span.stop) for plan, span in spans]
    if others:
        plan = plan._replace(request=Request.join([one.request for one in plans]))
    bitstrings, seen = plan.write(np.concatenate(chunks) if others else chunks[0])
    count_reports(plan.codec, plan.reports(bitstrings))
    sizes = list(map(len, chunks))
    return list(map(Encoded, split(bitstrings, sizes), split(seen.vectors, sizes)))
