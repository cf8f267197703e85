"""A simulation as a picture of throughput against uplink bits."""

from collections import defaultdict

from matplotlib.figure import Figure

from csilink.evaluation.plot import finish, log_x_axis
from csilink_sim.results import Simulation


def draw(simulation: Simulation) -> Figure:
    families = defaultdict(list)
    for one in sorted(simulation.results, key=lambda one: one.uplink_bps or 0):
        families[one.family].append(one)
    picture = Figure(figsize=(11, 4.6), layout="constrained")
    labels = {"cell_mbps": "Cell throughput, Mbit/s", "ue_p5_mbps": "5th percentile of UEs, Mbit/s"}
    for axes, (name, label) in zip(picture.subplots(1, 2), labels.items(), strict=True):
        dashes = iter(("-.", ":", "--"))
        for family, members in families.items():
            figures = [getattr(one, name) for one in members]
            if members[0].role == "bound":
                axes.axhline(figures[0].value, color="grey", linestyle=next(dashes), label=family)
                continue
            kbps = [(one.uplink_bps or 0) / 1000 for one in members]
            (line,) = axes.plot(kbps, [one.value for one in figures], "o-", label=family)
            axes.vlines(
                kbps, *zip(*(one.ci95 for one in figures), strict=True), line.get_color(), alpha=0.4
            )
        log_x_axis(axes)
        axes.set(xlabel="Uplink kbit/s of one UE", ylabel=label, ylim=(0, None))
        finish(axes)
    picture.suptitle(simulation.title, fontsize="medium", parse_math=False)
    return picture
