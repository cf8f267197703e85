"""What the second release stored opens for ever. It made `stored/format-2`, which stays as it is.

Beside each file of reports, an `.npz` holds what that release read from it, with the precoders of
the first and the last subband. A stream's also says which reports were `lost`, which UEs the BS was
told to `restart` before each step, and of which steps the precoders were `kept`.
"""

import json

import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports, load_stream, sgcs
from csilink_study.results import Results
from tests.channels import STORED, city

OLD = STORED / "format-2"
SUBBANDS = [0, -1]
SINGLE = [
    "single-fixed-wideband",  # universal, with a rank and a budget for each report
    "single-fixed-subband",  # eType II
    "single-auto-wideband",  # auto, with a cap for each report
    "single-auto-subband",  # universal
    "single-type1",
    "single-ports",  # universal, in a user's port order
    "tuned-single",
]
STREAMS = [
    # 240 steps of universal: NACKs from 0 to 11 steps late and one that never comes, an idle spell,
    # a restart, refreshes, a skipped step, and a rank that grows twice and falls again.
    "stream-long",
    "stream-ranks",  # universal, with the rank "auto" and subband CQIs
    "stream-ports",
    "stream-auto",
    "stream-etype2",
    "stream-doppler",  # one skipped step has a report, and one lies between two
    "tuned-stream",
]


def decoder(stem):
    return Decoder.load(OLD / "tuned") if stem.startswith("tuned") else Decoder.load()


def stored(stem):
    with np.load(OLD / f"{stem}.npz") as arrays:
        return dict(arrays)


def assert_same(csi, expected, step=...):
    for name in ("rank", "cqi", "subband_cqi"):
        found = getattr(csi, name)
        np.testing.assert_equal(found, expected[name][step] if name in expected else None, name)


@pytest.mark.parametrize("form", ["json", "packets"])
@pytest.mark.parametrize("stem", SINGLE)
def test_single_reports_keep_their_meaning(stem, form):
    reports, expected = Reports.load(OLD / f"{stem}.json"), stored(stem)
    if form == "packets":
        packets = [bytes.fromhex(line) for line in (OLD / f"{stem}.hex").read_text().split()]
        reports = Reports.from_bytes(packets, reports.pairing_id, ports=reports.ports)
    csi = decoder(stem).read(reports)
    assert_same(csi, expected)
    np.testing.assert_allclose(csi.precoders[:, SUBBANDS], expected["precoders"], atol=1e-4)


@pytest.mark.parametrize("stem", STREAMS)
def test_a_stream_keeps_its_meaning(stem):
    receiver, expected = decoder(stem).stream(), stored(stem)
    precoders = dict(zip(expected["kept"], expected["precoders"], strict=True))
    steps = zip(load_stream(OLD / f"{stem}.json"), expected["layers"], strict=True)
    for step, (reports, layers) in enumerate(steps):
        if expected["restart"][step].any():
            receiver.restart(expected["restart"][step])
        csi = receiver.read(reports, expected["lost"][step])
        assert_same(csi, expected, step)
        assert csi.fresh.tolist() == expected["fresh"][step].tolist(), step
        assert csi.precoders.shape[3] == layers, step
        if step in precoders:
            found = csi.precoders[:, SUBBANDS]
            np.testing.assert_allclose(found, precoders[step][..., :layers], atol=1e-4)


def test_the_command_decodes_single_reports(cli, tmp_path):
    cli("decode", OLD / "single-auto-subband.json", "-o", tmp_path / "csi.npz")
    with np.load(tmp_path / "csi.npz") as csi:
        for name, expected in stored("single-auto-subband").items():
            found = csi[name][:, SUBBANDS] if name == "precoders" else csi[name]
            np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_command_decodes_a_stream_of_a_users_own_model(cli, tmp_path):
    options = "--stream", "--model", OLD / "tuned", "-o", tmp_path / "csi.npz"
    cli("decode", OLD / "tuned-stream.json", *options)
    expected = stored("tuned-stream")
    with np.load(tmp_path / "csi.npz") as csi:
        for name in ("rank", "cqi", "fresh"):
            np.testing.assert_equal(csi[name].T, expected[name])
        found = csi["precoders"].swapaxes(0, 1)[expected["kept"]][:, :, SUBBANDS]
    np.testing.assert_allclose(found, expected["precoders"], atol=1e-4)


def test_a_tuned_model_still_encodes_with_what_it_learned():
    """It was tuned on these channels, whose ports are each off by a phase."""
    channels = city("4x2", 4) * np.exp(2j * np.pi * np.random.default_rng(0).random(8))
    reports = Encoder.load(OLD / "tuned").encode(channels, bits=45, ports="down")
    assert reports.pairing_id == Reports.load(OLD / "tuned-single.json").pairing_id
    assert sgcs(channels, decoder("tuned").decode(reports)).mean() > 0.92  # universal has 0.89


def test_training_goes_on_from_a_tuned_model_on_a_ray_list(cli, tmp_path):
    options = "--from", OLD / "tuned", "--data", OLD / "rays.npz", "--minutes", 0.01
    table = cli("train", *options, "-o", tmp_path / "once more")
    assert all(f"\n{name} " in table for name in ("once-more", "tuned", "etype2-c1-4x2-sb4"))
    channels, model = city("4x2", 4), tmp_path / "once more"
    precoders = Decoder.load(model).decode(Encoder.load(model).encode(channels, bits=45))
    assert sgcs(channels, precoders).mean() > 0.95


def test_a_studys_results_open_whole():
    file = OLD / "study-results.json"
    results = Results.load(file)
    assert results.model_dump() == json.loads(file.read_text())
