import pickle

import numpy as np
import pytest

from csilink import Decoder, Encoder
from csilink.conformance import check
from csilink.registry import Catalog

OTHERS = [
    "tests.plugins:Ports",
    "auto:tests.plugins:Ports",
    "etype2-c1-2x1-dualpol-sb3",
    "etype2-c6-8x3-dualpol-sb19",
    "etype2-c8-8x8-dualpol",
    "adapted-etype2-c8-16x8",
]


@pytest.mark.parametrize("model", [model.name for model in Catalog().listed()] + OTHERS)
def test_everything_shipped_conforms(model):
    assert [finding for finding in check(model) if finding.fault] == []


@pytest.mark.parametrize(
    "model", [m for m in Catalog().listed() if m.learned], ids=lambda m: m.name
)
def test_shipped_networks_have_the_shapes_that_their_models_need(model):
    model.check_networks()


@pytest.mark.parametrize("model", ["paper", "urban-8x4", "auto:urban-8x4", None])
def test_both_ends_can_be_pickled_once_used(city, model):
    encoder, decoder = Encoder.load(model, "8x4"), Decoder.load(model)
    reports = encoder.encode(city[:4], bits=encoder.codec.budget(1).least)
    precoders = decoder.decode(reports)
    encoder, decoder, copied = pickle.loads(pickle.dumps((encoder, decoder, reports)))
    assert encoder.encode(city[:4], bits=reports.bits) == reports
    np.testing.assert_array_equal(decoder.decode(copied), precoders)
