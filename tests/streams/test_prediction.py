import pickle

import numpy as np
import pytest

from csilink import Decoder, Encoder, sgcs
from csilink.panel import Panel
from csilink.tracking.denoise import denoise
from csilink.tracking.tracker import Tracker
from csilink_data.paths import centres
from tests.channels import noise, plain_sgcs, singular_vectors
from tests.moving import PANEL, moving

STEPS = 30


def noisy(channels, snr_db, rng):
    if snr_db is None:
        return channels
    return channels + noise(rng, *channels.shape) * np.float32(10 ** (-snr_db / 20) / 2**0.5)


def follow(estimates, snr_db, aheads, panel=PANEL, missing=None):
    """Each UE's predictions after each step: (ahead, ue, step, frequency, rx, tx)."""
    out = np.empty((len(aheads), *estimates.shape), np.complex64)
    missing = np.broadcast_to(False if missing is None else missing, estimates.shape[:2])
    for ue, own in enumerate(estimates):
        tracker = Tracker(own.shape[1:], Panel.of(panel))
        for step, estimate in enumerate(own):
            tracker.update(None if missing[ue, step] else estimate, snr_db)
            out[:, ue, step] = tracker.predict(aheads)
    return out


def by_step(truth, channels):
    steps = zip(truth.swapaxes(0, 1), channels.swapaxes(0, 1), strict=True)
    return np.array([plain_sgcs(true, singular_vectors(one)).mean() for true, one in steps])


def scores(estimates, truth, snr_db, ahead, panel=PANEL, missing=None):
    """Unquantised SGCS at each step: (holding, predicting)."""
    return [by_step(truth, one) for one in follow(estimates, snr_db, [0, ahead], panel, missing)]


def powers(channels):
    return np.mean(abs(channels) ** 2, axis=(-3, -2, -1))


def turned(rng, channels, *axes):
    """With a new phase for each UE and step, and along these axes."""
    shape = [size if axis in (0, 1, *axes) else 1 for axis, size in enumerate(channels.shape)]
    return channels * np.exp(2j * np.pi * rng.random(shape)).astype(np.complex64)


def stepped(rng, channels, step_db):
    steps_db = step_db * rng.integers(-1, 2, (*channels.shape[:2], 1, 1, 1))
    return channels * (10 ** (steps_db / 20)).astype(np.float32)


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
    [predicted] = follow(now, None, [1])
    np.testing.assert_allclose(powers(predicted[:, -1]), powers(later[:, -1]), rtol=0.03)


@pytest.mark.parametrize("snr_db", [None, 0, 20, 100])
def test_a_still_channel_keeps_its_power_however_wrongly_its_noise_is_stated(snr_db):
    still = moving(STEPS, 0)
    still[0] = 1
    held, predicted = follow(still, snr_db, [0, 1])
    np.testing.assert_allclose(powers(predicted), powers(held), rtol=0.05)


def test_a_common_phase_is_free_to_jump(rng):
    now, later = at_use(30, 0.8)
    estimates = noisy(now, 10, rng)
    steady, jumping = (scores(one, later, 10, 0.8) for one in (estimates, turned(rng, estimates)))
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


@pytest.mark.parametrize("kmh", [3, 30])
def test_so_is_the_phase_of_each_receive_chain(rng, kmh):
    now, later = at_use(kmh, 1)
    estimates = noisy(now, 10, rng)
    steady, jumping = (scores(e, later, 10, 1)[1] for e in (estimates, turned(rng, estimates, 3)))
    assert jumping[15:].mean() > steady[15:].mean() - 0.005


@pytest.mark.parametrize("step_db", [1, 3, 40])
def test_so_is_the_gain_which_the_prediction_keeps(rng, step_db):
    now, later = at_use(30, 1)
    estimates = noisy(now, 10, rng)
    given = stepped(rng, estimates, step_db)
    [steady], [stepping] = (follow(one, 10, [1])[:, :, 15:] for one in (estimates, given))
    assert by_step(later[:, 15:], stepping).mean() > by_step(later[:, 15:], steady).mean() - 0.001
    gains = (powers(given) / powers(estimates))[:, 15:]
    assert abs(10 * np.log10(powers(stepping) / powers(steady) / gains)).mean() < 0.1


@pytest.mark.parametrize("kind", ["eigenvectors", "subband phases", "mixed chains", "later on"])
@pytest.mark.parametrize(("kmh", "ahead"), [(3, 1), (3, 4.5), (30, 1)])
def test_what_cannot_be_predicted_is_held(rng, kind, kmh, ahead):
    now, later = at_use(kmh, ahead)
    estimates = turned(rng, now, 2)
    if kind == "eigenvectors":
        estimates = turned(rng, np.linalg.svd(now, full_matrices=False).Vh[..., :1, :], 2)
    if kind == "mixed chains":
        estimates = np.linalg.qr(noise(rng, *now.shape[:2], 1, 4, 4)).Q @ now
    if kind == "later on":
        estimates[:, :20] = now[:, :20]
    held, predicted = scores(estimates, later, None, ahead)
    assert predicted.mean() > held.mean() - 0.005


