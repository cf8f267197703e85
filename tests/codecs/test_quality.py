"""The UE's search may be tuned freely, as no format holds it. It must not get worse unnoticed."""

import pytest

from tests import channels

# Another processor settles a few near ties the other way.
SLACK = 0.001


@pytest.mark.parametrize(
    ("model", "bits", "rank", "effort", "measured"),
    [
        ("universal", 24, 1, 0, 0.6773),
        ("universal", 64, 1, 0, 0.8065),
        ("universal", 128, 2, 0, 0.7591),
        ("universal", 45, 1, 1, 0.7782),
        ("macro-8x2-dualpol", 25, 1, 0, 0.6687),
        ("macro-8x2-dualpol", 25, 1, 1, 0.6801),
        ("macro-8x2-dualpol", 73, 1, 0, 0.8043),
        ("etype2-c3-8x2-dualpol", None, 1, 0, 0.7835),
        ("etype2-c3-8x2-dualpol", None, 2, 0, 0.7119),
        ("etype2-c3-8x2-dualpol", None, 4, 0, 0.4991),
    ],
)
def test_mean_sgcs_on_urban_macro_drops_holds(model, bits, rank, effort, measured):
    options = {"panel": "8x2-dualpol", "bits": bits, "rank": rank, "effort": effort}
    assert channels.scores(model, channels.macro(), **options).mean() > measured - SLACK
