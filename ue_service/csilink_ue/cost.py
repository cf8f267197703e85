"""What a report of a plan costs."""

from csilink.link.plan import Plan
from csilink_web.cost import Cost, WarmCodec


def plan_cost(warm: WarmCodec, plan: Plan, streamed: bool = False, predicts: bool = False) -> Cost:
    """At its largest rank and budget."""
    request = plan.request
    return warm.encoding(
        plan.channels.shape[1:],
        request.longest,
        request.layers,
        request.effort,
        every_rank=request.header.auto,
        tracked=predicts or "denoise_snr_db" in request.each,
        streamed=streamed,
    )
