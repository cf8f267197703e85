import os
import subprocess
import sys

import numpy as np
import pytest

import csilink
from csilink import Decoder, Encoder, Reports, sgcs
from csilink.errors import ChannelError, OptionError, PairingError, ReportError
from tests.channels import noise, plain_sgcs, scores, through

MODELS = ["paper", "urban-8x4", "etype2-c3-8x4", "type1-8x4", "beam-8x4", "auto:urban-8x4"]


def test_the_public_names():
    link = ["Encoder", "Decoder", "Sender", "Receiver", "Reports", "Csi", "Client"]
    data = ["Channels", "Panel", "read_channels", "load_stream", "save_stream", "evaluate", "sgcs"]
    data += ["whiten", "get_include", "uplink_precoders"]
    data += ["Calibration", "calibrate"]
    codecs = ["Budget", "Codec", "Library", "Model", "load_codec"]
    errors = [name for name in vars(csilink.errors) if name.endswith("Error")]
    errors.remove("ValidationError")
    assert csilink.__all__ == sorted(link + data + codecs + errors)
    assert all(getattr(csilink, name).__name__ == name for name in csilink.__all__)


def test_an_end_states_no_pairing_id_that_its_reports_might_not_have(city):
    encoder = Encoder.load(panel="8x4")
    for end in (encoder, Decoder.load("universal", "8x4")):
        with pytest.raises(OptionError, match="for each panel and number of subbands"):
            end.pairing_id  # noqa: B018
    reports = encoder.encode(city[:2, :8])
    received = Reports.from_bytes(reports.to_bytes(), encoder.pairing_id)
    np.testing.assert_array_equal(Decoder.load().decode(received), Decoder.load().decode(reports))
    assert encoder.codec.subbands == 8
    encoder.encode(city[:2])
    with pytest.raises(OptionError, match=r"reports\.pairing_id"):
        encoder.pairing_id  # noqa: B018


def test_an_unknown_option_is_refused_with_those_that_there_are(city):
    with pytest.raises(OptionError, match="'every' is no option of a single report"):
        Encoder.load("paper").encode(city, every=2)


def test_the_core_starts_without_the_heavy_libraries():
    heavy = "{'torch', 'fastapi', 'h5py', 'matplotlib', 'scipy.io'}"
    code = f"import sys; from csilink import *; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_onnx_runtime_keeps_no_usage_events_to_send(tmp_path):
    code = "import csilink; csilink.Encoder.load('paper').encode([[[1j] * 32]] * 13)"
    # No other variables, since ONNX Runtime also stays quiet where they say that it runs in CI.
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))


@pytest.mark.parametrize("model", MODELS)
class TestEveryCodec:
    def test_precoders_have_four_axes_and_unit_columns(self, model, city):
        reports, precoders = through(model, city[0])
        assert (len(reports), precoders.shape, precoders.dtype) == (1, (1, 13, 32, 1), np.complex64)
        np.testing.assert_allclose(np.linalg.norm(precoders, axis=2), 1, atol=1e-5)

    def test_a_zero_channel_is_an_empty_report_and_a_zero_precoder(self, model, city):
        channels = city[:3].copy()
        channels[1], channels[2, 4] = 0, 0
        reports, precoders = through(model, channels)
        assert [bool(report) for report in reports] == [True, False, True]
        assert not precoders[1].any()
        assert np.isnan(sgcs(channels, precoders)[:, 0]).tolist() == [False, True, False]

    @pytest.mark.parametrize("scale", [1e-12, 1e12, np.float64(1e-200)])
    def test_scale_does_not_matter(self, model, city, scale):
        precoders = through(model, city * scale)[1]
        expected = scores(model, city).mean()
        assert plain_sgcs(city, precoders).mean() == pytest.approx(expected, abs=1e-4)

    def test_neighbours_do_not_matter(self, model, city):
        encoder = Encoder.load(model)
        assert [encoder.encode(c)[0] for c in city[:20]] == list(encoder.encode(city))[:20]

    def test_a_wrong_length_or_character_names_the_report(self, model, city):
        reports, decoder = Encoder.load(model).encode(city[:1]), Decoder.load(model)
        for bad, cause in [("1" * 1025, ""), (reports[0][:-1] + "２", "has the character")]:
            with pytest.raises(ReportError, match=f"Report 300 {cause}"):
                decoder.decode(Reports(reports.pairing_id, 1, [reports[0]] * 300 + [bad]))


def test_no_channels_give_no_reports(city):
    reports, precoders = through("urban-8x4", city[:0], rank=2)
    assert (len(reports), precoders.shape) == (0, (0, 13, 32, 2))


