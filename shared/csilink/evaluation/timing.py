"""The options of an evaluation over time, checked."""

import math

from csilink.channel.timeline import Timeline
from csilink.errors import OptionError, quote, require_whole
from csilink.evaluation.results import Timing
from csilink.link.request import checked_options

NACK_DELAY = 1
# The periods to try, in steps, and how often the scored steps must hold one to judge it.
_PERIODS, _LEAST_REPORTS = (1, 2, 4, 8, 16, 32, 64), 4


def checked_timing(
    timeline: Timeline | None,
    delay: float,
    ahead: float,
    loss: float,
    nack_delay: int | None,
    refresh: int | None,
    warm_up: int | None,
    every: int | None,
) -> Timing | None:
    if timeline is None:
        if (
            delay
            or ahead
            or loss
            or nack_delay != NACK_DELAY
            or warm_up
            or (refresh, every) != (None, None)
        ):
            raise OptionError(
                "Delay, prediction, loss, NACKs, refresh, every and warm-up need channels over "
                "time (stream=True, --stream)."
            )
        return None
    if isinstance(delay, float) and delay.is_integer():
        delay = int(delay)
    if isinstance(delay, float) and delay > 0:
        raise OptionError(
            f"delay is in whole periods, since the channels hold nothing at {delay:g}. For a "
            "fraction, give the channels at the times of use as the truth."
        )
    require_whole(0, delay=delay, nack_delay=nack_delay or 0, warm_up=warm_up or 0)
    given = checked_options({"ahead": ahead, "refresh": refresh, "every": every}, 1)
    require_whole(1, every=every or 1)
    every, usable = given.get("every"), max(timeline.steps - int(delay), 0)
    warm_up = usable // 2 if warm_up is None else warm_up
    if (left := usable - warm_up) < (every or 1):
        raise OptionError(
            f"The channels have {timeline.steps} steps, and a delay of {quote(delay)} and a "
            f"warm-up of {quote(warm_up)} leave "
            + (f"no whole period of {every} steps" if left > 0 else "none")
            + " to score."
        )
    if not 0 <= loss <= 1:
        raise OptionError(f"loss is a probability from 0 to 1, not {quote(loss)}.")
    periods = [period for period in _PERIODS if period <= max(left // _LEAST_REPORTS, 1)]
    # Within a period a precoder is first early and then late, so whole periods are scored.
    unit = math.lcm(periods[-1], every or 1)
    if every and unit > left:
        unit = every
    return Timing(
        ues=timeline.ues,
        steps=timeline.steps,
        delay=int(delay),
        ahead=given.get("ahead", 0),
        loss=loss,
        nack_delay=nack_delay,
        refresh=given.get("refresh"),
        warm_up=warm_up + left % unit,
        every=every,
        periods=sorted({*periods, every or 1}),
    )
