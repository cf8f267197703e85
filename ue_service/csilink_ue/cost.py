"""What a report of a plan costs."""

from csilink.formats.per_report import largest
from csilink.plan import Plan
from csilink_web.cost import Cost, WarmCodec


def plan_cost(warm: WarmCodec, plan: Plan, streamed: bool = False, predicts: bool = False) -> Cost:
    """At its largest rank and budget."""
    (bits, rank, effort), adaptation = plan.request, plan.adaptation
    return warm.encoding(
        plan.channels.shape[1:],
        largest(bits),
        largest(rank),
        effort,
        every_rank=adaptation.header.auto,
        tracked=predicts or adaptation.denoise_snr_db is not None,
        streamed=streamed,
    )
