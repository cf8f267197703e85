import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports
from csilink.codecs.auto import auto
from csilink.errors import ReportError
from csilink.registry import load_codec
from tests.channels import noise, scores
from tests.plugins import Ports


@pytest.mark.parametrize("kind", ["city", "shuffled", "noise"])
@pytest.mark.parametrize(
    ("learned", "bits", "rank", "book"),
    [
        ("urban-8x4", 23, 1, "beam-8x4"),
        ("urban-8x4", 45, 1, "adapted-etype2-c1-8x4"),
        ("urban-8x4", 137, 2, "adapted-etype2-c3-8x4"),
        ("paper", 100, 1, "adapted-etype2-c4-8x4"),
        ("macro-8x2-dualpol", 65, 1, "etype2-c1-8x2-dualpol"),
    ],
)
def test_each_report_is_the_better_of_the_two(city, rng, kind, learned, bits, rank, book):
    channels = {"city": city, "shuffled": city[..., rng.permutation(32)]}.get(kind)
    channels = (
        noise(rng, 64, 13, 4, 32)
        if channels is None
        else channels[:64] + 1e-9 * noise(rng, 64, 13, 4, 32)
    )
    assert load_codec(f"auto:{learned}").codebook(bits, rank).name == book
    chosen = scores(f"auto:{learned}", channels, bits=bits, rank=rank)
    for model in (learned, book):
        assert (chosen >= scores(model, channels, bits=bits - 1, rank=rank) - 1e-4).all()


def test_a_report_is_the_choice_and_the_chosen_report_filled_out_with_zeros(city):
    offers = [Encoder.load(model).encode(city) for model in ("paper", "adapted-etype2-c3-8x4")]
    reports = Encoder.load("auto:paper").encode(city, bits=75)
    assert {report[0] for report in reports} == {"0", "1"}
    for row, report in enumerate(reports):
        assert report == (report[0] + offers[int(report[0])][row]).ljust(75, "0")


@pytest.mark.parametrize(
    ("options", "header"),
    [
        ({"snr_db": 20}, 4),
        ({"snr_db": -5, "cqi": "subband"}, 30),
        ({"rank": "auto", "snr_db": -9}, 6),
    ],
)
def test_fallbacks_are_counted_behind_rank_and_cqi(city, rng, options, header):
    encoder = Encoder.load("auto:urban-8x4")
    channels = np.concatenate([city[:8], noise(rng, 8, 13, 4, 32)])
    reports = encoder.encode(channels, bits=100 + header, **options)
    assert 0 < encoder.codec.fallbacks(reports) == sum(one[header] == "1" for one in reports) < 16


def test_it_is_no_more_nested_than_its_model():
    model = Ports()
    model.bind = lambda panel, subbands: load_codec("type1-8x4")
    assert (load_codec(auto(model), "8x4").nested, load_codec("auto", "8x4").nested) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("model", "report", "cause"),
    [
        ("auto:paper", "0" * 50 + "1", "not filled out with zeros"),
        ("auto:macro-8x2-dualpol", "1" + "0" * 21, "none fits"),
        ("auto:urban-8x4", "0" * 21, "wrong length"),
    ],
)
def test_what_no_encoder_sends_is_refused(model, report, cause):
    decoder = Decoder.load(model)
    with pytest.raises(ReportError, match=cause):
        decoder.decode(Reports(decoder.pairing_id, 1, [report]))
