"""A simulation as text, and as a picture of throughput against uplink bits."""

from collections import defaultdict

from matplotlib.figure import Figure as Picture

from csilink.errors import counted
from csilink.evaluation.plot import log_x_axis
from csilink.formats.tables import tabulate
from csilink_sim.results import Figure, Simulation, Throughput

_MODES = {"su": "one UE a slot", "mu": "multi-user zero-forcing"}
_BOUNDS = {"at most": "<=", "over": ">", None: ""}


def title(simulation: Simulation) -> str:
    settings = simulation.settings
    return (
        f"{simulation.channels}, panel {simulation.panel}, "
        f"{counted(simulation.subbands, 'subband')}, "
        f"{_MODES[settings.mode]}, median SNR {simulation.median_snr_db:.0f} dB\n"
        f"{simulation.drops} drops of {counted(settings.ues, 'UE')}, {simulation.counted_ms} ms "
        f"after {simulation.warm_up_ms} of warm-up; period {settings.period_ms} ms, delay "
        f"{settings.delay_ms} ms, {100 * settings.loss:g}% of reports lost"
    )


def render(simulation: Simulation) -> str:
    gains = [
        {
            "throughput of": f"{gain.scheme}@{gain.budget}",
            "over": gain.over,
            "at kbit/s": f"{gain.reference_bps / 1000:.1f}",
            "gain %": _interval(gain.percent, "+.1f"),
        }
        for gain in simulation.gains
    ]
    matches = [
        {
            "to match": match.codebook,
            "at kbit/s": f"{match.codebook_bps / 1000:.1f}",
            "model": match.model,
            "needs": f"{_BOUNDS[match.bound]}{match.model_bps / 1000:.1f}",
        }
        for match in simulation.matches
    ]
    rows = [_cells(one, simulation) for one in simulation.results]
    notes = (
        "bits are one UE's in a period, with rank and CQI. p5 is the 5th percentile of UEs.\n"
        "Intervals are 95% over drops, and paired for gains.\n"
        "Gains flatter the model: each codebook runs at this period, and not at its own best."
    )
    assumed = "\n- ".join(["Assumed:", *simulation.assumed])
    tables = map(tabulate, filter(None, (rows, gains, matches)))
    return "\n\n".join([title(simulation), assumed, *tables, notes])


def draw(simulation: Simulation) -> Picture:
    families = defaultdict(list)
    for one in sorted(simulation.results, key=lambda one: one.uplink_bps or 0):
        families[one.family].append(one)
    picture = Picture(figsize=(11, 4.6), layout="constrained")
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
        axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    picture.suptitle(title(simulation), fontsize="medium", parse_math=False)
    return picture


def _cells(one: Throughput, simulation: Simulation) -> dict[str, str]:
    bps, settings = one.uplink_bps, simulation.settings
    low, high = one.ue_p5_mbps.ci95
    return {
        "scheme": one.scheme,
        "bits": "" if bps is None else f"{bps * settings.period_ms / 1000:.0f}",
        "kbit/s": "" if bps is None else f"{bps / 1000:.1f}",
        "cell Mbit/s": _interval(one.cell_mbps, ".1f"),
        "p5 Mbit/s": f"{one.ue_p5_mbps.value:.2f} ({low:.2f}-{high:.2f})",
        "BLER": f"{one.bler:.3f}",
        "ranks %": "/".join(f"{100 * share:.0f}" for share in one.ranks[: settings.max_rank]),
        "layers": f"{one.layers:.1f}",
    }


def _interval(figure: Figure, form: str) -> str:
    return f"{figure.value:{form}} +-{figure.ci95[1] - figure.value:.1f}"
