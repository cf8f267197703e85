"""A TDD BS's own estimate, alone and joined with reports."""

from functools import cache

import numpy as np
import pytest

from csilink import (
    Calibration,
    ChannelError,
    Decoder,
    Encoder,
    OptionError,
    evaluate,
    sgcs,
    uplink_precoders,
)
from csilink.channel.noise import estimate
from tests.channels import macro, plain_sgcs
from tests.moving import moving

PANEL = "8x2-dualpol"
H = macro()


def sounded(snr_db, antennas=4, channels=H):
    return estimate(channels, snr_db, np.random.default_rng(0))[:, :, :antennas]


@cache
def sent(model=None, **options):
    return Encoder.load(model, PANEL).encode(H, **options)


def scores(reports, uplink, channels=H, **options):
    """Of the report, of the SRS, and of both."""
    alone = uplink_precoders(uplink, PANEL, reports.layers, **options)
    both = Decoder.load().decode(reports, uplink=uplink, **options)
    return [
        plain_sgcs(channels, one).mean() for one in (Decoder.load().decode(reports), alone, both)
    ]


@pytest.mark.parametrize("antennas", [4, 2, 1])
@pytest.mark.parametrize("snr_db", [-20, -5, 5, 40])
@pytest.mark.parametrize(
    "options",
    [{"bits": 64}, {"bits": 128, "rank": 2, "monitor": True}, {"model": f"etype2-c3-{PANEL}"}],
)
def test_fusing_is_no_worse_than_the_better_source(options, snr_db, antennas):
    *alone, both = scores(sent(**options), sounded(snr_db, antennas), uplink_snr_db=snr_db)
    assert both > max(alone) - 0.003


@pytest.mark.parametrize("snr_db", [-5, "auto", [-5] * len(H)])
def test_two_sources_of_like_worth_gain_much(snr_db):
    *alone, both = scores(sent(bits=64), sounded(-5), uplink_snr_db=snr_db)
    assert both > max(alone) + 0.035


def test_an_exact_srs_alone_gives_the_eigenvectors():
    found = uplink_precoders(1e-9 * H, PANEL, rank=2, uplink_snr_db=100)
    assert plain_sgcs(H, found).min() > 0.999


@pytest.mark.parametrize("monitor", [False, True])
def test_a_strong_srs_that_is_stale_or_miscalibrated_is_noticed(monitor):
    before, now = moving([0, 8], kmh=10, ues=32).swapaxes(0, 1)
    errors = np.exp(1j * np.radians(35) * np.random.default_rng(1).normal(size=32))
    reports = Encoder.load(panel=PANEL).encode(now, bits=128, monitor=monitor)
    for uplink in before, now * errors:
        report, alone, both = scores(reports, sounded(20, 4, uplink), now, uplink_snr_db=20)
        assert both > report - 0.15 * (report - alone)
        assert report > alone + 0.1


def test_an_srs_from_an_array_that_is_far_from_reciprocal_is_passed_over():
    errors = np.exp(1j * np.radians(90) * np.random.default_rng(1).normal(size=32))
    report, _, both = scores(sent(bits=64), sounded(10, 4, H * errors), uplink_snr_db=10)
    assert both > report - 0.01


def test_only_the_precoder_changes_and_its_layers_are_orthonormal():
    reports, decoder = sent(bits=160, rank="auto", snr_db=5, monitor=True), Decoder.load()
    plain, fused = decoder.read(reports), decoder.read(reports, uplink=sounded(0, 2))
    assert len(set(plain.rank)) > 1
    np.testing.assert_equal(fused.indicators(), plain.indicators())
    within = np.arange(fused.precoders.shape[3]) < plain.rank[:, None, None, None]
    gram = fused.precoders.conj().mT @ fused.precoders
    assert abs(gram - np.eye(gram.shape[3]) * within).max() < 1e-3


def test_what_was_not_sounded_is_left_out_and_a_link_depends_on_no_other():
    reports, decoder, uplink = sent(bits=64), Decoder.load(), sounded(0)
    uplink[0], uplink[1, :6], uplink[2, :, 2:] = 0, 0, 0
    plain, fused = decoder.decode(reports), decoder.decode(reports, uplink)
    assert np.array_equal(fused[0], plain[0])
    assert np.array_equal(fused[1, :6], plain[1, :6])
    assert not np.allclose(fused[1, 6:], plain[1, 6:])
    for row, own in (2, uplink[2, :, :2]), (3, 1e-12 * uplink[3]):
        alone = decoder.decode(reports[row : row + 1], own)
        assert abs(np.vecdot(alone[0, ..., 0], fused[row, ..., 0])).min() > 0.999


def test_an_empty_report_gets_the_srs_alone():
    reports = Encoder.load(panel=PANEL).encode(0 * H[:2])
    assert sgcs(H[:2], Decoder.load().decode(reports, H[:2], uplink_snr_db=60)).min() > 0.999


