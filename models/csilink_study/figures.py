"""The paper's figures, the course of TransNet's training, and the table of the headline point."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from csilink.channel.eigen import eigenvectors
from csilink.evaluation.plot import label_bits_and_sgcs
from csilink.formats.tables import tabulate
from csilink.poses.stages import draw_stages
from csilink_data.band import Band
from csilink_data.paths import Paths
from csilink_study.plan import HEADLINE_BITS, PANEL, SUBBANDS, SYSTEMS
from csilink_study.results import Results, RunScore

TITLES = dict(
    zip(SYSTEMS, ("Mixed Datasets", "UniversalNet", "UniversalNet+", "Beam alignment"), strict=True)
)
_SHOWN_SITES = 4
Points = list[tuple[float, float]]


def stages(links: Paths, band: Band) -> Figure:
    sites, first = np.unique(links.site, return_index=True)
    shown = np.linspace(0, len(sites) - 1, _SHOWN_SITES).astype(int)
    channels = links[first[shown]].channels(PANEL, band.frequencies)
    vectors = eigenvectors(channels.reshape(len(shown), SUBBANDS, -1, PANEL.ports))[:, 0]
    return draw_stages(vectors, [f"Site {site}" for site in sites[shown]])


def draw(results: Results) -> dict[str, Figure]:
    """By name, each figure that these results have points for."""
    sweeps = [o for o in results.outcomes if (o.run.network, o.run.seed) == ("mlp", 0)]
    figures = {}
    if whole := [o for o in sweeps if o.run.sites is None]:
        figures["fig3"] = _by_bits(whole, results)
    if usual := [o for o in sweeps if o.run.budget == HEADLINE_BITS]:
        figures["fig4"] = _by_sites(usual, results)
    if followed := [o for o in results.outcomes if o.run.network == "transnet" and o.validation]:
        figures["training"] = _by_epochs(followed)
    return figures


def headline(results: Results) -> str:
    """The mean SGCS at the headline's bits; and its range, where there are several seeds."""
    rows: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for outcome in results.outcomes:
        run = outcome.run
        if run.budget == HEADLINE_BITS and run.sites in (None, 1):
            row = rows["one site" if run.sites else "all sites", TITLES[run.system]]
            row[f"{run.network}, {run.loss}"].append(outcome.sgcs)
    return tabulate([
        {"system": title, "trained on": sites} | {name: _cell(row[name]) for name in sorted(row)}
        for (sites, title), row in sorted(rows.items())
    ] or [{"system": "none yet"}])  # fmt: skip


def _cell(scores: list[float]) -> str:
    return f"{np.mean(scores):.3f}" + (
        f" ({min(scores):.3f}-{max(scores):.3f})" if scores[1:] else ""
    )


def _by_bits(outcomes: list[RunScore], results: Results) -> Figure:
    figure = _by_loss(outcomes, lambda o: [(o.bits, o.sgcs)], "Unseen city, trained on all sites")
    etype2 = [(s.bits, s.sgcs) for name, s in results.baselines.items() if "etype2" in name]
    for axes in figure.axes:
        axes.plot(*zip(*etype2, strict=True), "ks--", label="eType II, combinations 1 to 3")
        _floor(axes, results)
        label_bits_and_sgcs(axes)
    return _labelled(figure)


def _by_sites(outcomes: list[RunScore], results: Results) -> Figure:
    title = f"Unseen city, at about {HEADLINE_BITS} bits"
    figure = _by_loss(outcomes, lambda o: [(o.training_sites, o.sgcs)], title)
    for axes in figure.axes:
        _floor(axes, results)
        axes.set_xscale("log", base=4)
        axes.set(xlabel="Training sites", ylabel="Mean SGCS")
        axes.xaxis.set_major_formatter(ScalarFormatter())
    return _labelled(figure)


def _by_epochs(outcomes: list[RunScore]) -> Figure:
    def curve(outcome: RunScore) -> Points:
        epochs = outcome.round_samples / outcome.training_links
        return [(number * epochs, score) for number, score in enumerate(outcome.validation, 1)]

    title = "TransNet, on held-out sites of the training map"
    figure = _by_loss(outcomes, curve, title, "-", one_scale=False)
    for axes in figure.axes:
        axes.set(xlabel="Epochs", ylabel="Mean SGCS")
    return _labelled(figure)


def _by_loss(
    outcomes: list[RunScore],
    points: Callable[[RunScore], Points],
    title: str,
    style: str = "o-",
    one_scale: bool = True,
) -> Figure:
    """Axes for each loss, and in them a line for each system."""
    losses = sorted({outcome.run.loss for outcome in outcomes})
    figure = Figure(figsize=(1 + 5 * len(losses), 4.4), layout="constrained")
    figure.suptitle(title)
    (row,) = figure.subplots(1, len(losses), sharey=one_scale, squeeze=False)
    for axes, loss in zip(row, losses, strict=True):
        axes.set_title(f"Trained on {loss.upper()}")
        for colour, (system, label) in enumerate(TITLES.items()):
            own = [o for o in outcomes if (o.run.system, o.run.loss) == (system, loss)]
            if line := sorted(point for outcome in own for point in points(outcome)):
                axes.plot(*zip(*line, strict=True), style, color=f"C{colour}", label=label)
    return figure


def _floor(axes: Axes, results: Results) -> None:
    axes.axhline(results.baselines["beam-8x4"].sgcs, color="grey", ls=":", label="One beam, 9 bits")


def _labelled(figure: Figure) -> Figure:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    figure.axes[-1].legend(fontsize="small", loc="lower right")
    return figure
