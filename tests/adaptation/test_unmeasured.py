"""Frequencies that are all zero count for nothing: the rest give what they would give alone."""

import numpy as np
import pytest

from csilink import Decoder, Encoder
from csilink.channel.noise import estimate, unit_power
from csilink.evaluation import rates
from tests.moving import PANEL, moving


def combed(channels):
    """With a frequency that was not measured after each that was."""
    return np.stack([channels, 0 * channels], -3).reshape(
        *channels.shape[:-3], -1, *channels.shape[-2:]
    )


@pytest.fixture(scope="module")
def steps():
    exact = moving(12).swapaxes(0, 1)
    return np.stack([estimate(step, 10, np.random.default_rng(n)) for n, step in enumerate(exact)])


@pytest.mark.parametrize(
    "options",
    [
        {"noise_power": 0.3},
        {"snr_db": 3, "cqi": "subband"},
        {"snr_db": 0, "rank": "auto"},
        {"snr_db": 3, "denoise_snr_db": 10},
    ],
)
def test_a_comb_has_the_csi_of_its_teeth(steps, options):
    encoder, decoder = Encoder.load(panel=PANEL), Decoder.load()
    teeth, comb = (
        decoder.read(encoder.encode(channels, bits=128, **options))
        for channels in (steps[0], combed(steps[0]))
    )
    assert teeth.cqi.min() > 0
    assert (comb.cqi.tolist(), comb.rank.tolist()) == (teeth.cqi.tolist(), teeth.rank.tolist())
    assert np.array_equal(comb.subband_cqi, teeth.subband_cqi)
    assert np.allclose(comb.precoders, teeth.precoders, atol=1e-4)


def test_a_subband_without_a_measurement_has_the_wideband_cqi(steps):
    channels = steps[0].copy()
    channels[:, 9:] = 0
    options = {"bits": 160, "snr_db": 5, "cqi": "subband", "rank": "auto"}
    csi = Decoder.load().read(Encoder.load(panel=PANEL).encode(channels, **options))
    alone = Decoder.load().read(Encoder.load(panel=PANEL).encode(channels[:, :9], **options))
    assert (csi.subband_cqi[:, 9:] == csi.cqi[:, None]).all()
    same = csi.rank == alone.rank
    assert same.mean() > 0.7
    assert abs(csi.cqi - alone.cqi)[same].max() <= 1


def test_a_comb_is_denoised_and_predicted_as_its_teeth(steps):
    options = {"bits": 64, "ahead": 1, "denoise_snr_db": 10, "snr_db": 3}
    teeth, comb = (Encoder.load(panel=PANEL).stream(**options) for _ in range(2))
    for step in steps:
        assert comb.encode(combed(step)).bitstrings == teeth.encode(step).bitstrings


def test_a_ue_whose_comb_moves_starts_its_track_afresh(steps):
    options = {"ahead": 1, "denoise_snr_db": 10}
    old, new = (Encoder.load(f"etype2-c3-{PANEL}").stream(**options) for _ in range(2))
    for step in steps:
        old.encode(combed(step))
    moved = np.roll(combed(steps[-1]), 1, axis=1)
    assert old.encode(moved).bitstrings == new.encode(moved).bitstrings


def test_simulated_noise_and_rates_leave_them_out(steps):
    teeth, comb = unit_power(steps[0]), unit_power(combed(steps[0]))
    assert np.allclose(comb, combed(teeth), atol=1e-6)
    assert not estimate(comb, 0, np.random.default_rng(0))[:, 1::2].any()
    groups, found = np.arange(8).reshape(2, 4), []
    for channels in (teeth, comb):
        beams = np.linalg.svd(channels)[2][:, None, :, 0].conj()
        rows = rates.listening(channels, beams)
        alone = rates.single_user(channels, beams, np.full(len(beams), beams.shape[1]), 10.0)
        found.append([*alone, *rates.zero_forcing(rows, beams, groups, 10.0)])
    assert found[1] == pytest.approx(found[0], rel=1e-4)
