"""Rank and CQI in single reports, against plain float64 linear algebra."""

import json
from dataclasses import replace

import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports, sgcs
from csilink.adaptation.cqi import BETA, EFFICIENCY, THRESHOLD_DB
from csilink.channel.noise import estimate, unit_power
from csilink.errors import MalformedReportError, OptionError, ReportError
from tests import channels
from tests.channels import plain_rate, plain_sinr
from tests.plugins import Ports

MACRO, ETYPE2, TYPE1 = "macro-8x2-dualpol", "etype2-c3-8x2-dualpol", "type1-8x2-dualpol"
SNR_DB = np.linspace(-20, 15, 48)


@pytest.fixture(scope="module")
def macro():
    return unit_power(channels.macro())


def whole(model, links, panel=None, **options):
    reports = Encoder.load(model, panel).encode(links, **options)
    return reports, Decoder.load(model).read(reports)


def plain_cqi(sinr):
    effective = -BETA * np.log(np.exp(-sinr.reshape(-1, 1) / BETA).mean(axis=0) + 1e-300)
    return np.flatnonzero(effective >= 10 ** (THRESHOLD_DB / 10))[-1]


@pytest.mark.parametrize(("model", "bits"), [(MACRO, 64), (MACRO, 256), (ETYPE2, 256), (TYPE1, 64)])
def test_auto_gets_nearly_the_rate_of_the_best_rank(macro, model, bits):
    def rates(**options):
        _, csi = whole(model, macro, bits=bits, snr_db=SNR_DB, **options)
        links = zip(macro, csi.precoders, csi.rank, SNR_DB, strict=True)
        return [plain_rate(plain_sinr(h, w[..., :rank], snr)) for h, w, rank, snr in links]

    fixed = np.array([rates(rank=rank) for rank in range(1, 5)])
    assert np.sum(rates(rank="auto")) > 0.98 * fixed.max(axis=0).sum()


@pytest.mark.parametrize("snr_db", [10, 20])
def test_auto_gets_nearly_the_most_that_one_codeword_carries(city, snr_db):
    """Most of these links have one strong path, and a weak layer holds a whole codeword back."""

    def carried(rank):
        _, csi = whole("universal", city[::3], "8x4", bits=128, rank=rank, snr_db=snr_db)
        return csi.rank * EFFICIENCY[csi.cqi]

    assert carried("auto").sum() > 0.97 * np.max([carried(r) for r in range(1, 5)], axis=0).sum()


@pytest.mark.parametrize("rank", [1, 3, "auto"])
def test_cqi_is_that_of_the_decoded_precoder_on_every_frequency(rng, macro, rank):
    links = unit_power(macro.repeat(2, axis=1) + 0.3 * channels.noise(rng, 48, 26, 4, 32))
    _, csi = whole(MACRO, links, bits=128, rank=rank, snr_db=SNR_DB, cqi="subband")
    assert len(set(csi.cqi)) > 8
    for n, own in enumerate(csi.rank):
        sinr = plain_sinr(links[n], csi.precoders[n, ..., :own].repeat(2, axis=0), SNR_DB[n])
        assert csi.cqi[n] == plain_cqi(sinr)
        offsets = np.array([plain_cqi(some) for some in sinr.reshape(13, -1)]) - csi.cqi[n]
        assert csi.subband_cqi[n].tolist() == (csi.cqi[n] + offsets.clip(-1, 2)).tolist()


def test_every_cqi_needs_more_than_shannon_and_less_than_4_db_more():
    gap_db = THRESHOLD_DB[1:] - 10 * np.log10(2 ** EFFICIENCY[1:] - 1)
    assert ((gap_db > 0.5) & (gap_db < 4)).all()
    assert EFFICIENCY[[1, 15]] == pytest.approx([0.1523, 7.4063], abs=1e-4)


def test_the_header_lies_inside_the_budget_and_in_front_of_an_ordinary_report(macro):
    reports, csi = whole(MACRO, macro, bits=100, rank="auto", snr_db=SNR_DB)
    assert set(csi.rank) == {1, 2, 3, 4}
    assert {len(report) for report in reports} == {100}
    assert [int(report[:2], 2) + 1 for report in reports] == csi.rank.tolist()
    assert [int(report[2:6], 2) for report in reports] == csi.cqi.tolist()
    plain = Reports(reports.pairing_id, csi.rank, [report[6:] for report in reports], bits=94)
    np.testing.assert_array_equal(Decoder.load().decode(plain), csi.precoders)
    assert csi.subband_cqi is None
    assert whole(MACRO, macro)[1].cqi is None


@pytest.mark.parametrize("model", [MACRO, ETYPE2, f"auto:{MACRO}"])
def test_only_the_bitstrings_depend_on_the_channels(rng, macro, model):
    one_path = channels.noise(rng, 3, 1, 1, 32).repeat(13, axis=1)
    (a, low), (b, high) = (
        whole(model, links, bits=[150, 220, 180], rank="auto", snr_db=25)
        for links in (one_path, macro[:3])
    )
    assert low.rank.tolist() == [1, 1, 1]
    assert high.rank.min() > 1
    assert a.to_dict() | {"reports": None} == b.to_dict() | {"reports": None}
    assert low.precoders.shape == high.precoders.shape == (3, 13, 32, 4)
    assert not low.precoders[..., 1:].any()


def test_max_rank_the_budget_and_the_receive_antennas_cap_the_rank(macro):
    reports, csi = whole(MACRO, macro[:4], bits=300, rank="auto", snr_db=35, max_rank=[1, 2, 3, 9])
    assert csi.rank.tolist() == reports.max_rank == [1, 2, 3, 4]
    least = Encoder.load(MACRO).codec.budget(3).least
    assert whole(MACRO, macro, bits=least + 5, rank="auto", snr_db=35)[1].rank.max() == 2
    two = macro.reshape(48, 26, 2, 32)
    assert whole(MACRO, two, bits=300, rank="auto", snr_db=35)[1].rank.max() == 2


