"""Testbeds' own files: OpenAirInterface's recordings, and bare I and Q."""

import os

import numpy as np
import pytest

from csilink import Encoder, Reports, load_stream, read_channels
from csilink.channel.subbands import subband_edges
from csilink.errors import ChannelError, CsilinkError, FileError
from tests import channels
from tests.channels import noise
from tests.reading.files import save_hdf5, save_npy, save_oai, whole

PANEL = "2x1-dualpol"
OAI = "--panel", PANEL, "--layout", "oai"


def recorded(rng, count, blocks=51):
    return whole(noise(rng, count, blocks, 2, 4))


def record(folder, true, slots, per_frame=20, stamped=True):
    for channel, slot in zip(true, slots, strict=True):
        frame, within = divmod(slot, per_frame)
        file = save_oai(folder, channel, frame % 1024, within, 500 * slot + 1 if stamped else None)
        os.utime(file, (slot, slot))


@pytest.mark.parametrize(
    ("blocks", "fft", "size"),
    [(24, 384, 4), (51, 1024, 4), (106, 1536, 8), (162, 2048, 16), (273, 4096, 16)],
)
def test_each_block_is_read_in_rising_order_at_every_shift(rng, tmp_path, blocks, fft, size):
    true = recorded(rng, 8, blocks)
    for shift, channel in enumerate(true):
        file = save_oai(tmp_path, channel, shift, 0, 1 + shift, fft, shift)
        np.testing.assert_array_equal(read_channels(file, layout="oai"), [channel])
    found = read_channels(tmp_path, layout="oai")
    np.testing.assert_array_equal(found, true)
    assert subband_edges(found) == (*range(0, blocks, size), blocks)


def test_the_users_subbands_or_the_models_overrule_the_standards(rng, tmp_path):
    file = save_oai(tmp_path, recorded(rng, 1, 106)[0], 0, 0, fft=2048)
    for options, count in [({"subbands": 7}, 7), ({"model_subbands": 13}, 13)]:
        assert len(subband_edges(read_channels(file, layout="oai", **options))) == count + 1


@pytest.mark.parametrize(
    ("slots", "stamped"),
    [
        (range(0, 60_000, 5120), True),
        (range(20_400, 20_560, 10), True),
        (range(20_400, 20_560, 10), False),
        (range(160, 240, 5), False),
        (range(6400, 6400 + 20_480, 640), False),
    ],
    ids=["three wraps", "a wrap", "a wrap, no times", "no wrap, no times", "all round, no times"],
)
def test_a_folder_is_in_the_order_of_time(rng, tmp_path, slots, stamped):
    true = recorded(rng, len(slots))
    record(tmp_path / "csi_rs_channels", true, slots, stamped=stamped)
    (tmp_path / "csi_reports.csv").touch()
    for folder in (tmp_path, tmp_path / "csi_rs_channels"):
        np.testing.assert_array_equal(read_channels(folder, layout="oai"), true)


@pytest.mark.parametrize(("per_frame", "period"), [(10, 5), (20, 8), (20, 5), (20, 160), (80, 40)])
def test_in_a_stream_a_period_without_a_file_keeps_its_place(rng, tmp_path, per_frame, period):
    true, kept = recorded(rng, 12), np.array([0, 1, 2, 3, 6, 7, 8, 10, 11])
    slots = 1024 * per_frame + (kept - 5) * period
    record(tmp_path, true[kept], slots.tolist(), per_frame)
    np.testing.assert_array_equal(read_channels(tmp_path, layout="oai"), true[kept])
    true[[4, 5, 9]] = 0
    found = read_channels(tmp_path, layout="oai", stream=True)
    np.testing.assert_array_equal(found, true)
    assert found.steps == 12


def test_a_file_that_faded_to_zero_is_read_like_the_others(rng, tmp_path):
    true = recorded(rng, 3)
    true[0], true[1, :2] = 0, 0
    for frame, channel in enumerate(true):
        save_oai(tmp_path, channel, frame, 0, shift=5)
    np.testing.assert_array_equal(read_channels(tmp_path, layout="oai"), true)