def test_port_order_and_calibration_change_no_score():
    order, phases = np.random.default_rng(0).permutation(32), np.arange(32.0) ** 2 % 6
    uplink, ports = sounded(-5), np.argsort(order).tolist()
    array = Calibration(
        panel=PANEL, ports=ports, edges=range(14), gains_db=[0] * 32, phases=phases, slopes=[0] * 32
    )
    true, own = (one[..., order] * np.exp(1j * phases) for one in (H, uplink))
    reports = Encoder.load(calibration=array).encode(true, bits=64, ports=ports)
    both = Decoder.load(calibration=array).decode(reports, own, uplink_snr_db=-5)
    alone = uplink_precoders(own, ports=ports, calibration=array, uplink_snr_db=-5)
    found = [sgcs(true, one).mean() for one in (alone, both)]
    assert found == pytest.approx(scores(sent(bits=64), uplink, uplink_snr_db=-5)[1:], abs=0.002)
    with pytest.raises(ChannelError, match="calibration is for 13 frequencies"):
        Decoder.load(calibration=array).decode(reports, own.repeat(2, axis=1))


def test_the_uplink_may_have_a_finer_grid():
    fine, decoder = sounded(-8, channels=H.repeat(4, axis=1))[:, :50], Decoder.load()
    with pytest.raises(ChannelError, match="subband size of 4"):
        decoder.decode(sent(bits=64), fine)
    assert sgcs(H, decoder.decode(sent(bits=64), fine, subband_size=4)).mean() > 0.85


def test_a_stream_keeps_its_state_whatever_the_uplink():
    steps = moving(6, kmh=10).swapaxes(0, 1)
    sender = Encoder.load(panel=PANEL).stream(bits=48, every=2)
    plain, fusing = Decoder.load().stream(), Decoder.load().stream()
    for step, channels in enumerate(steps):
        reports, uplink = sender.encode(channels), sounded(10, 4, channels)
        with pytest.raises(ChannelError, match="NaN"):
            fusing.read(reports, uplink=uplink * np.nan)
        usual, own = plain.read(reports), fusing.read(reports, uplink=uplink if step % 3 else None)
        np.testing.assert_equal(own.indicators(), usual.indicators())
        if step % 3:
            assert sgcs(channels, own.precoders).mean() > sgcs(channels, usual.precoders).mean()
        else:
            assert np.array_equal(own.precoders, usual.precoders)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"uplink": H[:3]}, "3 channels for 48 reports"),
        ({"uplink": H[..., :16]}, "takes 32 ports"),
        ({"uplink": H.real}, "complex"),
        ({"uplink": H, "uplink_snr_db": [0, 1]}, "2 values for 48"),
        ({"uplink": H, "uplink_snr_db": np.nan}, "lies from -100 to 100"),
        ({"uplink": H, "snr_db": 0}, "no option of decoding"),
        ({"uplink_snr_db": 0}, "none was given"),
    ],
)
def test_a_wrong_uplink_is_refused(options, cause):
    with pytest.raises((ChannelError, OptionError), match=cause):
        Decoder.load().decode(sent(bits=64), **options)


def test_evaluate_scores_what_the_decoder_gives():
    options = {"panel": PANEL, "bits": 64, "baselines": False, "uplink_snr_db": -5}
    summary = evaluate(H, "universal", uplink=sounded(-5), uplink_antennas=2, **options)
    assert [row.model for row in summary.results] == ["universal", "srs", "universal+srs"]
    assert [row.mean_bits for row in summary.results] == [64, 0, 64]
    expected = scores(sent(bits=64), sounded(-5, 2), uplink_snr_db=-5)
    assert [row.sgcs for row in summary.results] == pytest.approx(expected, abs=1e-4)
    drawn = evaluate(H, "universal", uplink_antennas=2, **options)
    assert [row.sgcs for row in drawn.results] == pytest.approx(expected, abs=0.015)


def test_evaluate_chooses_the_rank_of_the_srs_alone():
    options = {"panel": PANEL, "bits": 64, "rank": "auto", "snr_db": 10, "baselines": False}
    summary = evaluate(H, "universal", uplink_snr_db=60, **options)
    report, alone, both = (row.gets for row in summary.results)
    assert alone == pytest.approx(summary.perfect_adaptation.gets, rel=0.01)
    assert report < both <= alone


def test_over_time_the_bs_tracks_its_srs(tmp_path):
    channels, options = moving(16), {"panel": PANEL, "bits": 32, "uplink_snr_db": -10}
    options |= {"baselines": False, "plot": tmp_path / "plot.png"}
    report, alone, both = evaluate(channels, "universal", stream=True, every=2, **options).results
    single = evaluate(channels[:, -1], "universal", **options).results[1]
    assert alone.sgcs > single.sgcs + 0.03
    assert both.sgcs > max(report.sgcs, alone.sgcs) - 0.003
    assert (both.every, both.report_bits) == (2, 64)