def test_a_prediction_that_gains_only_by_luck_is_held(rng):
    still = moving(61, 1, ues=32, panel="3x1")[:, :, :, :2]
    bursts = rng.random((32, 61, 1, 1, 1)) < 0.15
    channels = still * np.exp(1.5j * bursts * rng.normal(size=(32, 61, 1, 1, 3))).astype("c8")
    held, predicted = scores(channels[:, :-1], channels[:, 1:], None, 1, "3x1")
    assert predicted[20:].mean() > held[20:].mean() - 0.003


def test_only_the_strongest_cells_of_a_wide_band_need_a_past(rng):
    now, later = at_use(30, 1, subbands=104, ues=3)
    held, predicted = scores(noisy(now, 10, rng), later, 10, 1)
    assert 1 - predicted[10:].mean() < 0.2 * (1 - held[10:].mean())
    assert Tracker.bytes_for(now.shape[2:]) < 12 * now[0, 0].nbytes


def test_a_long_prediction_waits_until_it_is_known_to_gain(rng):
    drifting = moving(STEPS + 16, 0, panel="2x1-dualpol")
    drifting += 0.1 * np.cumsum(noise(rng, *drifting.shape), axis=1)
    held, predicted = scores(drifting[:, :STEPS], drifting[:, 16:], None, 16, "2x1-dualpol")
    assert predicted.mean() > held.mean() - 0.005
    held, predicted = scores(*at_use(3, 16), None, 16)
    assert 1 - predicted[10:].mean() < 0.2 * (1 - held[10:].mean())


def test_a_ue_keeps_its_memory_through_missing_estimates(rng):
    now, later = at_use(30, 1)
    estimates, missing = noisy(now, 10, rng), rng.random(now.shape[:2]) < 0.1
    missing[:, 0] = False
    whole, gappy = (scores(estimates, later, 10, 1, missing=mask)[1] for mask in (None, missing))
    assert gappy[15:].mean() > whole[15:].mean() - 0.005


@pytest.mark.parametrize("stride", [2, 4])
def test_regular_gaps_are_a_longer_period(rng, stride):
    estimates = noisy(moving(STEPS, 10, ues=2), 10, rng)
    gappy = follow(estimates, 10, [1, stride], missing=np.arange(STEPS) % stride > 0)
    slower = follow(estimates[:, ::stride], 10, [1 / stride, 1])
    np.testing.assert_array_equal(gappy[:, :, ::stride], slower)
    np.testing.assert_array_equal(
        gappy[0, :, stride - 1 :: stride], slower[1, :, : STEPS // stride]
    )


@pytest.mark.parametrize("pattern", ["110", "1001000", "1" * 12 + "10" * 9, "1" * 8 + "0" * 14])
def test_any_gaps_are_no_worse_than_holding_the_last_estimate(rng, pattern):
    now, later = at_use(10, 1)
    missing = np.resize([mark == "0" for mark in pattern], STEPS)
    held, predicted = follow(noisy(now, 10, rng), 10, [0, 1], missing=missing)
    last = np.maximum.accumulate(np.where(missing, 0, np.arange(STEPS)))
    assert by_step(later, predicted).mean() > by_step(later, held[:, last]).mean()


def test_a_gap_after_the_first_of_exact_estimates_is_filled():
    still = moving(17, 0, panel="3x1")
    [predicted] = follow(still, None, [1], "3x1", ~np.isin(np.arange(17), [0, 2, 5, 15, 16]))
    assert by_step(still, predicted).min() > 0.999


def test_an_idle_ue_forgets_and_one_without_a_past_predicts_zeros(rng):
    estimates = noisy(moving(STEPS, 30, ues=1), 10, rng)
    estimates[:, 17] = 0
    future = follow(estimates, 10, [0, 2], missing=np.isin(np.arange(STEPS), [0, 18]))
    assert not future[:, :, [0, 17, 18]].any()
    np.testing.assert_array_equal(future[:, :, 19:], follow(estimates[:, 19:], 10, [0, 2]))


def test_no_result_depends_on_what_else_was_asked(rng):
    estimates = noisy(moving(STEPS, 30, ues=1), 10, rng)
    estimates.setflags(write=False)
    aheads, missing = [0, 0.5, 1, 7.25, 100], np.arange(STEPS) % 7 == 5
    together = follow(estimates, 10, aheads, missing=missing)[:, 0, -1]
    tracker = Tracker(estimates.shape[2:], Panel.of(PANEL))
    for estimate, absent in zip(estimates[0], missing, strict=True):
        tracker.update(None if absent else estimate, 10)
    np.testing.assert_array_equal([tracker.predict([ahead])[0] for ahead in aheads], together)


@pytest.mark.parametrize(
    ("panel", "frequencies", "rx"), [(PANEL, 13, 4), ("2x1", 1, 1), ("3x3-dualpol", 37, 2)]
)
def test_a_tracker_holds_no_more_than_it_says(rng, panel, frequencies, rx):
    shape = frequencies, rx, Panel.of(panel).ports
    tracker = Tracker(shape, Panel.of(panel))
    for estimate in noise(rng, 40, *shape):
        tracker.update(estimate, 10)
        assert len(pickle.dumps(tracker)) <= Tracker.bytes_for(shape)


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
    future = follow(channels, snr_db, [0, 0.5, 3.8, 39])
    gains = np.linalg.norm(future.reshape(4, 8, 12, -1), axis=3) / abs(channels).max(axis=(2, 3, 4))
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
