import csv
import json

import numpy as np
import pytest

from csilink.evaluation import rates
from tests.channels import noise, plain_interval, plain_sgcs, scores, singular_vectors, through


@pytest.fixture
def evaluate(cli, city_file):
    return lambda *options, file=city_file: json.loads(cli("evaluate", file, "--json", *options))


def test_the_figures_are_those_of_real_reports(evaluate, city, tmp_path):
    np.save(tmp_path / "padded.npy", np.concatenate([city, 0 * city[:40], city]))
    summary = evaluate("--model", "etype2-c4-8x4", file=tmp_path / "padded.npy")
    (result,), (reports, precoders) = summary["results"], through("etype2-c4-8x4", city)
    expected, lengths = plain_sgcs(city, precoders), [len(report) for report in reports]
    assert (summary["panel"], summary["channels"], summary["empty_channels"]) == ("8x4", 498, 40)
    assert result["sgcs"] == pytest.approx(expected.mean(), abs=1e-6)
    fifth = np.percentile(expected, 5, method="inverted_cdf")
    assert result["layers"][0]["sgcs_p5"] == pytest.approx(fifth, abs=1e-4)
    assert (result["mean_bits"], result["max_bits"]) == pytest.approx(
        (np.mean(lengths), max(lengths))
    )


def test_the_gain_has_a_paired_interval(evaluate, city):
    summary = evaluate("--model", "urban-8x4")
    versus = summary["results"][0]["versus_etype2"]
    ours, theirs = scores("urban-8x4", city), scores(versus["reference"], city)
    assert versus["reference"] == "etype2-c1-8x4"
    assert versus["gain_percent"] == pytest.approx(
        100 * (ours.mean() / theirs.mean() - 1), abs=1e-3
    )
    assert versus["gain_percent_ci95"] == pytest.approx(plain_interval(ours, theirs), abs=1e-3)


def test_a_users_own_precoders_stand_in_the_same_table(evaluate, city, tmp_path):
    np.save(tmp_path / "c3.npy", 5 * through("etype2-c3-8x4", city)[1])
    np.save(tmp_path / "best.npy", singular_vectors(city))
    own = [f"--precoders={name}={tmp_path / name}.npy:100" for name in ("c3", "best")]
    summary = evaluate("--model", "etype2-c3-8x4", "--snr-db", "10", *own)
    codebook, copy, best = summary["results"]
    assert copy["versus_etype2"]["gain_percent_ci95"] == pytest.approx([0, 0], abs=1e-3)
    assert copy["versus_etype2"]["bits_for_same_sgcs"] == pytest.approx(
        codebook["mean_bits"], abs=0.1
    )
    assert copy["rates"] == pytest.approx(codebook["rates"], rel=1e-4)
    assert best["rates"] == pytest.approx(summary["perfect_feedback"], rel=1e-4)
    assert best["versus_etype2"]["bits_bound"] == "over"
    assert codebook["rates"]["zero_forcing_sum"] < 0.9 * best["rates"]["zero_forcing_sum"]


def test_perfect_feedback_earns_the_singular_values_of_the_normalised_channel(evaluate, city):
    power = np.mean(abs(city.astype(complex)) ** 2, axis=(1, 2, 3), keepdims=True)
    gains = np.linalg.svd(city / np.sqrt(power), compute_uv=False)[..., :2] ** 2
    summary = evaluate("--model", "urban-8x4", "--rank", "2", "--snr-db", "10", "--no-baselines")
    expected = np.log2(1 + 10 / 2 * gains).sum(axis=-1).mean()
    assert summary["perfect_feedback"]["single_user"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("scale", [1e-20, 1e25])
def test_rates_and_noise_ignore_path_loss(evaluate, city, tmp_path, scale):
    np.save(tmp_path / "scaled.npy", city * scale)
    options = "--model", "beam-8x4", "--no-baselines", "--snr-db", 10, "--estimation-snr-db", 0
    (usual,), (scaled,) = (
        evaluate(*options)["results"],
        evaluate(*options, file=tmp_path / "scaled.npy")["results"],
    )
    assert scaled["rates"] == pytest.approx(usual["rates"], rel=1e-3)


def test_zero_forcing_with_perfect_feedback_leaves_no_interference(rng):
    rows = noise(rng, 4, 1, 32)
    columns = (rows.conj() / np.linalg.norm(rows, axis=-1, keepdims=True))[:, None]
    gains = 1 / np.linalg.norm(np.linalg.pinv(rows[:, 0]), axis=0) ** 2
    found = rates.zero_forcing(rows, columns, np.array([[2, 0, 1, 3]]), 100.0)
    assert found == pytest.approx(np.log2(1 + 25 * gains).sum(), rel=1e-4)


def test_estimates_are_scored_against_the_truth(evaluate, city, city_file, rng, tmp_path):
    power = np.mean(abs(city) ** 2, axis=(1, 2, 3), keepdims=True)
    noisy = city + noise(rng, *city.shape) * np.sqrt(power * 10 / 2)
    np.save(tmp_path / "noisy.npy", noisy)
    options = "--model", "paper", "--no-baselines"
    given = evaluate(*options, "--truth", city_file, file=tmp_path / "noisy.npy")["results"][0][
        "sgcs"
    ]
    added = evaluate(*options, "--estimation-snr-db", "-10")["results"][0]["sgcs"]
    assert given == pytest.approx(plain_sgcs(city, through("paper", noisy)[1]).mean(), abs=1e-5)
    assert added == pytest.approx(given, abs=0.01)
    assert added < scores("paper", city).mean() - 0.015


def test_by_default_all_models_for_the_panel_are_tabled_kept_and_drawn(
    cli, city, city_file, tmp_path
):
    table = cli(
        "evaluate",
        city_file,
        "--panel",
        "8x4",
        "--per-sample",
        tmp_path / "s.csv",
        "--plot",
        tmp_path / "p.png",
    )
    assert "panel 8x4" in table
    with (tmp_path / "s.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    names = {row["model"] for row in rows}
    assert {"paper", "universal", "beam-8x4", "etype2-c8-8x4", "adapted-etype2-c1-8x4"} <= names
    assert "urban-8x4" not in names
    assert all(f"\n{name} " in table for name in names)
    kept = [float(row["sgcs"]) for row in rows if row["model"] == "paper"]
    np.testing.assert_allclose(kept, scores("paper", city), atol=1e-5)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--precoders", "=SUM(A1)=w.npy:9"], "NAME=W.npy:BITS"),
        (["--precoders", "mine={file}:9"], "of the shape (229, 13, 32, 1)"),
        (["--model", "paper", "--panel", "8x2-dualpol"], "paper is for the panel 8x4"),
        (["--model", "paper", "--bits", "30"], "cannot meet"),
        (["--per-sample", "{file}"], "would replace"),
    ],
)
def test_bad_options_name_the_cause(cli_error, city_file, options, cause):
    options = [option.format(file=city_file) for option in options]
    assert cause in cli_error("evaluate", city_file, "--panel", "8x4", *options)
