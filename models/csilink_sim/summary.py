"""From counts to figures with intervals, and each model set against the codebooks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from csilink.evaluation.curves import frontier, margin, needs, ratio
from csilink_sim.feedback import UNQUANTISED, Ideal
from csilink_sim.lineup import CellRow
from csilink_sim.play import Counts
from csilink_sim.results import Estimate, Throughput, ThroughputGain, ThroughputMatch
from csilink_sim.settings import RunSettings

ANY_CODEBOOK = "any codebook"
# The model also meets the best codebook with so many times its bits.
_MORE_BITS = 3


class UeScores(NamedTuple):
    """The UEs' mean and 5th percentile: (row, 1 + drop), of all drops and then without each."""

    mean: np.ndarray
    p5: np.ndarray

    @classmethod
    def of(cls, users: Sequence[Sequence[np.ndarray]]) -> "UeScores":
        """From the throughputs of each row's UEs in each drop."""
        found = np.zeros((2, len(users), 1 + len(users[0])))
        for row, drops in enumerate(users):
            for left in range(-1, len(drops)):
                kept = np.concatenate([one for drop, one in enumerate(drops) if drop != left])
                if len(kept):
                    found[:, row, 1 + left] = kept.mean(), np.percentile(kept, 5)
        return cls(*found)


def estimate(values: np.ndarray) -> Estimate | None:
    """By the jackknife, from a figure of all drops and then without each. None if one is NaN."""
    if not np.isfinite(values).all():
        return None
    left, count = values[1:], len(values) - 1
    return Estimate.around(values[0], margin((count - 1) * (left - left.mean())) / count)


def summarise(
    rows: Sequence[CellRow], by_drop: Sequence[Sequence[Counts]], settings: RunSettings
) -> tuple[list[Throughput], list[ThroughputGain], list[ThroughputMatch], str]:
    """Each row's figures, gains and matches, and the row that the others' `gain` is over."""
    by_row = list(zip(*by_drop, strict=True))
    scores = UeScores.of([[one.user_mbps for one in drops] for drops in by_row])
    results = [
        _result(row, drops, UeScores(mean, p5), settings)
        for row, drops, mean, p5 in zip(rows, by_row, *scores, strict=True)
    ]
    gains, matches = compare(results, scores)
    reference = _reference(results)
    for row, one in enumerate(results):
        one.gain, one.p5_gain = (_percent(own[row], own[reference]) for own in scores)
    return results, gains, matches, results[reference].label


