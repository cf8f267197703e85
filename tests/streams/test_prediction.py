import numpy as np
import pytest

from csilink import Decoder, Encoder, sgcs
from csilink.panel import Panel
from csilink.tracking.denoise import denoise
from csilink.tracking.predict import Predictor
from csilink_data.paths import centres
from tests.channels import noise, plain_sgcs, singular_vectors
from tests.moving import PANEL, moving

STEPS = 30


def noisy(channels, snr_db, rng):
    if snr_db is None:
        return channels
    return channels + noise(rng, *channels.shape) * np.float32(10 ** (-snr_db / 20) / 2**0.5)


def scores(estimates, truth, snr_db, ahead, panel=PANEL):
    """Unquantised SGCS at each step: (holding, predicting)."""
    predictor, rows = Predictor(estimates[:, 0].shape, Panel.of(panel)), []
    for step in range(estimates.shape[1]):
        both = predictor.step(estimates[:, step], snr_db, [0, ahead])
        rows.append([plain_sgcs(truth[:, step], singular_vectors(one)).mean() for one in both])
    return np.transpose(rows)


def at_use(kmh, ahead, **options):
    both = moving(np.r_[np.arange(STEPS), np.arange(STEPS) + ahead], kmh, **options)
    return both[:, :STEPS], both[:, STEPS:]


@pytest.mark.parametrize("ahead", [0.5, 1, 2.5])
def test_prediction_gains_from_the_second_estimate_on(rng, ahead):
    now, later = at_use(30, ahead)
    held, predicted = scores(noisy(now, 10, rng), later, 10, ahead)
    assert predicted[0] == pytest.approx(held[0])
    assert (predicted[1:] > held[1:]).all()
    assert 1 - predicted[10:].mean() < 0.4 * (1 - held[10:].mean())


@pytest.mark.parametrize(
    ("kmh", "period_ms", "snr_db", "ahead"),
    [(0, 5, 0, 1), (0, 5, None, 32), (3, 5, 0, 4), (60, 5, 10, 0.3), (120, 20, None, 0.5)],
)
def test_prediction_is_never_worse_than_holding(rng, kmh, period_ms, snr_db, ahead):
    now, later = at_use(kmh, ahead, period_ms=period_ms, ues=16)
    held, predicted = scores(noisy(now, snr_db, rng), later, snr_db, ahead)
    assert predicted.mean() > held.mean() - 0.005


def test_half_a_period_of_aliased_doppler_is_no_worse_than_holding_at_any_step():
    held, predicted = scores(*at_use(120, 0.5, period_ms=20, ues=32), None, 0.5)
    assert (predicted > held - 0.005).all()


def test_a_prediction_follows_the_fading_of_the_power_on_which_the_cqi_rests():
    now, later = at_use(30, 1)
    predictor = Predictor(now[:, 0].shape, Panel.of(PANEL))
    (*_, [predicted]) = (predictor.step(step, None, [1]) for step in now.swapaxes(0, 1))
    powers = [np.mean(abs(one) ** 2, axis=(1, 2, 3)) for one in (predicted, later[:, -1])]
    np.testing.assert_allclose(*powers, rtol=0.03)


def test_a_common_phase_is_free_to_jump(rng):
    now, later = at_use(30, 0.8)
    estimates = noisy(now, 10, rng)
    turns = np.exp(2j * np.pi * rng.random((*now.shape[:2], 1, 1, 1))).astype(np.complex64)
    steady, jumping = (scores(one, later, 10, 0.8) for one in (estimates, estimates * turns))
    np.testing.assert_allclose(jumping, steady, atol=1e-3)


@pytest.mark.parametrize(
    ("kmh", "jitter_ns", "subbands"), [(3, 20, 13), (30, 200, 13), (30, 20, 40)]
)
def test_so_is_the_timing(rng, kmh, jitter_ns, subbands):
    now, later = at_use(kmh, 1, subbands=subbands)
    estimates, delays_ns = noisy(now, 10, rng), rng.normal(0, jitter_ns, (*now.shape[:2], 1))
    ramps = np.exp(-2e-9j * np.pi * delays_ns * centres(subbands)).astype(np.complex64)
    steady, jittering = (
        scores(one, later, 10, 1)[1] for one in (estimates, estimates * ramps[..., None, None])
    )
    assert jittering.mean() == pytest.approx(steady.mean(), abs=0.003)


@pytest.mark.parametrize("event", ["turns", "jumps", "vanishes", "fades"])
def test_prediction_recovers_when_a_ue(rng, event):
    channels = moving(15 - abs(np.arange(STEPS + 1) - 15) if event == "turns" else STEPS + 1, 30)
    if event == "jumps":
        channels[:, 16:] = np.roll(channels[:, 16:], 1, axis=0)
    estimates = noisy(channels[:, :-1], 10, rng)
    if event == "vanishes":
        estimates[:, 12:16] = 0
    if event == "fades":
        estimates[:, 16:] *= 1e-20
    held, predicted = scores(estimates, channels[:, 1:], 10, 1)
    assert held[16:].min() > 0.9 * held[5:12].mean()
    assert (predicted[18:] > held[18:]).all()


@pytest.mark.parametrize("snr_db", [None, -100, -10, 20, 100])
def test_predictions_stay_finite_and_keep_their_power_whatever_is_said_of_the_noise(rng, snr_db):
    channels = moving(12, 30)
    channels[0], channels[1], channels[2, :, :, 1:] = 1, noise(rng, *channels.shape[1:]), 0
    channels[3] *= 3.0 ** np.arange(12, dtype="f4")[:, None, None, None]
    channels[4, 1::2] = np.roll(channels[4, 1::2], 5, axis=-1)
    predictor = Predictor(channels[:, 0].shape, Panel.of(PANEL))
    for step in channels.swapaxes(0, 1):
        for future in predictor.step(step, snr_db, [0, 0.5, 3.8, 39]):
            gains = np.linalg.norm(future.reshape(8, -1), axis=1) / abs(step).max(axis=(1, 2, 3))
            assert ((gains > 0) & (gains < 100)).all()


def test_the_past_helps_to_denoise(rng):
    true = moving(STEPS)
    estimates = noisy(true, -5, rng)
    alone = denoise(estimates[:, -1], Panel.of(PANEL), -5)
    over_time = scores(estimates, true, -5, 0)[0]
    assert 1 - over_time[-1] < 0.5 * (1 - plain_sgcs(true[:, -1], singular_vectors(alone)).mean())


@pytest.mark.parametrize(("panel", "subbands"), [("2x1", 1), ("6x4", 5), ("2x2-dualpol", 40)])
def test_any_geometry_at_any_scale(panel, subbands):
    now, later = at_use(30, 1, panel=panel, subbands=subbands)
    scales = np.logspace(-25, 25, len(now), dtype=np.float32)[:, None, None, None, None]
    held, predicted = scores(now * scales, later, None, 1, panel)
    assert 1 - predicted[10:].mean() < 0.2 * (1 - held[10:].mean())


@pytest.mark.parametrize("model", [f"macro-{PANEL}", f"etype2-c4-{PANEL}"])
def test_it_works_in_front_of_every_codec(rng, model):
    now, later = at_use(30, 2)
    estimates, results = noisy(now, 5, rng), []
    for options in ({}, {"ahead": 2, "denoise_snr_db": 5}):
        sender = Encoder.load(model).stream(bits=168, **options)
        receiver = Decoder.load().stream()
        precoders = [receiver.decode(sender.encode(estimates[:, step])) for step in range(12)]
        results.append(sgcs(later[:, 11], precoders[-1]).mean())
    assert results[1] > results[0] + 0.05
