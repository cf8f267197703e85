"""Estimates as a receiver has them: of an unknown SNR, and beside a neighbour's signal."""

import numpy as np
import pytest

from csilink import ChannelError, Decoder, Encoder, Panel, evaluate, sgcs, whiten
from csilink.channel.noise import estimate, unit_power
from csilink.tracking.denoise import estimation_snr_db
from tests import channels
from tests.moving import PANEL, moving


@pytest.fixture(scope="module")
def exact():
    return moving(1, ues=40)[:, 0].astype(np.complex64)


def score(truth, estimates, panel=PANEL, **options):
    reports = Encoder.load(panel=panel).encode(estimates, bits=128, **options)
    return np.mean(sgcs(truth, Decoder.load().decode(reports)))


@pytest.mark.parametrize("snr_db", [-5, 0, 10])
def test_auto_finds_the_snr_and_scores_as_if_told(exact, snr_db):
    noisy = 1e-6 * estimate(exact, snr_db, np.random.default_rng(0))
    found = estimation_snr_db(noisy, Panel.of(PANEL), "auto")
    assert np.median(found) == pytest.approx(snr_db, abs=1)
    told = score(exact, noisy, denoise_snr_db=snr_db)
    assert score(exact, noisy, denoise_snr_db="auto") > told - 0.005 > score(exact, noisy) - 0.004


@pytest.mark.parametrize(("panel", "subbands"), [(PANEL, 13), ("2x1-dualpol", 13), ("2x2", 2)])
def test_auto_leaves_an_exact_channel_alone(panel, subbands):
    truth = moving(1, ues=40, panel=panel, subbands=subbands)[:, 0]
    truth[0] = 0
    reports = [
        Encoder.load(panel=panel).encode(truth, bits=128, denoise_snr_db=level)
        for level in (None, "auto")
    ]
    plain, auto = (np.nanmean(sgcs(truth, Decoder.load().decode(one))) for one in reports)
    assert auto > plain - 0.002


def test_auto_takes_the_estimates_noise_out_of_the_cqi(exact):
    noisy, encoder = estimate(exact, -3, np.random.default_rng(0)), Encoder.load(panel=PANEL)
    told, auto = (
        Decoder.load().read(encoder.encode(noisy, bits=128, snr_db=0, denoise_snr_db=level)).cqi
        for level in (-3, "auto")
    )
    assert abs(auto - told).max() <= 1


def test_auto_in_a_stream_and_in_a_comparison():
    truth = moving(12, kmh=30)
    scores = [
        evaluate(
            truth, ["universal"], panel=PANEL, bits=64, baselines=False, stream=True, delay=1,
            ahead=1, warm_up=6, estimation_snr_db=-5, denoise_snr_db=level,
        ).results[0].sgcs
        for level in (None, -5, "auto")
    ]  # fmt: skip
    assert scores[2] > scores[1] - 0.005 > scores[0]
    noisy = estimate(truth[:, 0], 0, np.random.default_rng(0))
    found = estimation_snr_db(noisy, Panel.of(PANEL), "auto")
    auto, told = (
        Encoder.load(panel=PANEL).stream(denoise_snr_db=n, snr_db=0) for n in ("auto", found)
    )
    for missing in (None, np.arange(8) < 3):
        one, other = (sender.encode(noisy, missing=missing) for sender in (auto, told))
        assert one.bitstrings == other.bitstrings


def neighbour(rng, *shape):
    """A signal from one direction, 10 dB over unit noise: its covariance with that noise."""
    direction = channels.noise(rng, *shape, 4, 1)
    direction *= np.sqrt(40) / np.linalg.norm(direction, axis=-2, keepdims=True)
    return np.eye(4) + direction @ direction.conj().mT


@pytest.mark.parametrize("shape", [(40,), (40, 13)])
def test_whitening_keeps_what_the_receiver_can_get(exact, shape):
    covariance = 1e-12 * neighbour(np.random.default_rng(0), *shape)
    white = whiten(1e-6 * exact, covariance)
    inverse = np.linalg.inv(covariance).reshape(40, -1, 4, 4)
    assert white.dtype == np.complex64
    assert np.allclose(
        white.conj().mT @ white, 1e-12 * exact.conj().mT @ inverse @ exact, atol=1e-3
    )
    assert np.array_equal(whiten(1e-6 * exact[3], covariance[3]), white[3])


def test_whitening_gains_rate_beside_a_neighbour(exact):
    covariance = neighbour(np.random.default_rng(0), 40)
    white, rates = whiten(unit_power(exact), covariance), []
    for seen, noise in ((unit_power(exact), 11), (white, 1)):
        reports = Encoder.load(panel=PANEL).encode(seen, bits=128, noise_power=noise)
        rates.append(Decoder.load().read(reports).cqi.mean())
    assert rates[1] > rates[0] + 3


@pytest.mark.parametrize(
    ("covariance", "cause"),
    [
        (np.ones((40, 4, 4)), "not positive definite"),
        (np.tile(np.triu(np.ones((4, 4))), (40, 1, 1)), "not Hermitian"),
        (np.full((40, 4, 4), np.nan), "NaN"),
        (np.eye(4), r"shape \(40, 4, 4\) or \(40, 13, 4, 4\)"),
    ],
)
def test_whitening_names_what_is_wrong_with_a_covariance(exact, covariance, cause):
    with pytest.raises(ChannelError, match=cause):
        whiten(exact, covariance)


def test_whitening_needs_no_covariance_where_nothing_was_measured(exact):
    comb, covariance = exact.copy(), np.tile(4.0 * np.eye(4), (40, 13, 1, 1))
    comb[:, 1::2], covariance[:, 1::2] = 0, np.nan
    assert np.array_equal(whiten(comb, covariance), comb / 2)
