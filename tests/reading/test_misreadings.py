"""Files that a wrong reading would give a plausible score. No refusal may lead to one."""

import json
import re

import numpy as np
import pytest

from csilink import Encoder, evaluate, read_channels
from csilink.channel.noise import unit_power
from csilink.errors import ChannelError, OptionError
from tests import channels
from tests.channels import noise, singular_vectors

MODEL = "etype2-c1-4x2"


@pytest.fixture(scope="module")
def clean():
    """Two receive antennas, which a real array's axis of two could as well be."""
    return unit_power(channels.city("4x2", 52)[::5, :, :2][:40])


@pytest.fixture
def refusal(cli_error, tmp_path):
    def save_and_evaluate(array, *options):
        np.save(tmp_path / "h.npy", array)
        return cli_error("evaluate", tmp_path / "h.npy", "--model", MODEL, *options)

    return save_and_evaluate


def listed(refusal):
    return re.findall(r"(--\S+ \S+(?: --\S+ \S+)*) \(", refusal)


def parts(h, axis=-1):
    return np.stack([h.real, h.imag], axis)


def test_interleaved_integers_are_read_with_one_option(clean, refusal, cli, tmp_path):
    whole = np.round(2000 * parts(clean)).astype(np.int16)
    (options,) = listed(refusal(whole.transpose(0, 2, 3, 1, 4).reshape(40, 2, 8, 104)))
    assert options == "--axes report,rx,tx,subband+part"
    np.save(tmp_path / "clean.npy", clean)
    found, true = (
        json.loads(cli("evaluate", *words, "--model", MODEL, "--no-baselines", "--json"))
        for words in ([tmp_path / "h.npy", *options.split()], [tmp_path / "clean.npy"])
    )
    assert found["results"][0]["sgcs"] == pytest.approx(true["results"][0]["sgcs"], abs=1e-3)


@pytest.mark.parametrize(
    ("axis", "axes"), [(1, "report,part,subband,rx,tx"), (3, "report,subband,rx,part,tx")]
)
def test_two_antennas_are_told_from_two_parts(clean, refusal, axis, axes):
    assert listed(refusal(parts(clean, axis))) == [f"--axes {axes}"]


def test_real_parts_alone_are_offered_no_reading(clean, refusal):
    assert "would fit" not in refusal(clean.real)


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (abs, ""),
        (abs, "--stream"),
        (abs, "--axes report,subband,part,tx"),
        (lambda h: abs(h) / abs(h).max(), ""),
        (lambda h: abs(h).astype(complex), ""),
        (lambda h: 20 * np.log10(abs(h)) - 90, ""),
        (lambda h: np.stack([abs(h), np.angle(h)], -1), "--axes report,subband,rx,tx,part"),
        (lambda h: np.stack([abs(h), np.angle(h)], -1), ""),
        (lambda h: np.round(128 + 20 * parts(h)).astype(np.uint8), ""),
    ],
)
def test_magnitudes_are_refused_for_their_phases(clean, refusal, saved, options):
    found = refusal(saved(clean), *options.split())
    assert "needs phases" in found
    assert "--" not in found


def test_delay_taps_are_not_offered_as_frequencies(clean, refusal):
    found = refusal(np.fft.ifft(clean, axis=1)[:, :24])
    assert "delays" in found
    assert "would fit" not in found


def test_steps_in_time_do_not_rule_out_the_true_frequencies(rng, refusal):
    found = listed(refusal(noise(rng, 3, 26, 16, 2, 8)))
    assert "--axes report,report,subband,rx,tx --subbands 13" in found


def test_precoders_are_not_offered_as_channels(clean, refusal):
    assert listed(refusal(singular_vectors(clean, 2))) == [
        "--layout eigenvectors --axes report,subband,tx,report"
    ]


def test_eigenvectors_behind_idle_reports_are_still_noticed(clean, refusal):
    vectors = singular_vectors(clean)[..., 0]
    vectors[:10] = 0
    assert listed(refusal(vectors)) == ["--layout eigenvectors"]


def test_several_axes_may_be_named_tx(clean, refusal, tmp_path):
    found = refusal(clean.reshape(4, 10, 52, 2, 4, 2))
    assert listed(found) == ["--axes report,report,subband,rx,tx,tx"]
    assert "Several axes may be named tx" in found
    assert "Several axes may be named tx" in refusal(clean.reshape(4, 10, 52, 2, 2, 2, 2))
    np.save(tmp_path / "h.npy", clean.reshape(4, 10, 52, 2, 4, 2).transpose(4, 0, 1, 3, 5, 2))
    np.testing.assert_array_equal(
        read_channels(tmp_path / "h.npy", axes="tx,ue,time,rx,tx,frequency"), clean
    )


@pytest.mark.parametrize("axes", ["report,subband+tx", "report+part,subband,tx", "part,tx+part,rx"])
def test_only_the_parts_share_an_axis(tmp_path, axes):
    np.save(tmp_path / "h.npy", np.ones((2, 2, 2)))
    with pytest.raises(OptionError, match="are not axes"):
        read_channels(tmp_path / "h.npy", axes=axes)


def test_an_odd_axis_holds_no_two_parts(rng, refusal):
    odd = rng.normal(size=(5, 27, 8))
    assert "as many imaginary" in refusal(odd, "--axes", "report,subband+part,tx")


def test_dropped_frames_are_counted_and_keep_their_places(clean, refusal, cli, tmp_path):
    holes, dropped = clean.copy(), [3, 17, 18]
    holes[dropped[:2]], holes[18, 5, 1, 2] = np.nan, np.inf
    assert re.search(r"in 3 of 40 channels.*\(3, 0, 0, 0\).*--zero-nan", refusal(holes))
    encoder = Encoder.load(MODEL)
    expected = ["" if n in dropped else bits for n, bits in enumerate(encoder.encode(clean))]
    assert list(encoder.encode(read_channels(tmp_path / "h.npy", zero_nan=True))) == expected
    found = json.loads(
        cli("evaluate", tmp_path / "h.npy", "--model", MODEL, "--zero-nan", "--json")
    )
    others = evaluate(np.delete(clean, dropped, axis=0), [MODEL])
    assert found["results"][0]["sgcs"] == pytest.approx(others.results[0].sgcs)


def test_nan_is_counted_past_the_first_chunk_and_named_by_its_step(rng, refusal):
    links = noise(rng, 30, 20, 13, 1, 8)
    links[[2, 29], [7, 19], 4] = np.nan
    assert re.search(r"in 2 of 600 channels.*= \(2, 7, 4, 0, 0\)", refusal(links, "--stream"))


def test_nan_in_every_channel_is_not_advised_away(clean):
    guarded = clean.copy()
    guarded[:, 0] = np.nan
    with pytest.raises(ChannelError, match=r"in 40 of 40 channels.*0\)\.$"):
        Encoder.load(MODEL).encode(guarded)


def test_one_of_a_thing_is_counted_in_the_singular(rng, refusal):
    assert "(1 channel, 2 rx, 13 frequencies)" in refusal(noise(rng, 1, 13, 8, 2))
