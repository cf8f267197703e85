"""The picture, the file of each report and the table say what was scored."""

import csv

import numpy as np
import pytest
from matplotlib.figure import Figure

from csilink import evaluate
from csilink.formats.tables import tabulate
from tests.channels import scores


def test_the_picture_shows_each_familys_means_and_its_nearest_budgets_spread(
    city, tmp_path, monkeypatch
):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    budgets = [73, 45]
    evaluate(city, "urban-8x4", bits=budgets, baselines=False, plot=tmp_path / "p.png")
    (means,), (spread,) = (axes.lines for axes in drawn[0].axes)
    found = {bits: scores("urban-8x4", city, bits=bits) for bits in budgets}
    expected = [(bits, found[bits].mean()) for bits in sorted(budgets)]
    np.testing.assert_allclose(means.get_xydata(), expected, atol=1e-5)
    assert spread.get_label() == "urban-8x4, 73 bits"
    sgcs, share = spread.get_data()
    assert (sgcs[0], sgcs[-1]) == (0.001, 1)
    np.testing.assert_allclose(share, (found[73] <= sgcs[:, None]).mean(axis=1), atol=0.01)


def test_the_file_numbers_each_report_past_the_first_chunk(city, tmp_path):
    some = np.concatenate([city, city[::-1]])
    evaluate(some, "paper", baselines=False, per_sample=tmp_path / "s.csv")
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [int(row["report"]) for row in rows] == list(range(len(some)))
    found = [float(row["sgcs"]) for row in rows]
    np.testing.assert_allclose(found, scores("paper", some), atol=1e-5)


@pytest.mark.parametrize(("rank", "columns"), [(1, 0), (2, 2)])
def test_layers_have_columns_only_where_there_are_several(city, rank, columns):
    table = str(evaluate(city[:8], "urban-8x4", rank=rank, baselines=False))
    assert table.count("(p5)") == columns


def test_a_receive_antenna_that_hears_nothing_changes_no_rate(city):
    deaf = city[:16].copy()
    deaf[:, :, 3] = 0
    # The SNR is by the mean power of all entries, the silent ones among them.
    four, three = (
        evaluate(some, "paper", snr_db=snr_db, baselines=False).results[0].rates
        for some, snr_db in [(deaf, 10), (deaf[:, :, :3], 10 + 10 * np.log10(4 / 3))]
    )
    assert dict(four) == pytest.approx(dict(three), abs=1e-3)


def test_columns_keep_the_order_of_the_fullest_row():
    rows = [{"model": "a", "needs": "9"}, {"model": "b", "gain": "1", "needs": "8"}]
    assert tabulate(rows).splitlines()[0].split() == ["model", "gain", "needs"]
