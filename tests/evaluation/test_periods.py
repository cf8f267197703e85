"""Over time, every row has the same bits a second, and its own best period."""

import csv
import json

import numpy as np
import pytest

from csilink import Decoder, Encoder, evaluate, sgcs
from csilink.codecs.codebooks.names import codebooks
from csilink.evaluation.curves import frontier
from csilink.panel import Panel
from tests.moving import PANEL, Chained, moving

OPTIONS = {"panel": PANEL, "stream": True}


@pytest.fixture(scope="module")
def walking():
    return moving(48, ues=4)


@pytest.fixture(scope="module")
def fair(walking, tmp_path_factory):
    file = tmp_path_factory.mktemp("periods") / "scores.csv"
    pairs = [("universal", f"etype2-{PANEL}@32")]
    options = {"bits": 32, "warm_up": 16, "compare": pairs, "per_sample": file}
    return evaluate(walking, "universal", **OPTIONS, **options), file


def by_hand(model, channels, first, **options):
    """Mean SGCS from the step `first` on, and the mean bits of those steps."""
    sender = Encoder.load(model, panel=PANEL).stream(**options)
    receiver, found = Decoder.load(model).stream(), []
    for step in channels.swapaxes(0, 1):
        reports = sender.encode(step)
        csi = receiver.read(reports)
        sender.lost(~csi.fresh, ago=0)
        found.append([sgcs(step, csi.precoders).mean(), np.mean([len(one) for one in reports])])
    return np.mean(found[first:], axis=0)


def test_each_row_is_the_stream_that_it_names(fair, walking):
    ours, single, *books = [*fair[0].results, *fair[0].baselines]
    for row in (ours, *books):
        found = by_hand(row.model, walking, 16, bits=row.report_bits, every=row.every)
        assert [row.sgcs, row.mean_bits] == pytest.approx(found, abs=1e-3)
    for row in (ours, single, *books):
        assert row.max_bits <= row.budget == 32
        assert row.sgcs == row.sgcs_by_every[row.every] == max(row.sgcs_by_every.values())
    assert list(ours.sgcs_by_every) == [1, 2, 4, 8]
    assert single.every > 1


def test_no_combination_and_period_beats_the_rival_that_is_shown(fair, walking):
    books = [book.name for book in codebooks(Panel.of(PANEL), 13) if book.combination]
    each = evaluate(walking, books, bits=32, warm_up=16, baselines=False, **OPTIONS).results
    best, shown = max(each, key=lambda row: row.sgcs), fair[0].baselines[1]
    assert (shown.model, shown.every, shown.sgcs) == (best.model, best.every, best.sgcs)
    assert 1 - shown.sgcs < 0.6 * (1 - each[0].sgcs)


def test_the_gain_and_needs_rest_on_the_best_period(fair):
    summary = fair[0]
    (ours,), (_, etype2, doppler) = summary.results, summary.baselines
    versus = ours.versus_etype2
    assert (versus.reference, versus.every) == (etype2.model, etype2.every)
    assert versus.gain_percent == pytest.approx(100 * (ours.sgcs / etype2.sgcs - 1))
    assert summary.comparisons[0].gain_percent_ci95 == versus.gain_percent_ci95
    assert f"c{versus.combination}/{versus.every}" in str(summary)
    # At every step, eType II cannot do with so few.
    assert doppler.versus_etype2.bits_for_same_sgcs < 41
    assert summary.etype2_curve[0].every == 8


def test_over_time_a_point_that_a_mix_of_two_others_beats_is_no_rival():
    bits, scores = np.array([10, 20, 25, 30, 40]), np.array([0.5, 0.55, 0.6, 0.8, 0.7])
    assert frontier(range(5), bits, scores) == [0, 1, 2, 3]
    assert frontier(range(5), bits, scores, mixed=True) == [0, 3]


def test_the_kept_scores_are_those_of_the_rows_shown(fair):
    summary, file = fair
    lines = list(csv.DictReader(file.read_text().splitlines()))
    for place, row in enumerate([*summary.results, *summary.baselines]):
        own = [line for line in lines if int(line["scheme"]) == place and int(line["step"]) >= 16]
        assert {line["model"] for line in own} == {row.model}
        assert np.mean([float(line["sgcs"]) for line in own]) == pytest.approx(row.sgcs, abs=1e-6)


def test_a_fast_ue_reports_more_often(fair):
    fast = moving(48, kmh=120, ues=4)
    (row,) = evaluate(fast, "universal", bits=32, warm_up=16, baselines=False, **OPTIONS).results
    assert row.every < fair[0].results[0].every


def test_every_fixes_the_period_of_any_report(cli, walking, tmp_path):
    np.save(file := tmp_path / "h.npy", walking)
    options = "--stream", "--panel", PANEL, "--model", "universal", "--no-baselines", "--json"
    summary = json.loads(cli("evaluate", file, *options, "--bits", 33.4, "--every", 3))
    (row,), first = summary["results"], summary["stream"]["warm_up"]
    assert (row["every"], row["report_bits"], first) == (3, 100, 24)
    found = by_hand("universal", walking, first, bits=100, every=3)
    assert [row["sgcs"], row["mean_bits"]] == pytest.approx(found, abs=1e-3)


@pytest.mark.parametrize(
    ("steps", "options", "first", "longest"),
    [
        (1, {}, 0, 1),
        (64, {}, 32, 8),
        (70, {"delay": 1}, 37, 8),
        (30, {"warm_up": 3}, 6, 4),
        (30, {"warm_up": 3, "every": 3}, 6, 4),
        (30, {"warm_up": 3, "every": 7}, 9, 7),
    ],
)
def test_whole_periods_of_the_second_half_are_scored(steps, options, first, longest):
    summary = evaluate(moving(steps, ues=1), Chained(), baselines=False, **OPTIONS, **options)
    assert (summary.stream.warm_up, summary.stream.periods[-1]) == (first, longest)
    assert f"steps {first} to " in str(summary)
    assert ("young" in str(summary)) == (first < 32)


def test_a_loss_strikes_the_same_steps_of_every_period(tmp_path):
    """A UE scores 0 until a report arrives, and one at every fourth step has fewer chances."""
    channels, file, blank = moving(16), tmp_path / "scores.csv", {}
    for every in (1, 4):
        options = {"every": every, "loss": 0.7, "per_sample": file, "baselines": False}
        evaluate(channels, f"type1-{PANEL}", **OPTIONS, **options)
        scores = [float(line["sgcs"]) for line in csv.DictReader(file.read_text().splitlines())]
        blank[every] = (np.reshape(scores, (16, 8)) == 0).sum(axis=0)
    assert not (blank[4] % 4).any()
    assert (blank[4] >= blank[1]).all()
    assert ((blank[4] == 0) == (blank[1] == 0)).all()
    assert 0 < np.count_nonzero(blank[1]) < 8


def test_no_row_and_no_comparison_depends_on_the_other_budgets():
    channels, options = moving(16, kmh=30, ues=2), {"loss": 0.1, "estimation_snr_db": 5} | OPTIONS
    alone, among = (evaluate(channels, Chained(), bits=b, **options) for b in (48, [48, 32]))
    assert alone.results == among.results[:1]
    assert alone.baselines == among.baselines[::2]
