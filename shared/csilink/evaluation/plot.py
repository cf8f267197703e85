"""An evaluation as a picture: SGCS against bits, and how it is distributed or moves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from csilink.errors import counted
from csilink.evaluation.results import CurvePoint, Result, Summary
from csilink.evaluation.tally import Tally

_CURVE_POINTS = 1000
# A stream is drawn with so many points at most.
_TIME_POINTS = 100
# By the start of a family's name. The first that fits counts.
_COLOURS = {
    "universal": "tab:blue",
    "etype2": "tab:orange",
    "doppler": "tab:red",
    "type1b": "tab:cyan",
    "type1": "tab:green",
    "adapted-etype2": "tab:brown",
    "beam": "tab:gray",
    "paper": "tab:purple",
    "urban": "tab:pink",
    "srs": "black",
}
_SPARE_COLOURS = "tab:olive", "teal", "magenta", "gold", "darkgreen", "maroon", "indigo"


def draw(summary: Summary, tally: Tally, shown: Sequence[int]) -> Figure:
    """A family is joined in a line: the budgets of one model, or a codebook's combinations.

    `shown` has the tally's scheme for each row.
    """
    results, families = [*summary.results, *summary.baselines], defaultdict(list)
    for index, result in enumerate(results):
        families[result.family].append(index)
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    (by_bits, spread), colour = figure.subplots(1, 2), colours(families)
    for family, members in families.items():
        own: list[Result | CurvePoint] = [results[index] for index in members]
        if summary.stream and family.startswith("etype2-"):
            own += summary.etype2_curve
        points = sorted((one.mean_bits, one.sgcs if one.gets is None else one.gets) for one in own)
        by_bits.plot(
            *zip(*points, strict=True), "o-", color=colour[family], markersize=4, label=family
        )
        nearest = min(
            members, key=lambda index: abs(results[index].mean_bits - results[0].mean_bits)
        )
        label = f"{results[nearest].model}, {results[nearest].mean_bits:.0f} bits"
        curve = (
            over_time(tally.over_time[shown[nearest]], results[nearest].every or 1)
            if summary.stream
            else _distribution(tally, shown[nearest])
        )
        spread.plot(*curve, color=colour[family], label=label)
    label_bits_and_sgcs(by_bits)
    if summary.auto_rank:
        by_bits.set(ylabel="Mean rate that is got, bit/s/Hz")
    scored = counted(tally.scored, "channel")
    if summary.stream:
        scored = str(summary.stream)
        by_bits.set(xlabel="Mean bits a step")
        spread.axvspan(0, summary.stream.warm_up, color="0.92")
        spread.set(xlabel="Step (grey: the warm-up)", ylabel="Mean SGCS")
        spread.xaxis.set(major_locator=MaxNLocator(integer=True))
    else:
        spread.set(xlabel="SGCS", ylabel="Share of channels below", xlim=(0, 1), ylim=(0, 1))
    finish(by_bits)
    finish(spread)
    figure.suptitle(f"{scored}, panel {summary.panel}, {summary.named_rank}")
    return figure


def over_time(scores: np.ndarray, every: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps and their SGCS, as means over whole reporting periods, which leave no sawtooth."""
    width = min(every * -(-len(scores) // (every * _TIME_POINTS)), len(scores))
    steps = np.arange(len(scores) // width * width).reshape(-1, width)
    return steps.mean(axis=1), scores[steps].mean(axis=1)


def _distribution(tally: Tally, scheme: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of channels below each SGCS."""
    below = tally.histograms[scheme, -1].reshape(_CURVE_POINTS, -1).sum(axis=1).cumsum()
    return np.arange(1, _CURVE_POINTS + 1) / _CURVE_POINTS, below / tally.scored


def colours(families: Iterable[str]) -> dict[str, str]:
    """Each family's, by its kind: the same in every plot, on any panel. Others take spare ones.

    Single reports are paler than their stream, and reports that are fused with the SRS are darker.
    """
    spare, found = cycle(_SPARE_COLOURS), {}
    for family in sorted(families):
        kinds = (own for kind, own in _COLOURS.items() if family.startswith(kind))
        rgb = np.array(to_rgb(next(kinds, None) or next(spare)))
        rgb = (1 + rgb) / 2 if family.endswith("-single") else rgb
        found[family] = to_hex(tuple(rgb / 2 if family.endswith("+srs") else rgb))
    return found


def finish(axes: Axes) -> None:
    axes.grid(alpha=0.3)
    # Lines are given, and math is off, since a name may start with _ or hold $.
    for text in axes.legend(fontsize="small", handles=axes.lines).get_texts():
        text.set_parse_math(False)


def label_bits_and_sgcs(axes: Axes) -> None:
    log_x_axis(axes)
    axes.set(xlabel="Mean bits a report", ylabel="Mean SGCS")


def log_x_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 3, 5)),
        major_formatter=ScalarFormatter(),
        minor_formatter=NullFormatter(),
    )
