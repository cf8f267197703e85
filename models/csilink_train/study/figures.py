"""The paper's figures 3 and 4, and the table of its headline point."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from csilink.evaluation.plot import label_bits_and_sgcs
from csilink.formats.tables import tabulate
from csilink_train.study.plan import HEADLINE_BITS, SYSTEMS
from csilink_train.study.run import Outcome, Results

TITLES = dict(
    zip(SYSTEMS, ("Mixed Datasets", "UniversalNet", "UniversalNet+", "Beam alignment"), strict=True)
)


def by_bits(results: Results) -> Figure:
    figure, axes = _axes(results, "Unseen environments, after training on all sites")
    for title, outcomes in _sweeps(results).items():
        points = sorted((o.bits, o.sgcs) for o in outcomes if o.run.sites is None)
        axes.plot(*zip(*points, strict=True), "o-", label=title)
    etype2 = [(s.bits, s.sgcs) for name, s in results.baselines.items() if "etype2" in name]
    axes.plot(*zip(*etype2, strict=True), "ks--", label="eType II, combinations 1 to 3")
    label_bits_and_sgcs(axes)
    axes.legend(fontsize="small")
    return figure


def by_sites(results: Results) -> Figure:
    figure, axes = _axes(results, f"Unseen environments, at about {HEADLINE_BITS} bits")
    for title, outcomes in _sweeps(results).items():
        points = sorted(
            (o.training_sites, o.sgcs) for o in outcomes if o.run.budget == HEADLINE_BITS
        )
        axes.plot(*zip(*points, strict=True), "o-", label=title)
    axes.set_xscale("log", base=2)
    axes.set(xlabel="Training environments", ylabel="Mean SGCS")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.legend(fontsize="small")
    return figure


def headline(results: Results) -> str:
    """Each seed also draws its own training site."""
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for outcome in results.outcomes:
        if outcome.run.sites == 1:
            scores[TITLES[outcome.run.system]][outcome.run.network].append(outcome.sgcs)
    rows = [
        {"one environment, mean (least-most) of seeds": title}
        | {net: f"{np.mean(s):.3f} ({min(s):.3f}-{max(s):.3f})" for net, s in networks.items()}
        for title, networks in scores.items()
    ]
    return tabulate(rows)


def _sweeps(results: Results) -> dict[str, list[Outcome]]:
    sweeps = defaultdict(list)
    for outcome in results.outcomes:
        if (outcome.run.network, outcome.run.seed) == ("mlp", 0):
            sweeps[TITLES[outcome.run.system]].append(outcome)
    return sweeps


def _axes(results: Results, title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.add_subplot(title=title)
    axes.axhline(results.baselines["beam-8x4"].sgcs, color="grey", ls=":", label="One beam, 9 bits")
    axes.grid(alpha=0.3)
    return figure, axes