def test_the_commands_take_a_folder(tmp_path, cli, cli_error):
    true, folder = whole(channels.city("4x1", 51)[:6]), tmp_path / "recording"
    record(folder / "csi_rs_channels", true, range(0, 60, 10))
    cli("encode", folder, *OAI, "-o", tmp_path / "r.json")
    assert Reports.load(tmp_path / "r.json") == Encoder.load(panel=PANEL).encode(
        true, subband_size=4
    )
    cli("encode", folder, *OAI, "--stream", "-o", tmp_path / "s.json")
    assert [len(step) for step in load_stream(tmp_path / "s.json")] == [1] * 6
    assert f"6 channels, panel {PANEL}, 13 subbands" in cli(
        "evaluate", folder, *OAI, "--no-baselines"
    )
    one = next(folder.rglob("*.bin"))
    assert "would replace" in cli_error("encode", folder, *OAI, "-o", one)
    for path in (folder, one):
        assert "Give --layout oai" in cli_error("evaluate", path, "--panel", PANEL)


def cut(file, kept):
    file.write_bytes(file.read_bytes()[:kept])


def partial_band(folder, channel):
    for file in folder.iterdir():
        file.unlink()
    save_oai(folder, channel * (np.arange(51) < 40)[:, None, None], 9, 0)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder, h: cut(save_oai(folder, h, 99, 0), -4), "H_f99_s0.bin is cut short"),
        (lambda folder, h: cut(save_oai(folder, h, 99, 0), 0), "H_f99_s0.bin is cut short"),
        (lambda folder, h: save_oai(folder, h[:, :1], 99, 0), "H_f99_s0.bin has other antennas"),
        (lambda folder, h: save_oai(folder, h.mT, 99, 0), "H_f99_s0.bin has other antennas"),
        (partial_band, "whole carrier"),
        (lambda folder, h: [save_oai(folder, 0 * h, frame, 0) for frame in (0, 1)], "all zero"),
        (lambda folder, h: [file.unlink() for file in folder.iterdir()], "no files named"),
    ],
)
def test_a_spoilt_recording_names_the_cause(rng, tmp_path, spoil, cause):
    true = recorded(rng, 2)
    record(tmp_path, true, [0, 20], stamped=False)
    spoil(tmp_path, true[0])
    with pytest.raises(FileError, match=cause):
        read_channels(tmp_path, layout="oai")


def test_a_recordings_receive_antennas_are_never_offered_as_ports(rng, tmp_path):
    file = save_oai(tmp_path, recorded(rng, 1)[0].mT, 0, 0)
    with pytest.raises(ChannelError, match="That is 2 ports") as refusal:
        Encoder.load(panel=PANEL).encode(read_channels(file, layout="oai"))
    assert "--axes" not in str(refusal.value)


@pytest.mark.parametrize("save", [save_npy, lambda file, h: save_hdf5(file, Data__H=h)])
def test_interleaved_int16_in_an_array_takes_one_option(city, tmp_path, save):
    true = whole(city[:9])
    parts = np.ascontiguousarray(true.transpose(0, 2, 3, 1)).view(np.float32)
    save(tmp_path / "h", parts.astype(np.int16))
    found = read_channels(tmp_path / "h", axes="report,rx,tx,subband+part")
    np.testing.assert_array_equal(found, true)


@pytest.mark.parametrize("kind", ["int8", "int16", "int32", "float32", "float64"])
def test_bare_i_and_q_are_read_as_their_type(city, tmp_path, kind):
    true = np.round(whole(city[:10]) / 40)
    true.view(np.float32).astype(kind).tofile(file := tmp_path / "h.bin")
    np.testing.assert_array_equal(read_channels(file, iq=kind, shape="13,4,32"), true)
    assert read_channels(file, iq=kind, shape="2,5,13,4,32", stream=True).steps == 5


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (bytes(400), {}, "--iq int16, and --shape"),
        (bytes(400), {"iq": "int16"}, "--shape unfolds"),
        (bytes(400), {"iq": "int16", "shape": "13,2,4"}, "100 numbers cannot take"),
        (bytes(402), {"iq": "int16"}, "inside a pair of int16"),
        (b"", {"iq": "int16"}, "empty"),
        (bytes(400), {"iq": "object"}, "not a type"),
        (bytes(400), {"iq": "int16", "key": "H"}, "another kind of file"),
        (b"\x93NUMPY" + bytes(394), {"iq": "int16"}, "without a header"),
        (bytes(400), {"layout": "oai"}, "not from OpenAirInterface"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_word_on_a_bare_file_names_the_cause(tmp_path, content, options, cause):
    (tmp_path / "h.bin").write_bytes(content)
    with pytest.raises(CsilinkError, match=cause):
        read_channels(tmp_path / "h.bin", **options)
