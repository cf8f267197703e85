"""An evaluation as text."""

import math

from csilink.errors import counted
from csilink.evaluation.results import Comparison, Gain, Rates, Result, Summary, Timing
from csilink.formats.tables import tabulate


def render(summary: Summary) -> str:
    noise = (
        ""
        if summary.estimation_snr_db is None
        else f", estimated at {summary.estimation_snr_db:g} dB"
    )
    empty = f" ({summary.empty_channels:,} all zero, left out)" if summary.empty_channels else ""
    title = (
        f"{counted(summary.channels, 'channel')}{empty}, panel {summary.panel}, "
        f"{counted(summary.subbands, 'subband')}, rank {summary.rank}{noise}"
    )
    if summary.denoise_snr_db is not None:
        title += f", denoised for {summary.denoise_snr_db:g} dB"
    if summary.stream:
        title += f"\n{describe(summary.stream)}"
    rows = [_cells(result, summary.rank) for result in [*summary.results, *summary.baselines]]
    if summary.perfect_feedback:
        rows.append({"model": "perfect feedback"} | _rate_cells(summary.perfect_feedback))
    lines = tabulate(rows).splitlines()
    if summary.baselines:
        lines.insert(1 + len(summary.results), "to compare with:")
    if summary.comparisons:
        pairs = [
            {"SGCS of": pair.scheme, "over": pair.reference, "gain": _gain(pair)}
            for pair in summary.comparisons
        ]
        lines += ["", tabulate(pairs)]
    notes = ["p5 is the 5th percentile."]
    if summary.stream:
        notes[0] += " Bits are those of one period. Intervals are paired by UE."
    if any("gain" in row for row in rows):
        notes.append(
            "gain is in SGCS, with its paired 95% interval, over the eType II named beside it."
        )
        notes.append("needs is the mean bits with which eType II reaches the same SGCS.")
    elif summary.comparisons:
        notes.append("gain is in SGCS, with its paired 95% interval.")
    if summary.snr_db is not None:
        notes.append(
            f"SU and ZF-4 are bit/s/Hz at {summary.snr_db:g} dB: one user, and the sum of four."
        )
    return "\n".join([title, "", *lines, "", *notes])


def describe(timing: Timing) -> str:
    first, last = timing.warm_up, timing.steps - timing.delay - 1
    parts = [f"{counted(timing.ues, 'UE')}, steps {first} to {last}, delay {timing.delay}"]
    if timing.ahead:
        parts.append(f"predicted {timing.ahead:g} ahead")
    if timing.loss:
        nacks = "no NACKs" if timing.nack_delay is None else f"NACKs {timing.nack_delay} late"
        parts.append(f"{100 * timing.loss:g}% lost, {nacks}")
    if timing.refresh:
        parts.append(f"refresh {timing.refresh}")
    return ", ".join(parts)


def _cells(result: Result, rank: int) -> dict[str, str]:
    cells = {
        "model": result.model,
        "bits": f"{result.mean_bits:.1f}",
        "max": f"{result.max_bits:g}",
        "SGCS": f"{result.sgcs:.4f}",
        "p5": f"{result.sgcs_p5:.3f}",
    }
    for number, layer in enumerate(result.layers if rank > 1 else [], 1):
        score = "-" if math.isnan(layer.sgcs) else f"{layer.sgcs:.3f} ({layer.sgcs_p5:.3f})"
        cells[f"layer {number} (p5)"] = score
    cells |= _rate_cells(result.rates) if result.rates else {}
    return cells | (_comparison_cells(result.versus_etype2) if result.versus_etype2 else {})


def _rate_cells(rates: Rates) -> dict[str, str]:
    together = "-" if math.isnan(rates.zero_forcing_sum) else f"{rates.zero_forcing_sum:.2f}"
    return {"SU": f"{rates.single_user:.2f}", "ZF-4": together}


def _comparison_cells(versus: Comparison) -> dict[str, str]:
    sign = {"at most": "<=", "over": ">", None: ""}[versus.bits_bound]
    return {
        "gain": _gain(versus),
        "over": f"c{versus.combination}",
        "needs": f"{sign}{versus.bits_for_same_sgcs:.0f}",
    }


def _gain(gain: Gain) -> str:
    margin = gain.gain_percent_ci95[1] - gain.gain_percent
    return f"{gain.gain_percent:+.1f}%" + ("" if math.isnan(margin) else f" +-{margin:.1f}")
