"""From counts to figures with intervals, and each model set against each family of codebooks."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import stats

from csilink_sim.counts import Counts
from csilink_sim.results import Figure, Match, Throughput, ThroughputGain
from csilink_sim.schemes import Scheme

_RESAMPLES = 1000


def result(scheme: Scheme, counts: Counts, counted_ms: int, period_ms: int) -> Throughput:
    """`counts` are this scheme's alone: (drop, ...)."""
    mbps, ranks = counts.bits / counted_ms / 1000, counts.ranks.sum(axis=0)[1:]
    # The same drops are drawn for every scheme.
    drawn = np.random.default_rng(0).integers(len(mbps), size=(_RESAMPLES, len(mbps)))
    low, high = np.percentile([np.percentile(mbps[some], 5) for some in drawn], [2.5, 97.5])
    bits = counts.uplink_bits.sum() / counts.reports.sum()
    return Throughput(
        scheme=scheme.name,
        family=scheme.family,
        role=scheme.role,
        budget=scheme.budget,
        uplink_bps=None if scheme.role == "bound" else 1000 * bits / period_ms,
        cell_mbps=_mean(mbps.sum(axis=1)),
        ue_mean_mbps=mbps.mean(),
        ue_p5_mbps=Figure(value=np.percentile(mbps, 5), ci95=(low, high)),
        bler=counts.lost_blocks.sum() / max(counts.blocks.sum(), 1),
        ranks=(ranks / max(ranks.sum(), 1)).tolist(),
        layers=counts.layers.mean() / counted_ms,
    )


def compare(
    results: Sequence[Throughput], by_drop: np.ndarray
) -> tuple[list[ThroughputGain], list[Match]]:
    """by_drop: (scheme, drop), in any unit. Curves are straight between points, in log bits."""
    bps, means = np.array([one.uplink_bps or 1 for one in results]), by_drop.mean(axis=1)
    curves: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in np.argsort(bps, kind="stable"):
        curve = curves[results[row].role][results[row].family]
        # A point that more bits have made no better is left out.
        if not curve or means[row] > means[curve[-1]]:
            curve.append(int(row))

    gains, matches = [], []
    for row, one in enumerate(results):
        for family, curve in curves["baseline"].items() if one.role == "model" else ():
            spent = [other for other, its in zip(bps, results, strict=True) if its.family == family]
            at = max(bps[row], min(spent))
            theirs = np.array(
                [np.interp(np.log(at), np.log(bps[curve]), drop) for drop in by_drop[curve].T]
            )
            if theirs.any() and at <= max(spent):
                percent = _gain(by_drop[row], theirs)
                gains.append(
                    ThroughputGain(
                        scheme=one.scheme,
                        budget=one.budget,
                        over=family,
                        reference_bps=at,
                        percent=percent,
                    )
                )
        for family, curve in curves["model"].items() if one.role == "baseline" else ():
            low, high = means[curve[0]], means[curve[-1]]
            matches.append(
                Match(
                    codebook=one.scheme,
                    codebook_bps=bps[row],
                    model=family,
                    model_bps=np.exp(np.interp(means[row], means[curve], np.log(bps[curve]))),
                    bound="at most" if means[row] < low else "over" if means[row] > high else None,
                )
            )
    return gains, matches


def _mean(values: np.ndarray) -> Figure:
    mean, margin = values.mean(), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return Figure(value=mean, ci95=(mean - margin, mean + margin))


def _gain(ours: np.ndarray, theirs: np.ndarray) -> Figure:
    """The ratio of the means, less one, with the interval of its first-order expansion."""
    ratio = ours.mean() / theirs.mean()
    return _mean(100 * (ratio - 1 + (ours - ratio * theirs) / theirs.mean()))