def test_sgcs_is_equation_3(rng):
    channels = noise(rng, 5, 13, 4, 32)
    precoders = through("urban-8x4", channels, rank=2)[1]
    np.testing.assert_allclose(
        sgcs(channels, 3j * precoders), plain_sgcs(channels, precoders), atol=1e-5
    )


def test_the_first_value_that_is_not_finite_is_named(city):
    channels = np.tile(city, (2, 1, 1, 1))
    channels[300, 2, 1, 7], channels[301] = np.inf, np.nan
    with pytest.raises(ChannelError, match=r"\(300, 2, 1, 7\)"):
        Encoder.load("paper").encode(channels)


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        (np.ones((13, 32), complex), r"this shape is \(13, 32\)"),
        (np.ones((13, 32, 4), complex), "takes 32 ports"),
        (np.ones((12, 4, 32), complex), "12 subbands"),
        (np.ones((51, 4, 32), complex), "subband size of 4"),
        (np.ones((13, 0, 32), complex), "from 1 to"),
        (np.ones((13, 4, 32)), "must be complex"),
    ],
)
def test_a_wrong_array_names_the_cause(channels, cause):
    with pytest.raises(ChannelError, match=cause):
        Encoder.load("paper").encode(channels)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("paper", {"bits": 44}, "it sends 45 bits"),
        ("paper", {"rank": 2}, "rank 1 only"),
        ("urban-8x4", {"bits": 20}, "21 to 1024"),
        ("urban-8x4", {"bits": 45.5}, "45.5"),
        ("urban-8x4", {"effort": 3}, "effort lies from 0 to 2, not 3"),
        ("urban-8x4", {"ports": [0] * 32}, "each of 0 to 31 once"),
    ],
)
def test_an_option_that_cannot_be_met_says_what_can(city, model, options, cause):
    with pytest.raises(OptionError, match=cause):
        Encoder.load(model).encode(city[0], **options)


def test_a_decoder_refuses_another_models_reports(city):
    with pytest.raises(PairingError):
        Decoder.load("urban-8x4").decode(Encoder.load("paper").encode(city[0]))


@pytest.mark.parametrize(("frequencies", "size"), [(39, None), (51, 4)])
def test_frequencies_are_grouped_by_averaging_the_gram_matrix(rng, frequencies, size):
    channels, width = noise(rng, 2, frequencies, 2, 32), size or 3
    grams = np.add.reduceat(channels.conj().mT @ channels, range(0, frequencies, width), axis=1)
    strongest = np.linalg.eigh(grams)[1][..., -1:]
    np.testing.assert_allclose(sgcs(channels, strongest, size), 1, atol=1e-4)
    encoder = Encoder.load("type1-8x4")
    assert encoder.encode(channels, subband_size=size) == encoder.encode(strongest.conj().mT)


def test_precoders_come_back_in_the_users_port_order(city, rng):
    shuffle = rng.permutation(32)
    reports, precoders = through("urban-8x4", city[..., shuffle], ports=shuffle.argsort())
    assert reports.ports == shuffle.argsort().tolist()
    np.testing.assert_array_equal(precoders, through("urban-8x4", city)[1][:, :, shuffle])


@pytest.mark.parametrize("model", ["urban-8x4", "etype2-c3-8x4", "type1-8x4"])
def test_a_rank_above_the_channels_still_gives_unit_columns(city, model):
    precoders = through(model, city[:16, :, :1], rank=4)[1]
    np.testing.assert_allclose(np.linalg.norm(precoders, axis=2), 1, atol=1e-5)
    found = sgcs(city[:16, :, :1], precoders)
    assert np.isnan(found[:, 1:]).all()
    assert found[:, 0].mean() > (0.15 if model == "type1-8x4" else 0.8)


@pytest.mark.parametrize("dtype", ["c8", ">c8", "c16", ">c16", "G"])
def test_a_channel_at_the_top_of_its_range_gets_its_own_report(rng, dtype):
    parts = rng.integers(-15, 16, (52, 4, 64))
    top = np.ldexp(parts.astype(np.finfo(dtype).dtype), np.finfo(dtype).maxexp - 4)
    channel = top.view(np.dtype(dtype).newbyteorder("=")).astype(dtype)
    encoder = Encoder.load("urban-8x4")
    expected = encoder.encode(parts.astype("f4").view("c8"), rank=2)
    encoder.encode(noise(rng, 52, 4, 32), rank=2)
    assert encoder.encode(channel, rank=2) == expected


def test_a_decoder_with_no_name_takes_whatever_is_shipped(city):
    for model in MODELS:
        reports, precoders = through(model, city[:2])
        np.testing.assert_array_equal(Decoder.load().decode(reports), precoders)