def shortlist(rows: Sequence[CellRow], drop: Sequence[Counts], settings: RunSettings) -> list[int]:
    """The rows that a search goes on with after one drop, in their order.

    Of a family of codebooks, those are its curve, and as many of the nearest as make a quarter. Of
    a model at one budget, they are its two best periods.
    """
    means = np.array([one.user_mbps.sum() / max(len(one.user_mbps), 1) for one in drop])
    log_bps = np.log([_uplink_bps(one, settings) or 1 for one in drop])
    groups, kept = defaultdict(list), list[int]()
    for row, (scheme, role, budget) in enumerate(rows):
        groups[role, scheme.family if role == "baseline" else (scheme.name, budget)].append(row)
    for (role, _), own in groups.items():
        curve, best = [], np.ones(len(own))
        if role == "baseline":
            curve = frontier(own, log_bps, means, True)
            best = np.interp(log_bps[own], log_bps[curve], means[curve])
        nearest = np.array(own)[np.argsort(-ratio(means[own], best), kind="stable")]
        kept += {*curve, *nearest[: max(2, -(-len(own) // 4))].tolist()}
    return sorted(kept)


def _uplink_bps(counts: Counts, settings: RunSettings) -> float:
    return float(1000 * counts.uplink_bits / max(counts.ranks.sum(), 1) / settings.period_ms)


def _result(
    row: CellRow, drops: Sequence[Counts], scores: UeScores, settings: RunSettings
) -> Throughput:
    summed = vars(drops[0]).keys() - {"user_mbps"}
    sums = Counts(**{name: reduce(add, (vars(one)[name] for one in drops)) for name in summed})
    cells = np.array([one.bits / one.cell_slots for one in drops])
    cells *= settings.downlink_share / settings.slot_ms / 1000
    mean, p5, reported = estimate(scores.mean), estimate(scores.p5), sums.ranks[1:]
    assert mean
    assert p5
    sent = None if isinstance(row.scheme, Ideal) else row.scheme
    return Throughput(
        scheme=row.scheme.name,
        family=row.scheme.family,
        role=row.role,
        budget=row.budget,
        every=sent.every if sent else 1,
        uplink_bps=_uplink_bps(sums, settings) if sent else None,
        cell_mbps=Estimate.around(cells.mean(), margin(cells - cells.mean()) / len(cells)),
        ue_mean_mbps=mean.value,
        ue_p5_mbps=p5,
        bler=sums.lost_blocks / max(sums.blocks, 1),
        ranks=(reported / max(reported.sum(), 1)).tolist(),
        layers=sums.layers / max(sums.busy_slots, 1),
        load=sums.busy_slots / sums.cell_slots,
    )


def compare(
    results: Sequence[Throughput], scores: UeScores
) -> tuple[list[ThroughputGain], list[ThroughputMatch]]:
    """Marks the `best` rows too. A family's curve runs straight between its best, in log bits."""
    log_bps = np.log([one.uplink_bps or 1 for one in results])
    means, periods = scores.mean[:, 0], defaultdict(list)
    families: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in np.argsort(-means, kind="stable").tolist():
        one = results[row]
        families[one.role][one.family].append(row)
        periods[one.scheme, one.budget].append(row)
        one.best = one.role in ("bound", "srs") or (
            one.role == "model" and periods[one.scheme, one.budget] == [row]
        )
    books = {
        name: frontier(rows, log_bps, means, True) for name, rows in families["baseline"].items()
    }
    ours = {name: frontier(rows, log_bps, means) for name, rows in families["model"].items()}
    rivals = [(name, [curve], 1) for name, curve in sorted(books.items())]
    every_book = [row for curve in books.values() for row in curve]
    for row in every_book:
        results[row].best = True
    if standard := frontier(every_book, log_bps, means, True):
        # A line from Type I would run far under the settings of the others that lie between.
        kinds = defaultdict(list)
        for row in every_book:
            kinds[results[row].family.startswith("type1")].append(row)
        curves = [frontier(rows, log_bps, means, True) for rows in kinds.values()]
        rivals += [(ANY_CODEBOOK, curves, times) for times in (1, _MORE_BITS)]
    rivals += [(name, [rows], 1) for name, rows in families["srs"].items()]
    top = families["bound"].get(UNQUANTISED.name)

    gains, matches = [], []
    for row, one in enumerate(results):
        for name, curves, times in rivals if one.best and one.role == "model" else ():
            wanted = log_bps[row] + np.log(times)
            curve = curves[np.argmax([np.interp(wanted, log_bps[c], means[c]) for c in curves])]
            at = np.clip(wanted, *log_bps[[curve[0], curve[-1]]])
            mean, p5 = (
                np.array([np.interp(at, log_bps[curve], some) for some in own[curve].T])
                for own in scores
            )
            if percent := _percent(scores.mean[row], mean):
                closed = _closed(scores.mean[row], mean, scores.mean[top[0]]) if top else None
                gains.append(
                    ThroughputGain(
                        scheme=one.scheme,
                        budget=one.budget,
                        over=name if times == 1 else f"{name}, {times}x the bits",
                        reference_bps=np.exp(at),
                        percent=percent,
                        p5_percent=_percent(scores.p5[row], p5),
                        gap_percent=closed,
                    )
                )
        for name, curve in ours.items() if row in standard else ():
            needed, bound = needs(means[row], log_bps[curve], means[curve])
            matches.append(
                ThroughputMatch(
                    codebook=one.label,
                    codebook_bps=np.exp(log_bps[row]),
                    model=name,
                    model_bps=np.exp(needed),
                    bound=bound,
                )
            )
    return gains, sorted(matches, key=lambda match: match.codebook_bps)


def _percent(ours: np.ndarray, theirs: np.ndarray) -> Estimate | None:
    return estimate(100 * (ratio(ours, theirs) - 1))


def _closed(ours: np.ndarray, theirs: np.ndarray, top: np.ndarray) -> Estimate | None:
    """The percentage of the gap from `theirs` to `top`, if there surely is such a gap."""
    gap = _percent(top, theirs)
    return estimate(100 * ratio(ours - theirs, top - theirs)) if gap and gap.ci95[0] > 0 else None


def _reference(results: Sequence[Throughput]) -> int:
    """The best codebook within the models' median bits, or the shortest; or else a bound."""
    ours = np.median([one.uplink_bps or 0 for one in results if one.role == "model" and one.best])

    def merit(row: int) -> tuple[bool, bool, float]:
        one, bps = results[row], results[row].uplink_bps or 0
        if one.role != "baseline":
            return False, one.role == "bound", 0
        return True, bps <= ours, one.ue_mean_mbps if bps <= ours else -bps

    return max(range(len(results)), key=merit)