def test_noise_power_keeps_the_path_loss_that_snr_db_takes_out(macro):
    _, expected = whole(MACRO, macro, rank="auto", snr_db=SNR_DB)
    faded = macro * 10 ** (SNR_DB / 20 - 6)[:, None, None, None]
    for options in ({"noise_power": 1e-12}, {"snr_db": SNR_DB}):
        _, csi = whole(MACRO, faded, rank="auto", **options)
        assert np.mean(csi.rank == expected.rank) > 0.95
        assert np.mean(csi.cqi == expected.cqi) > 0.9
    assert not whole(MACRO, macro.astype(complex) * 1e-60, noise_power=1e-30)[1].cqi.any()


def test_denoising_serves_the_precoder_and_the_cqi_in_any_port_order(rng, macro):
    estimates, order = estimate(macro, -5.0, rng), rng.permutation(32)
    true = whole(MACRO, macro, bits=256, snr_db=-5)[1]
    raw = whole(MACRO, estimates, bits=256, snr_db=-5)[1]
    clean = whole(MACRO, estimates, bits=256, snr_db=-5, denoise_snr_db=[-5] * 48)[1]
    assert sgcs(macro, clean.precoders).mean() > sgcs(macro, raw.precoders).mean() + 0.1
    assert abs(clean.cqi - true.cqi).mean() < min(1, abs(raw.cqi - true.cqi).mean())
    shuffled = estimates[..., order.argsort()]
    _, csi = whole(MACRO, shuffled, bits=256, snr_db=-5, denoise_snr_db=-5, ports=order.tolist())
    np.testing.assert_array_equal(csi.precoders[:, :, order], clean.precoders)


def test_an_empty_channel_has_no_rank_and_no_cqi(macro):
    links = macro[:2].copy()
    links[0] = 0
    reports, csi = whole(ETYPE2, links, rank="auto", snr_db=10, cqi="subband")
    assert (reports[0], csi.rank[0], csi.cqi[0]) == ("", 0, 0)
    assert not csi.precoders[0].any()
    assert not csi.subband_cqi[0].any()
    assert csi.cqi[1] > 0


def test_a_plug_in_gets_rank_and_cqi(macro):
    reports = Encoder(Ports(), "8x2-dualpol").encode(macro, 40, "auto", snr_db=SNR_DB + 15)
    csi = Decoder(Ports()).read(reports)
    assert (reports.max_rank, set(csi.rank)) == (2, {1, 2})


@pytest.mark.parametrize("rank", ["auto", 2])
def test_whole_reports_survive_json_packets_slices_and_joins(macro, rank):
    options = {"max_rank": [2, 4, 3]} if rank == "auto" else {}
    reports, csi = whole(ETYPE2, macro[:3], rank=rank, snr_db=12, cqi="subband", **options)
    assert Reports.from_json(json.dumps(reports.to_dict())) == reports
    assert Reports.from_bytes(reports.to_bytes(), reports.pairing_id) == reports
    assert Reports.from_bytes(reports.to_bytes(), reports.pairing_id, rank) == reports
    assert reports[:1] + reports[[1, 2]] == reports
    assert Decoder.load().read(reports[1:]).cqi.tolist() == csi.cqi[1:].tolist()
    plain = Encoder.load(ETYPE2).encode(macro[:1], rank=2)
    with pytest.raises(ReportError, match="their like"):
        reports + plain
    with pytest.raises(ReportError, match="their like"):
        Reports.from_bytes(reports.to_bytes() + plain.to_bytes(), reports.pairing_id)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda text: "11" + text[2:],
            r"indicates rank 4, where its cap and 90 bits allow \[1, 2, 3\]",
        ),
        (lambda text: text[:5], "wrong length: 5 bits"),
        (lambda text: text[:-1], "wrong length: 83 bits, not 84.*behind its header"),
        (lambda text: text + "0", "wrong length: 91 bits"),
        (lambda text: " " + text[1:], "only 0 and 1"),
    ],
)
def test_malformed_headers_are_refused(macro, spoil, message):
    reports, _ = whole(MACRO, macro[:2], bits=90, rank="auto", max_rank=3, snr_db=0)
    with pytest.raises(MalformedReportError, match=f"Report 1 .*{message}"):
        Decoder.load().read(replace(reports, bitstrings=[reports[0], spoil(reports[1])]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": "auto"}, r"Give snr_db \(--snr-db\) or noise_power"),
        ({"cqi": "subband"}, r"Give snr_db \(--snr-db\) or noise_power"),
        ({"rank": "best", "snr_db": 0}, "whole number or"),
        ({"snr_db": 0, "noise_power": 1}, "not both"),
        ({"snr_db": 0, "cqi": True}, 'cqi takes "wideband" or "subband"'),
        ({"snr_db": float("nan")}, "snr_db lies from"),
        ({"snr_db": "10"}, "takes a number"),
        ({"snr_db": [1, 2, 3]}, "3 values for 2 reports"),
        ({"noise_power": [1, 0]}, "noise_power lies from"),
        ({"rank": 2, "max_rank": 2}, "cannot go with a fixed rank"),
        ({"rank": "auto", "snr_db": 0, "max_rank": 0}, "max_rank lies from 1 up"),
        ({"rank": "auto", "snr_db": 0, "bits": 24}, "needs 27, of which 6 are for the rank"),
    ],
)
def test_options_that_cannot_be_met_are_refused(macro, options, message):
    with pytest.raises(OptionError, match=message):
        Encoder.load(MACRO).encode(macro[:2], **options)
