"""A simulation as a picture of paired gains against uplink bits."""

from collections import defaultdict

from matplotlib.figure import Figure

from csilink.evaluation.plot import colours, finish, log_x_axis
from csilink_sim.results import Simulation


def draw(simulation: Simulation) -> Figure:
    families = defaultdict(list)
    for one in sorted(simulation.shown, key=lambda one: one.uplink_bps or 0):
        families[one.family].append(one)
    picture, colour = Figure(figsize=(11, 4.8), layout="constrained"), colours(families)
    labels = {"gain": "Mean throughput of UEs", "p5_gain": "Their 5th percentile"}
    for axes, (name, label) in zip(picture.subplots(1, 2), labels.items(), strict=True):
        dashes = iter(("--", "-.", ":"))
        for family, members in families.items():
            known = [(one, gain) for one in members if (gain := getattr(one, name))]
            if not known:
                continue
            if members[0].role == "bound":
                axes.axhline(known[0][1].value, color="grey", linestyle=next(dashes), label=family)
                continue
            kbps, gains = [(one.uplink_bps or 0) / 1000 for one, _ in known], [g for _, g in known]
            axes.plot(kbps, [g.value for g in gains], "o-", color=colour[family], label=family)
            axes.vlines(
                kbps, *zip(*(g.ci95 for g in gains), strict=True), colour[family], alpha=0.5
            )
        log_x_axis(axes)
        axes.set(title=label, xlabel="Uplink kbit/s of one UE")
        axes.set_ylabel(f"Gain over {simulation.reference}, %", parse_math=False)
        finish(axes)
    picture.suptitle(simulation.title, fontsize="medium", parse_math=False)
    return picture
