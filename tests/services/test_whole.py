"""Rank and CQI through both services."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports
from csilink.client import Client, ServiceError
from csilink_ue.cost import plan_cost
from csilink_web.cost import WarmCodec
from tests.services.calls import send

# Its reports do not depend on their batch, as a network's now and then do.
MODEL = "etype2-c3-8x4"


def assert_same(csi, other):
    np.testing.assert_allclose(csi.precoders, other.precoders, atol=1e-5)
    for name in ("rank", "cqi", "subband_cqi"):
        np.testing.assert_array_equal(getattr(csi, name), getattr(other, name))


@pytest.mark.parametrize(
    "options",
    [
        {"rank": "auto", "snr_db": np.linspace(-20, 25, 40), "cqi": "subband"},
        {"rank": "auto", "max_rank": [1, 3] * 20, "noise_power": 1e-11, "denoise_snr_db": 10},
        {"rank": 2, "snr_db": -3.5},
        {"rank": [1, 2] * 20},
    ],
)
def test_the_services_give_what_python_does(link, city, options):
    channels = city[:40].copy()
    channels[5] = 0
    reports = Encoder.load(MODEL).encode(channels, **options)
    expected = Decoder.load().read(reports)
    with Client(link[0].url, batch=16) as ue, Client(link[1].url, batch=16) as bs:
        assert ue.encode(channels, model=MODEL, **options) == reports
        assert_same(bs.read(reports), expected)
        np.testing.assert_allclose(bs.decode(reports), expected.precoders, atol=1e-5)
        feedback = ue.feedback(channels, model=MODEL, **options)
    assert feedback.reports == reports
    assert_same(feedback.csi, expected)
    assert np.flatnonzero(np.isnan(feedback.sgcs)).tolist() == [5]
    assert np.nanmedian(feedback.sgcs) > 0.6


def test_requests_that_share_a_call_keep_their_own_noise(link, city):
    snr_db = np.linspace(-25, 20, 32)
    expected = Encoder.load(MODEL).encode(city[:32], rank="auto", snr_db=snr_db)
    with httpx.Client(trust_env=False, timeout=120) as http, ThreadPoolExecutor(16) as pool:

        def one(n):
            query = {"model": MODEL, "rank": "auto", "snr_db": snr_db[n]}
            return Reports.from_json(send(http, link[0], "/v1/feedback", city[n], **query).content)

        assert Reports.join(pool.map(one, range(32))) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rank": "auto"}, "snr_db"), ({"snr_db": "nan"}, "snr_db lies"), ({"cqi": "x"}, "cqi")],
)
def test_wrong_options_are_named(link, city, options, message):
    with Client(link[0].url) as ue, pytest.raises(ServiceError, match=f"422: .*{message}"):
        ue.encode(city[:1], model=MODEL, **options)


def test_the_cost_of_auto_counts_every_rank(city):
    encoder = Encoder.load(MODEL)

    def cost(rank, **options):
        plan = encoder.plan(city, bits=200, rank=rank, effort=2, **options)
        return plan_cost(WarmCodec(encoder.codec), plan).seconds

    assert cost("auto", snr_db=0) > 0.99 * sum(map(cost, range(1, 5)))
    assert cost(1, denoise_snr_db=0) > cost(1)
