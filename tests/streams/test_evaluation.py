import csv
import json

import numpy as np
import pytest

from csilink import CsilinkError, Decoder, Encoder, evaluate, read_channels, sgcs
from csilink.channel.timeline import Timeline
from tests.channels import macro, singular_vectors
from tests.moving import PANEL, Chained, moving

ETYPE2, DOPPLER = f"etype2-c3-{PANEL}", f"doppler4-c3-{PANEL}"


@pytest.fixture(scope="module")
def fast():
    return moving(22, kmh=30)


def by_hand(model, channels, **options):
    """Precoders (ue, time, subband, tx, layer)."""
    sender, receiver = Encoder.load(model).stream(**options), Decoder.load(model).stream()
    return np.stack([receiver.decode(sender.encode(step)) for step in channels.swapaxes(0, 1)], 1)


def test_it_scores_each_stream_at_the_time_of_use(fast):
    options = {"ahead": 2, "denoise_snr_db": 30}
    summary = evaluate(
        fast, [ETYPE2, DOPPLER], stream=True, delay=2, warm_up=4, baselines=False, **options
    )
    for result in summary.results:
        precoders = by_hand(result.model, fast, **options)
        scores = [sgcs(fast[:, step + 2], precoders[:, step]).mean() for step in range(20)]
        np.testing.assert_allclose(result.sgcs_over_time, scores, atol=2e-3)
        assert result.sgcs == pytest.approx(np.mean(result.sgcs_over_time[4:]))
    assert summary.channels == 8 * 16
    assert "8 UEs, steps 4 to 19, delay 2, predicted 2 ahead" in str(summary)


def test_the_doppler_codebooks_bits_are_spread_over_its_periods(fast):
    (result,) = evaluate(fast[:, :8], DOPPLER, bits=32, stream=True, baselines=False).results
    assert result.budget == 32
    assert 30 < result.mean_bits <= result.max_bits <= 32


def test_single_reports_and_the_doppler_codebook_stand_beside_a_stream(fast):
    summary = evaluate(fast[:4, :16], Chained(), stream=True, snr_db=10)
    families = [result.family for result in summary.baselines]
    assert families == ["chained-single", f"etype2-{PANEL}", f"doppler-{PANEL}"]
    assert summary.results[0].sgcs == summary.baselines[0].sgcs
    assert 0 < summary.results[0].rates.single_user < summary.perfect_feedback.single_user


def test_losses_cost_more_the_later_their_nacks_come():
    def score(**options):
        options |= {"stream": True, "baselines": False, "every": 1, "warm_up": 0}
        steps = macro().reshape(4, 12, 13, 4, 32)
        return evaluate(np.tile(steps, (8, 1, 1, 1, 1)), Chained(), **options).results[0].sgcs

    lossy = [score(loss=0.2, nack_delay=late) for late in (0, 3, None)]
    assert score() > lossy[0] > lossy[1] > lossy[2]
    assert score(loss=0.2, nack_delay=None, refresh=1) == lossy[0]


def test_intervals_count_ues_and_not_steps(fast):
    def margin(channels):
        summary = evaluate(
            channels, [ETYPE2, f"type1-{PANEL}"], stream=True, baselines=False, compare=[(0, 1)]
        )
        return np.diff(summary.comparisons[0].gain_percent_ci95)

    assert margin(fast[:, :1].repeat(9, axis=1)) == pytest.approx(margin(fast[:, :1]))


def test_a_truth_and_your_own_precoders_keep_their_time_axis(fast):
    own = {"perfect": (singular_vectors(fast[:, 1:]), 100)}
    options = {"stream": True, "precoders": own, "baselines": False}
    summary = evaluate(fast[:, :-1], ETYPE2, truth=fast[:, 1:], **options)
    assert summary.results[1].sgcs == pytest.approx(1, abs=1e-5)


def test_a_fraction_of_a_period_is_scored_on_finer_steps():
    fine = moving(np.arange(60) / 5, kmh=30)
    options = {"truth": fine[:, 4::5], "stream": True, "baselines": False, "warm_up": 8}
    held, predicted = (
        evaluate(fine[:, ::5], ETYPE2, ahead=ahead, **options).results[0].sgcs for ahead in (0, 0.8)
    )
    precoders = by_hand(ETYPE2, fine[:, ::5])
    scores = [sgcs(fine[:, 5 * step + 4], precoders[:, step]) for step in range(8, 12)]
    assert held == pytest.approx(np.mean(scores), abs=1e-4)
    assert predicted > held


