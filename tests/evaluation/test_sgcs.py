import numpy as np
import pytest

from csilink import Csi, CsilinkError, sgcs
from csilink_data.paths import centres
from tests import channels
from tests.channels import plain_sgcs, singular_vectors, through


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_a_precoders_scale_costs_nothing(city, scale):
    precoders = through("beam-8x4", city)[1]
    expected = plain_sgcs(city, precoders)
    np.testing.assert_allclose(sgcs(city, precoders * np.float32(scale)), expected, atol=1e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_precoder_that_is_not_finite_is_named_and_not_left_out(city, value):
    precoders = singular_vectors(city)
    precoders[7, :5] = value
    with pytest.raises(CsilinkError, match="Precoder 7 holds NaN"):
        sgcs(city, precoders)


def test_subbands_of_one_size_are_not_scored_on_an_even_split():
    drops = channels.clusters.Clusters.load(channels.STORED / "uma.npz")
    band = drops.channels(channels.clusters.PANEL, centres(106) / 4)

    def perfect(starts):
        rows = (some.reshape(48, -1, 32) for some in np.split(band, starts, axis=1))
        return np.stack([singular_vectors(some) for some in rows], axis=1)

    sized, even = perfect(range(8, 106, 8)), perfect(np.cumsum([8] * 8 + [7] * 5))
    with pytest.raises(CsilinkError, match="subband_size=8, or subbands=14"):
        sgcs(band, sized)
    assert sgcs(band, sized, subbands=14).mean() < 0.97
    assert sgcs(band, sized, subband_size=8) == pytest.approx(1, abs=1e-3)
    assert sgcs(band, even) == pytest.approx(1, abs=1e-3)


def test_precoders_may_be_a_list_and_have_up_to_four_layers(city):
    precoders = singular_vectors(city[:3])
    np.testing.assert_allclose(sgcs(city[:3], list(precoders)), 1, atol=1e-5)
    with pytest.raises(CsilinkError, match="up to 4 layers, and these have 5"):
        sgcs(city[:3], precoders.repeat(5, axis=3))
    with pytest.raises(CsilinkError, match="`precoders`"):
        sgcs(city[:3], Csi(precoders, np.ones(3)))
