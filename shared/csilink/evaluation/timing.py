"""The options of an evaluation over time, checked."""

from csilink.channel.timeline import Timeline
from csilink.errors import OptionError, quote, require_whole
from csilink.evaluation.results import Timing
from csilink.link.request import checked_options

NACK_DELAY = 1


def checked_timing(
    timeline: Timeline | None,
    delay: float,
    ahead: float,
    loss: float,
    nack_delay: int | None,
    refresh: int | None,
    warm_up: int,
) -> Timing | None:
    if timeline is None:
        if delay or ahead or loss or nack_delay != NACK_DELAY or refresh is not None or warm_up:
            raise OptionError(
                "Delay, prediction, loss, NACKs, refresh and warm-up need channels over time "
                "(stream=True, --stream)."
            )
        return None
    if isinstance(delay, float) and delay.is_integer():
        delay = int(delay)
    if isinstance(delay, float) and delay > 0:
        raise OptionError(
            f"delay is in whole periods, since the channels hold nothing at {delay:g}. For a "
            "fraction, give the channels at the times of use as the truth."
        )
    require_whole(0, delay=delay, nack_delay=nack_delay or 0, warm_up=warm_up)
    if delay + warm_up >= timeline.steps:
        raise OptionError(
            f"The channels have {timeline.steps} steps, and a delay of {quote(delay)} and a "
            f"warm-up of {quote(warm_up)} leave none to score."
        )
    if not 0 <= loss <= 1:
        raise OptionError(f"loss is a probability from 0 to 1, not {quote(loss)}.")
    given = checked_options({"ahead": ahead, "refresh": refresh}, 1)
    return Timing(
        ues=timeline.ues,
        steps=timeline.steps,
        delay=int(delay),
        ahead=given.get("ahead", 0),
        loss=loss,
        nack_delay=nack_delay,
        refresh=given.get("refresh"),
        warm_up=warm_up,
    )