def test_every_scheme_gets_the_denoiser():
    plain, denoised = (
        evaluate(macro(), ETYPE2, estimation_snr_db=-5, denoise_snr_db=told) for told in (None, -5)
    )
    for before, after in zip(plain.baselines, denoised.baselines, strict=True):
        assert after.sgcs > before.sgcs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delay": 0.5}, "whole periods"),
        ({"delay": -1}, "from 0 up"),
        ({"delay": 20, "warm_up": 2}, "none to score"),
        ({"every": 12}, "no whole period of 12 steps"),
        ({"every": 0}, "from 1 to 64"),
        ({"every": [2]}, "whole number"),
        ({"bits": 16}, "16 bits a step. Its shortest report has 62 bits, .* 2 steps"),
        ({"bits": "many"}, "takes a number"),
        ({"stream": False, "every": 2}, "need channels over time"),
        ({"loss": 2}, "probability"),
        ({"ahead": 99}, "from 0 to 32"),
        ({"stream": False, "delay": 1}, "need channels over time"),
        ({"truth": np.ones((22, 8, 13, 4, 32), complex)}, "8 steps"),
        ({"truth": np.ones((8, 13, 4, 32), complex)}, "A stream has the axes"),
    ],
)
def test_options_that_cannot_be_met(fast, options, message):
    with pytest.raises(CsilinkError, match=message):
        evaluate(fast, ETYPE2, **{"stream": True} | options)


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ((0, 1, 2, 3, 4), {}),
        ((1, 0, 2, 3, 4), {"axes": "time,ue,subband,rx,tx"}),
        ((0, 3, 4, 2, 1), {"layout": "deepmimo"}),
    ],
)
def test_the_reader_keeps_the_time_axis(fast, tmp_path, order, options):
    np.save(tmp_path / "moving.npy", fast.transpose(order))
    timeline = Timeline.of(read_channels(tmp_path / "moving.npy", stream=True, **options))
    np.testing.assert_array_equal(np.stack([*timeline.follow(range(2, 5), 3)], 1), fast[2:5, 3:])


def test_the_commands_from_data_to_precoders(cli, cli_error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CSILINK_PANEL", "8x4")
    cli("data", "--scene", "sample", "-o", "still.npy")
    cli("data", "--scene", "sample", "--steps", 3, "--period-ms", 20, "--kmh", 5, "-o", "H.npy")
    channels, model = np.load("H.npy"), "etype2-c1-8x4"
    assert channels.shape == (len(np.load("still.npy")), 3, 13, 4, 32)
    first, last = (sgcs(np.load("still.npy"), singular_vectors(channels[:, t])) for t in (0, 2))
    assert first.mean() > 0.999 > last.mean() > 0.5

    bits = np.resize([50, 64], len(channels)).tolist()
    options = "--model", model, "--bits", ",".join(map(str, bits)), "--ahead", 0.5
    cli("encode", "H.npy", "--stream", *options, "-o", "stream.json")
    for output in ("W.npy", "W.npz"):
        cli("decode", "stream.json", "--stream", "-o", output)
    np.testing.assert_allclose(np.load("W.npy"), by_hand(model, channels, bits=bits, ahead=0.5))
    with np.load("W.npz") as arrays:
        np.testing.assert_array_equal(arrays["precoders"], np.load("W.npy"))
        assert arrays["fresh"].shape == channels.shape[:2]

    options = "--model", model, "--delay", 1, "--loss", 0.1, "--no-baselines", "--json"
    printed = cli("evaluate", "H.npy", "--stream", *options, "--plot=t.png", "--per-sample=s.csv")
    assert len(json.loads(printed)["results"][0]["sgcs_over_time"]) == 2
    assert (tmp_path / "t.png").stat().st_size > 10_000
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert len({(row["ue"], row["step"]) for row in rows}) == 2 * len(channels)

    assert "--stream" in cli_error("decode", "stream.json", "-o", "W.npy")
    assert "--stream" in cli_error("encode", "H.npy", "-o", "reports.json")
    assert "time,subband,rx,tx for one" in cli_error("encode", "still.npy", "--stream", "-o", "r")
    assert "--steps" in cli_error("data", "--scene", "sample", "--kmh", 3, "-o", "other.npy")


def test_groups_of_ues_with_different_ranks_join_into_one_stream(cli, tmp_path):
    channels, ranks = moving(3, ues=130, panel="2x2", subbands=13), [1] * 129 + [2]
    source, stream, output = (tmp_path / name for name in ("H.npy", "stream.json", "W.npy"))
    np.save(source, channels)
    options = "--panel", "2x2", "--bits", 60, "--rank", ",".join(map(str, ranks))
    cli("encode", source, "--stream", *options, "-o", stream)
    cli("decode", stream, "--stream", "-o", output)
    sender, receiver = (
        Encoder.load(panel="2x2").stream(bits=60, rank=ranks),
        Decoder.load().stream(),
    )
    expected = [receiver.decode(sender.encode(step)) for step in channels.swapaxes(0, 1)]
    np.testing.assert_allclose(np.load(output), np.stack(expected, axis=1), atol=1e-4)


def test_no_row_depends_on_which_others_are_there(fast):
    options = {"stream": True, "estimation_snr_db": 5, "loss": 0.1, "bits": 64}
    models = ["universal", ETYPE2, f"doppler2-c1-{PANEL}"]
    together = evaluate(fast[:4, :9], models, panel=PANEL, **options).results
    for model, result in zip(models, together, strict=True):
        (alone,) = evaluate(fast[:4, :9], model, panel=PANEL, baselines=False, **options).results
        assert alone.sgcs_over_time == result.sgcs_over_time


def test_one_channel_is_not_channels():
    assert str(evaluate(macro()[:1], ETYPE2, baselines=False)).startswith("1 channel, ")
