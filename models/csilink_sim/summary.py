"""From counts to figures with intervals, and each model set against each family of codebooks."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from csilink.evaluation.curves import frontier, margin, needs, paired_gain
from csilink.evaluation.schemes import CodecScheme
from csilink_sim.counts import Counts
from csilink_sim.lineup import CellRow
from csilink_sim.results import Estimate, Throughput, ThroughputGain, ThroughputMatch

_RESAMPLES = 1000


def result(row: CellRow, counts: Counts, counted_ms: int, period_ms: int) -> Throughput:
    """`counts` are this scheme's alone: (drop, ...)."""
    mbps, ranks = counts.bits / counted_ms / 1000, counts.ranks.sum(axis=0)[1:]
    # The same drops are drawn for every scheme.
    drawn = np.random.default_rng(0).integers(len(mbps), size=(_RESAMPLES, len(mbps)))
    low, high = np.percentile([np.percentile(mbps[some], 5) for some in drawn], [2.5, 97.5])
    bits = counts.uplink_bits.sum() / counts.reports.sum()
    coded, cells = row.scheme if isinstance(row.scheme, CodecScheme) else None, mbps.sum(axis=1)
    return Throughput(
        scheme=row.scheme.name,
        family=coded.family if coded else row.scheme.name,
        role=row.role,
        budget=coded.bits if coded else None,
        uplink_bps=1000 * bits / period_ms if coded else None,
        cell_mbps=Estimate.around(cells.mean(), margin(cells - cells.mean()) / len(cells)),
        ue_mean_mbps=mbps.mean(),
        ue_p5_mbps=Estimate(value=np.percentile(mbps, 5), ci95=(low, high)),
        bler=counts.lost_blocks.sum() / max(counts.blocks.sum(), 1),
        ranks=(ranks / max(ranks.sum(), 1)).tolist(),
        layers=counts.layers.mean() / counted_ms,
    )


def compare(
    results: Sequence[Throughput], by_drop: np.ndarray
) -> tuple[list[ThroughputGain], list[ThroughputMatch]]:
    """by_drop: (scheme, drop), in any unit. Curves are straight between points, in log bits."""
    bps, means = np.array([one.uplink_bps or 1 for one in results]), by_drop.mean(axis=1)
    families: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in np.argsort(bps, kind="stable").tolist():
        families[results[row].role][results[row].family].append(row)

    gains, matches = [], []
    for row, one in enumerate(results):
        for family, rows in families["baseline"].items() if one.role == "model" else ():
            curve, at = frontier(rows, bps, means), max(bps[row], bps[rows[0]])
            theirs = np.array(
                [np.interp(np.log(at), np.log(bps[curve]), drop) for drop in by_drop[curve].T]
            )
            if theirs.any() and at <= bps[rows[-1]]:
                percent = Estimate.around(*paired_gain(by_drop[row], theirs, len(theirs)))
                names = {"scheme": one.scheme, "over": family}
                gains.append(
                    ThroughputGain(**names, budget=one.budget, reference_bps=at, percent=percent)
                )
        for family, rows in families["model"].items() if one.role == "baseline" else ():
            curve = frontier(rows, bps, means)
            log_bps, bound = needs(means[row], np.log(bps[curve]), means[curve])
            names = {"codebook": one.scheme, "model": family}
            matches.append(
                ThroughputMatch(
                    **names, codebook_bps=bps[row], model_bps=np.exp(log_bps), bound=bound
                )
            )
    return gains, matches
