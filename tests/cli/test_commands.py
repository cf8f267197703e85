import json

import numpy as np
import pytest
from scipy.io import loadmat

from csilink import Reports
from tests.channels import through


@pytest.mark.parametrize("model", ["urban-8x4", "etype2-c2-8x4", "auto"])
def test_encode_and_decode_agree_with_python(cli, city, city_file, tmp_path, model):
    cli("encode", city_file, "-o", tmp_path / "r.json", "--model", model, "--rank", 2, "--bits", 99)
    cli("decode", tmp_path / "r.json", "-o", tmp_path / "w.npy")
    cli("decode", tmp_path / "r.json", "-o", tmp_path / "w.mat")
    reports, precoders = through(model, city, rank=2, bits=99)
    assert json.loads((tmp_path / "r.json").read_text()) == {"format": 1, **reports.to_dict()}
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), precoders)
    np.testing.assert_array_equal(loadmat(tmp_path / "w.mat")["W"], precoders)


def test_an_output_never_replaces_an_input(cli_error, city_file, tmp_path):
    before = city_file.read_bytes()
    (tmp_path / "link.json").symlink_to(city_file)
    for output in (city_file, tmp_path / "link.json"):
        assert "would replace" in cli_error("encode", city_file, "-o", output)
    assert city_file.read_bytes() == before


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
    assert json.loads(cli("models", "--json"))[0]["name"] == "urban-8x4"
    assert "etype2-c6-4x4-sb8" in cli("models", "--panel", "4x4", "--subbands", 8)


def test_data_writes_the_sample_without_a_ray_tracer(cli, cli_error, city, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("data", "--scene", "sample")
    np.testing.assert_allclose(np.load("sample.npy"), city, rtol=1e-4, atol=1e-9)
    assert "exists" in cli_error("data", "--scene", "sample")


def test_inspect_draws_a_users_channels(cli, city_file, tmp_path):
    assert "reports 0, 76, 152, 228" in cli("inspect", city_file, "-o", tmp_path / "s.svg")
    assert "Standardised, with EigJO" in (tmp_path / "s.svg").read_text()
