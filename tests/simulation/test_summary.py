"""Gains, matches and their intervals."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from csilink_sim.lineup import CellRow
from csilink_sim.play import Counts
from csilink_sim.results import Estimate, Throughput
from csilink_sim.summary import UeScores, compare, estimate, shortlist


def row(role, family, bps, budget=None):
    none = Estimate(value=0, ci95=(0, 0))
    figures = {"cell_mbps": none, "ue_p5_mbps": none, "ue_mean_mbps": 0, "bler": 0, "layers": 0}
    names = {"scheme": family, "family": family, "role": role}
    return Throughput(**names, **figures, budget=budget, uplink_bps=bps, ranks=[])


def test_gains_and_matches_follow_each_familys_best_in_log_bits():
    scored = [
        (row("model", "ours", 25, 1), 90),
        (row("model", "ours", 200, 8), 140),
        (row("model", "ours", 200, 8), 150),
        (row("baseline", "a", 100), 110),
        (row("baseline", "a", 200), 112),
        (row("baseline", "a", 400), 130),
        (row("baseline", "b", 900), 140),
        (row("bound", "unquantised", None), 160),
    ]
    rows = [one for one, _ in scored]
    users = [[np.full(4, 1.0 * score * drop) for drop in (1, 2, 3)] for _, score in scored]
    gains, matches = compare(rows, UeScores.of(users))
    assert [one.best for one in rows] == [True, False, True, True, False, True, True, True]
    over = {gain.over: gain for gain in gains if gain.budget == 8}
    assert [gain.reference_bps for gain in over.values()] == pytest.approx([200, 900, 200, 600])
    assert over["any codebook"].percent.ci95 == pytest.approx((25, 25))
    assert over["any codebook"].gap_percent.value == pytest.approx(75)
    assert over["any codebook, 3x the bits"].p5_percent.value == pytest.approx(
        100 * (150 / 135 - 1)
    )
    assert [match.model_bps for match in matches[:2]] == pytest.approx([50, 100])


def test_a_shortlist_has_each_familys_curve_and_each_budgets_best_periods():
    # The line from (10, 50) to (1000, 100) passes (100, 75).
    scored = [("baseline", "a", None, *point) for point in [(10, 50), (1000, 100), (100, 74)]]
    scored += [("baseline", "a", None, 100, 60 + n) for n in range(9)]
    scored += [("baseline", "b", None, 100, 1), ("model", "ours", 8, 8, 1)]
    scored += [("model", "ours", 64, 64, score) for score in (80, 90, 70, 85)]
    rows, drop = [], []
    for role, name, budget, bits, score in scored:
        rows.append(CellRow(SimpleNamespace(name=name, family=name), role, budget))
        drop.append(Counts(np.full(3, 1.0 * score), uplink_bits=bits, ranks=np.ones(1)))
    assert shortlist(rows, drop, SimpleNamespace(period_ms=5)) == [0, 1, 2, 12, 13, 15, 17]


def test_the_interval_of_a_mean_is_students(rng):
    drops = rng.normal(5, 1, 6)
    found = estimate(UeScores.of([drops[:, None]]).mean[0])
    assert found.ci95 == pytest.approx(stats.t.interval(0.95, 5, drops.mean(), stats.sem(drops)))


def test_the_best_codebook_is_never_a_line_from_type_1():
    rows = [row("model", "ours", 64, 64), row("baseline", "type1", 30), row("baseline", "a", 90)]
    gains, _ = compare(
        rows, UeScores.of([[np.full(2, score)] * 2 for score in (110.0, 50.0, 100.0)])
    )
    assert [gain.percent.value for gain in gains] == pytest.approx([10, 120, 10, 10])


def test_the_best_codebook_is_type_1_where_no_other_is_better():
    rows = [row("model", "ours", 64, 64), row("baseline", "type1", 30), row("baseline", "a", 28)]
    gains, _ = compare(rows, UeScores.of([[np.full(2, one)] * 2 for one in (110.0, 100.0, 50.0)]))
    assert [gain.percent.value for gain in gains] == pytest.approx([120, 10, 10, 10])


@pytest.mark.parametrize(("tops", "share"), [((120, 121, 119), 50), ((101, 110, 101), None)])
def test_the_gap_is_given_only_where_there_surely_is_one(tops, share):
    rows = [row("model", "ours", 64, 64), row("baseline", "a", 64), row("bound", "unquantised", 0)]
    users = [[np.full(2, one) for one in drops] for drops in ([110] * 3, [100] * 3, tops)]
    gap = compare(rows, UeScores.of(users))[0][0].gap_percent
    assert (gap and gap.value) == share
