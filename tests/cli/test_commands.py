import json
import re
from typing import get_args

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from csilink import Reports
from csilink.registry import DEFAULT_MODEL
from csilink_cli.arguments import Scene
from csilink_data import sets
from tests import channels
from tests.channels import STORED, macro, noise, through


@pytest.mark.parametrize("model", ["urban-8x4", "etype2-c2-8x4", "auto:urban-8x4"])
def test_encode_and_decode_agree_with_python(cli, city, city_file, tmp_path, model):
    options = "--model", model, "--panel", "8x4", "--rank", 2, "--bits", 99
    cli("encode", city_file, "-o", tmp_path / "r.json", *options)
    cli("decode", tmp_path / "r.json", "-o", tmp_path / "w.npy")
    cli("decode", tmp_path / "r.json", "-o", tmp_path / "w.mat")
    reports, precoders = through(model, city, rank=2, bits=99)
    assert json.loads((tmp_path / "r.json").read_text()) == reports.to_dict()
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), precoders)
    np.testing.assert_array_equal(loadmat(tmp_path / "w.mat")["W"], precoders)


def test_an_output_never_replaces_an_input(cli_error, city_file, tmp_path):
    before = city_file.read_bytes()
    (tmp_path / "link.json").symlink_to(city_file)
    for output in (city_file, tmp_path / "link.json"):
        assert "would replace" in cli_error("encode", city_file, "-o", output)
    assert city_file.read_bytes() == before


def test_reports_are_not_written_under_an_arrays_name(cli_error, city_file, tmp_path):
    refusal = cli_error("encode", city_file, "--panel", "8x4", "-o", tmp_path / "W.npy")
    assert "csilink decode" in refusal
    assert not (tmp_path / "W.npy").exists()


def test_a_failure_halfway_leaves_the_old_output_whole(cli_error, city, tmp_path):
    good = through("paper", city)[0]
    Reports(good.pairing_id, 1, [*good, *good, "01"]).save(tmp_path / "r.json")
    (tmp_path / "w.npy").write_bytes(b"old")
    assert "Report 458" in cli_error("decode", tmp_path / "r.json", "-o", tmp_path / "w.npy")
    assert (tmp_path / "w.npy").read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_foreign_pairing_id_asks_for_the_model(cli_error, tmp_path):
    Reports("0123456789abcdef", 1, ["0" * 45]).save(tmp_path / "r.json")
    assert "--model" in cli_error("decode", tmp_path / "r.json", "-o", tmp_path / "w.npy")


def test_models_lists_the_default_first(cli):
    assert json.loads(cli("models", "--json"))[0]["name"] == DEFAULT_MODEL
    assert "etype2-c6-4x4-sb8" in cli("models", "--panel", "4x4", "--subbands", 8)


