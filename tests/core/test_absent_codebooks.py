import pytest

from csilink import Encoder
from csilink.errors import CsilinkError, UnknownModelError
from csilink.registry import Catalog

CAUSES = {
    "type1b-8x2-dualpol": "8x2-dualpol has 32 ports, and type1b takes 48, 64 or 128.",
    "auto:type1-16x8-dualpol": "16x8-dualpol has 256 ports",
    "type1-2x4-dualpol": "16 ports, type1 takes 4x2-dualpol, 8x1-dualpol, 4x4 or 8x2.",
    "type1-c1-8x4": "Write type1-8x4.",
    "type1-16x16-dualpol": "2 to 256 ports, and 16x16-dualpol has 512",
    "etype2-c7-4x2-dualpol": "On 16 ports, etype2 has the combinations c1 to c6.",
    "etype2-c9-8x4": "c1 to c8",
    "etype2-8x4": "c1 to c8",
    "etype2-c1-8x4-sb20": "3 to 19 subbands, not 20",
    "etype2-c1-5x1": "5x1 has 5 ports, and etype2 takes 4, 8, 12, 16, 24, 32, 48, 64 or 128.",
    "adapted-etype2-c1-8x2-dualpol": "only for panels of one polarisation",
    "beam-8x2-dualpol": "only for panels of one polarisation",
    "doppler3-c1-8x4": "doppler2, doppler4 or doppler8",
    "doppler4-c8-4x2-dualpol": "On 16 ports, doppler4 has the combinations c1 to c7.",
    "doppler4-c1-32x1": "32 ports, doppler4 takes",
    "doppler8-c1-8x4-sb2": "3 to 19 subbands, not 2",
}


@pytest.mark.parametrize("name", CAUSES)
def test_a_codebook_that_does_not_exist_is_told_why(name, cli_error):
    assert CAUSES[name] in cli_error("models", "--model", name)
    for load in (Encoder.load, Catalog().by_name, Catalog(["beam-8x4"]).by_name):
        with pytest.raises(CsilinkError) as refusal:
            load(name)
        assert CAUSES[name] in str(refusal.value)


def test_one_that_exists_but_is_not_served_is_not_called_absent():
    with pytest.raises(UnknownModelError, match="is served"):
        Catalog(["beam-8x4"]).by_name("type1-8x4")
