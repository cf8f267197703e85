import numpy as np

from csilink.evaluation.plot import colours, over_time


def test_a_family_has_one_colour_in_any_company_and_on_any_panel():
    many = ["mine", "etype2-8x4", "universal", "universal-single", "universal+srs", "srs", "yours"]
    among, alone = colours(many), colours(["etype2-16x4-dualpol", "universal"])
    assert len(set(among.values())) == len(many)
    assert list(alone.values()) == [among["etype2-8x4"], among["universal"]]


def test_a_long_stream_is_drawn_without_its_sawtooth():
    steps = np.arange(1000)
    middles, scores = over_time(0.9 - steps % 8 / 70 - 0.1 * (steps >= 512), every=8)
    assert 50 <= len(middles) <= 100
    np.testing.assert_allclose(scores, 0.85 - 0.1 * (middles > 512))