def test_data_writes_the_sample_without_a_ray_tracer(cli, cli_error, city, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("data", "--scene", "sample")
    np.testing.assert_allclose(np.load("sample.npy"), city, rtol=1e-4, atol=1e-9)
    assert "exists" in cli_error("data", "--scene", "sample")


def test_inspect_draws_a_users_channels(cli, city_file, tmp_path):
    cli("inspect", city_file, "--panel", "8x4", "-o", tmp_path / "s.svg")
    picture = (tmp_path / "s.svg").read_text()
    assert re.findall(r"Report (\d+)", picture) == ["0", "76", "152", "228"]
    assert "Standardised, with EigJO" in picture


@pytest.mark.parametrize("command", ["evaluate", "inspect -o s.png", "train -o model --data"])
def test_no_command_assumes_a_panel(cli_error, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.save("h.npy", macro())
    refusal = cli_error(*command.split(), "h.npy")
    assert all(word in refusal for word in ("--panel", "8x2-dualpol", "4x4-dualpol", "8x4"))
    assert [file.name for file in tmp_path.iterdir()] == ["h.npy"]


def test_another_count_of_ports_lists_its_panels_and_favours_none(cli_error, rng, tmp_path):
    np.save(tmp_path / "h.npy", noise(rng, 3, 13, 2, 16))
    refusal = cli_error("evaluate", tmp_path / "h.npy", "--model", "paper")
    assert "4x2-dualpol, 8x1-dualpol, 4x4, 8x2" in refusal
    assert refusal.count("4x4") == 1


def test_the_panel_may_come_from_the_environment(cli, cli_error, tmp_path, monkeypatch):
    np.save(file := tmp_path / "h.npy", macro())
    monkeypatch.setenv("CSILINK_PANEL", "8x2-dualpol")
    assert "panel 8x2-dualpol" in cli("evaluate", file, "--bits", 21)
    assert "not 8x2-dualpol" in cli_error("evaluate", file, "--model", "paper")
    assert "beam-4x4" in cli("models", "--panel", "4x4")


def test_decode_refuses_reports_of_another_panel(cli_error, city, tmp_path):
    through("paper", city[:2])[0].save(tmp_path / "r.json")
    words = "decode", tmp_path / "r.json", "-o", tmp_path / "w.npy", "--panel", "8x2-dualpol"
    assert "for the panel 8x4" in cli_error(*words)


def test_decode_opens_reports_of_format_1(cli, tmp_path):
    stored = STORED / "reports" / "urban-8x4-125-2"
    assert json.loads(stored.with_suffix(".json").read_text())["format"] == 1
    cli("decode", stored.with_suffix(".json"), "-o", tmp_path / "w.npy")
    expected = np.load(stored.with_suffix(".npy"))
    np.testing.assert_allclose(np.load(tmp_path / "w.npy")[:, 0], expected[:, 0], atol=2e-3)


@pytest.mark.parametrize("bits", ["64,128,96", "bits.csv", "bits.txt", "bits.npy", "bits.mat"])
def test_each_report_has_its_own_bits_and_rank(cli, city, tmp_path, monkeypatch, bits):
    monkeypatch.chdir(tmp_path)
    np.save("h.npy", city[:3])
    np.save("bits.npy", [64, 128, 96])
    np.savetxt("bits.txt", [64, 128, 96])
    savemat("bits.mat", {"bits": [64.0, 128.0, 96.0]})
    (tmp_path / "bits.csv").write_bytes(b"\xef\xbb\xbf64\r\n128\r\n96\r\n")
    cli(
        "encode", "h.npy", "-o", "r.json", "--model", "urban-8x4", "--bits", bits, "--rank", "1,2,1"
    )
    cli("decode", "r.json", "-o", "w.npy")
    reports, precoders = through("urban-8x4", city[:3], bits=[64, 128, 96], rank=[1, 2, 1])
    assert Reports.load("r.json") == reports
    np.testing.assert_array_equal(np.load("w.npy"), precoders)


@pytest.mark.parametrize(
    ("text", "cause"), [("64", "1 values for 229"), ("bits\n64", "'bits'"), ("64.5", "'64.5'")]
)
def test_a_wrong_file_of_bits_names_the_cause(cli_error, city_file, tmp_path, text, cause):
    (file := tmp_path / "bits.txt").write_text(text)
    words = "encode", city_file, "--panel", "8x4", "--bits", file, "-o"
    assert cause in cli_error(*words, tmp_path / "r.json")
    assert "would replace" in cli_error(*words, file)


def test_subbands_splits_any_count_of_frequencies(cli, cli_error, tmp_path):
    np.save(tmp_path / "h.npy", wide := channels.city(subbands=48)[:9])
    words = "encode", tmp_path / "h.npy", "-o", tmp_path / "r.json", "--model", "urban-8x4"
    assert "--subbands 13" in cli_error(*words)
    cli(*words, "--subbands", 13)
    assert Reports.load(tmp_path / "r.json") == through("urban-8x4", wide, subbands=13)[0]


def test_evaluate_compares_any_two_rows(cli, cli_error, city_file):
    words = "evaluate", city_file, "--model", "urban-8x4", "--bits", "21,73", "--no-baselines"
    by_name = cli(*words, "--compare", "urban-8x4@73,urban-8x4@21")
    assert re.search(r"urban-8x4@73 +urban-8x4@21 +\+\d", by_name)
    assert cli(*words, "--compare", "1,0") == by_name
    assert "two rows" in cli_error(*words, "--compare", "urban-8x4")


def test_the_truth_may_be_another_array_of_the_same_file(cli, city, tmp_path):
    np.savez(file := tmp_path / "h.npz", estimate=city[:9], true=city[9:18])
    words = "--model", "paper", "--no-baselines", "--json"
    summary = json.loads(cli("evaluate", file, "--key", "estimate", "--truth-key", "true", *words))
    expected = channels.plain_sgcs(city[9:18], through("paper", city[:9])[1]).mean()
    assert summary["results"][0]["sgcs"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--scene sample --delay-spread-ns 30", "CDL"), ("--scene uma --sites 3", "--ues")],
)
def test_data_refuses_an_option_that_its_scene_would_ignore(cli_error, tmp_path, options, cause):
    assert cause in cli_error("data", *options.split(), "-o", tmp_path / "h.npy")


def test_data_offers_every_set():
    assert set(get_args(Scene)) == set(sets.NAMES)


def test_the_traced_sample_has_two_polarisations_too(cli, tmp_path):
    cli("data", "--scene", "sample", "--panel", "8x2-dualpol", "-o", tmp_path / "h.npy")
    dual = np.load(tmp_path / "h.npy").reshape(229, 13, 2, 2, 2, 8, 2)
    # The UE's vertical elements hear both slants of a pair as they would one vertical element.
    vertical = (dual[:, :, 0, 0, 0] + dual[:, :, 0, 0, 1]) / np.sqrt(2)
    single = channels.city("8x2")[:, :, 0].reshape(229, 13, 8, 2)
    level_db = 20 * np.log10(np.linalg.norm(vertical.reshape(229, -1), axis=1))
    expected_db = 20 * np.log10(np.linalg.norm(single.reshape(229, -1), axis=1))
    assert np.median(abs(level_db - expected_db)) < 0.5
    assert "etype2-c1-8x2-dualpol" in cli(
        "evaluate", tmp_path / "h.npy", "--model", "etype2-c1-8x2-dualpol"
    )


def test_no_list_is_overwritten_and_a_bad_mask_is_named(cli, cli_error, city, city_file, tmp_path):
    cli("encode", city_file, "--panel", "8x4", "-o", reports := tmp_path / "r.json")
    np.save(snr := tmp_path / "snr.npy", np.zeros(len(city)))
    uplink = "--uplink", city_file, "--uplink-snr-db", snr
    assert "would replace" in cli_error("decode", reports, *uplink, "-o", snr)
    assert np.load(snr).shape == (len(city),)
    np.save(steps := tmp_path / "steps.npy", city[:6].reshape(2, 3, 13, 4, 32))
    (mask := tmp_path / "m.txt").write_text("0 1 0")
    options = "--panel", "8x4", "--stream", "--missing", mask, "-o", reports
    assert "m.txt" in cli_error("encode", steps, *options)


def test_what_cannot_work_is_refused_before_the_work(cli_error, tmp_path):
    serve = "serve", "ue", "--model", "paper"
    assert "for the panel 8x4, not 8x2-dualpol" in cli_error(*serve, "--panel", "8x2-dualpol")
    array = STORED / "calibration-1" / "array.json"
    assert "for the panel 8x4, not 4x2" in cli_error(*serve, "--calibration", array)
    moving = "--scene", "uma-train", "--steps", 3, "-o", tmp_path / "h.npy"
    assert "keeps no rays" in cli_error("data", *moving)
