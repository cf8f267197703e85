"""Whole streams through `encode --stream` and `decode --stream`."""

import numpy as np
import pytest
from scipy.io import loadmat

from csilink import Decoder, Encoder, load_stream, save_stream
from csilink_cli.main import main
from tests.moving import PANEL, moving

STEPS = 12


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sent(model=None, **options):
    sender = Encoder.load(model, PANEL).stream(bits=64, **options)
    return [sender.encode(step) for step in moving(STEPS, ues=3).swapaxes(0, 1)]


@pytest.mark.parametrize(
    ("model", "lacking", "stale"),
    [
        ("universal", 0, range(6)),
        ("universal", 3, range(3, 6)),
        (f"etype2-c1-{PANEL}", 3, [3]),
    ],
)
def test_a_step_that_is_lacking_keeps_its_place(cli_error, capsys, model, lacking, stale, tmp_path):
    steps, receiver = sent(model, refresh=6), Decoder.load().stream()
    save_stream("stream.json", steps[:lacking] + steps[lacking + 1 :])
    said = f"{3 * len(stale)} of 36 precoders are stale: the file lacks 1 step"
    refusal = cli_error("decode", "stream.json", "--stream", "-o", "W.npy")
    assert said in refusal
    assert "Write .npz or .mat" in refusal
    assert [file.name for file in tmp_path.iterdir()] == ["stream.json"]
    for name in ("W.npz", "W.mat"):
        assert main(["decode", "stream.json", "--stream", "-o", name]) == 0
        assert said in capsys.readouterr().err
    expected = [receiver.decode(step, number == lacking) for number, step in enumerate(steps)]
    with np.load("W.npz") as arrays:
        np.testing.assert_array_equal(arrays["precoders"], np.stack(expected, axis=1))
        assert arrays["fresh"].tolist() == [[step not in stale for step in range(STEPS)]] * 3
        np.testing.assert_array_equal(loadmat("W.mat")["fresh"], arrays["fresh"])


def test_a_capture_from_the_middle_of_a_stream_says_where_it_begins(capsys):
    save_stream("stream.json", sent(refresh=4)[8:])
    assert main(["decode", "stream.json", "--stream", "-o", "W.npz"]) == 0
    assert "begins at step 8" in capsys.readouterr().err
    with np.load("W.npz") as arrays:
        assert (arrays["steps"].tolist(), arrays["fresh"].all()) == ([8, 9, 10, 11], True)


def test_steps_out_of_order_or_absurdly_far_apart_are_refused(cli_error, tmp_path):
    steps = sent()
    save_stream("stream.json", [steps[0], steps[2], steps[1]])
    assert "does not follow step 2" in cli_error("decode", "stream.json", "--stream", "-o", "W.npz")
    save_stream(file := tmp_path / "stream.json", steps[:2])
    file.write_text(file.read_text().replace('"step":1,', '"step":1000000000000,'))
    assert "for 6 reports" in cli_error("decode", file, "--stream", "-o", "W.npz")


def test_the_command_takes_ids_missing_estimates_drops_and_every(cli):
    channels, (missing, dropped) = moving(STEPS, ues=3), np.zeros((2, 3, STEPS), bool)
    missing[0, [0, 5]] = dropped[1, 7] = True
    channels[missing], channels[2, 3:5] = np.nan, 0
    for name, array in {"H": channels, "missing": missing, "drop": dropped}.items():
        np.save(name, array)
    options = (
        "--ues",
        "7,12,3",
        "--every",
        "1,2,1",
        "--missing",
        "missing.npy",
        "--drop",
        "drop.npy",
    )
    cli("encode", "H.npy", "--stream", "--panel", PANEL, *options, "-o", "stream.json")
    cli("decode", "stream.json", "--stream", "-o", "W.npy")
    sender, receiver = Encoder.load(panel=PANEL).stream(every=[1, 2, 1]), Decoder.load().stream()
    for step, stored in enumerate(load_stream("stream.json")):
        sender.drop([12] if step == 7 else [])
        reports = sender.encode(channels[:, step], ues=[7, 12, 3], missing=missing[:, step])
        assert (list(stored), stored.stream.ues) == (list(reports), [7, 12, 3])
        np.testing.assert_array_equal(np.load("W.npy")[:, step], receiver.decode(reports))


def test_ues_that_come_and_go_each_have_a_row(cli):
    sender, channels = Encoder.load(panel=PANEL).stream(), moving(1, ues=2)[:, 0]
    steps = [sender.encode(channels, ues=ues) for ues in ([7, 12], [5, 7], [12, 5])]
    save_stream("stream.json", steps)
    cli("decode", "stream.json", "--stream", "-o", "W.npz")
    with np.load("W.npz") as arrays:
        assert arrays["ues"].tolist() == [7, 12, 5]
        assert arrays["fresh"].astype(int).tolist() == [[1, 1, 0], [1, 0, 1], [0, 1, 1]]
        np.testing.assert_array_equal(arrays["precoders"][1, 1], arrays["precoders"][1, 0])
