import csv

import numpy as np
import pytest
from matplotlib import rc_context

from csilink import Channels, evaluate
from csilink.errors import CsilinkError
from csilink.formats.tables import tabulate
from tests import channels
from tests.channels import plain_interval, plain_sgcs, scores, singular_vectors, through
from tests.plugins import Ports, PortsCodec


def test_any_two_rows_get_a_paired_interval(city):
    pairs = [("urban-8x4@73", "paper"), (0, "urban-8x4@45")]
    summary = evaluate(city, ["urban-8x4", "paper"], bits=[45, 73], compare=pairs, baselines=False)
    ours, theirs = scores("urban-8x4", city, bits=73), scores("paper", city)
    first, same = summary.comparisons
    assert (first.scheme, first.reference) == ("urban-8x4@73", "paper@45")
    assert first.gain_percent_ci95 == pytest.approx(plain_interval(ours, theirs), abs=1e-3)
    assert same.gain_percent_ci95 == pytest.approx((0, 0), abs=1e-4)
    assert f"urban-8x4@73      paper@45  {first.gain_percent:+.1f}% +-" in str(summary)


def test_precoders_are_taken_in_the_channels_own_port_order(city, rng):
    shuffle = rng.permutation(32)
    own = {"best": (singular_vectors(city[..., shuffle]), 100)}
    summary = evaluate(city[..., shuffle], "paper", ports=shuffle.argsort(), precoders=own)
    found = [result.sgcs for result in summary.results]
    assert found == pytest.approx([scores("paper", city).mean(), 1], abs=1e-5)


def test_a_model_of_any_geometry_meets_etype2_on_128_ports():
    some = channels.city("16x8", 18)[:12]
    summary = evaluate(some, Ports(), panel="16x8", rank=2, snr_db=10)
    assert (summary.subbands, summary.results[0].versus_etype2.combination) == (18, 1)
    row = {result.model: result for result in summary.baselines}["etype2-c7-16x8-sb18"]
    expected = plain_sgcs(some, through(row.model, some, rank=2)[1])
    assert row.layers[0].sgcs == pytest.approx(expected[:, 0].mean(), abs=1e-5)


def test_a_codec_that_works_in_place_spoils_no_other_row(city):
    class InPlace(PortsCodec):
        def encode(self, vectors, bits, effort):
            vectors[..., 1:] = 0
            return super().encode(vectors, bits, effort)

    model = Ports()
    model.bind = lambda panel, subbands: InPlace()
    spoiler, paper = evaluate(city, [model, "paper"], baselines=False).results
    assert spoiler.sgcs < 0.1
    assert paper.sgcs == pytest.approx(scores("paper", city).mean(), abs=1e-6)


@pytest.mark.parametrize("stream", [False, True])
def test_a_codec_that_decodes_nan_is_named_and_not_scored_on_the_rest(city, stream):
    class Faulty(PortsCodec):
        def decode(self, reports, rank):
            columns = super().decode(reports, rank)
            columns[0, 0, 0] = np.nan
            return columns

    model = Ports()
    model.bind = lambda panel, subbands: Faulty()
    with pytest.raises(CsilinkError, match="'ports' decoded a precoder that holds NaN"):
        evaluate(city[:4, None] if stream else city[:4], model, panel="8x4", stream=stream)


@pytest.mark.parametrize(("name", "cell"), [("=1+1", "'=1+1"), ("_a$^$b", "_a$^$b")])
def test_a_plug_ins_name_stays_text(city, tmp_path, name, cell):
    model, files = Ports(), {"per_sample": tmp_path / "s.csv", "plot": tmp_path / "p.svg"}
    model.name = name
    with rc_context({"svg.fonttype": "none"}):
        evaluate(city[:2], model, panel="8x4", baselines=False, **files)
    rows = csv.DictReader(files["per_sample"].read_text().splitlines())
    assert [row["model"] for row in rows] == [cell, cell]
    assert f">{name}, 12 bits</text>" in files["plot"].read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"compare": [("urban-8x4", 0)], "bits": [45, 73]}, "urban-8x4@45, urban-8x4@73"),
        ({"compare": [(0, 99)]}, "99 is not a row"),
        ({"precoders": {"=SUM(A1)": (None, 9)}}, "cannot name precoders"),
        ({"precoders": {"mine": (np.ones(3), 9)}}, "must hold complex precoders"),
        ({"snr_db": np.nan}, "snr_db"),
        ({"truth": np.ones((13, 4, 32), complex)}, "The truth has 1 channels"),
        ({"plot": "scores.txt"}, "A picture is"),
    ],
)
def test_a_bad_option_is_named_before_any_work(city, options, cause):
    with pytest.raises(CsilinkError, match=cause):
        evaluate(city, "urban-8x4", progress=pytest.fail, **options)


def test_no_channels_are_not_called_all_zero(city):
    with pytest.raises(CsilinkError, match="no channels"):
        evaluate(city[:0], "paper")


def test_a_table_shows_text_as_it_is_however_narrow_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    name = "[red]:smile: " + "long " * 40 + "[/]"
    lines = tabulate([{"[b]name": name}, {"[b]name": "a", "bits": "5"}]).splitlines()
    assert lines == [f"{'[b]name':{len(name)}}  bits", name, f"{'a':{len(name)}}     5"]


def test_budgets_that_no_learned_model_meets_are_an_error(city):
    with pytest.raises(CsilinkError, match="10 bits"):
        evaluate(city[:2], panel="8x4", bits=10)
    assert evaluate(city[:2], panel="8x4", bits=[10, 45]).results[0].model == "universal"


def test_the_truth_and_the_uplink_lie_as_the_channels_do_unless_they_say_otherwise(city, rng):
    shuffle, plain = rng.permutation(32), city[:20].repeat(4, axis=1)[:, :49]
    mixed, options = plain[..., shuffle], {"baselines": False, "uplink_snr_db": 30}
    told = Channels.of(mixed).told(shuffle.argsort(), subband_size=4)

    def found(**paired):
        return [row.sgcs for row in evaluate(told, "type1-8x4", **options, **paired).results]

    assert found(truth=mixed) == pytest.approx(found(), abs=1e-6)
    assert found(uplink=mixed)[1] > 0.999
    with pytest.raises(CsilinkError, match="another port order"):
        found(uplink=Channels.of(plain).told(range(32)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precoders": {"mine": np.ones((4, 13, 32, 1), complex)}}, r"\(precoders, bits\)"),
        ({"precoders": {"mine": (np.full((4, 13, 32), np.nan + 0j), 9)}}, "a precoder with NaN"),
        ({"compare": ("paper", "paper")}, "list of pairs"),
        ({"snr_db": [0, 10]}, "snr_db is one number"),
        ({"denoise_snr_db": "Auto"}, "denoise_snr_db is one number"),
    ],
)
def test_a_likely_slip_is_told_the_right_form(city, options, cause):
    with pytest.raises(CsilinkError, match=cause):
        evaluate(city[:4], "paper", baselines=False, **options)
