import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports
from csilink.codecs.codebooks.type1 import codewords
from csilink.errors import OptionError, ReportError
from csilink.panel import STANDARD_SIDES, Panel
from tests.channels import through

NAME = "type1-8x2-dualpol"


def decode(report, rank, name=NAME):
    decoder = Decoder.load(name)
    return decoder.decode(Reports(decoder.pairing_id, rank, [report]))[0] / np.sqrt(rank)


def test_the_rank_2_vector():
    precoder = decode("00101" + "011" + "01" + "1" * 13, 2)[0]
    np.testing.assert_allclose(precoder[3], [-0.12260 - 0.02439j, -0.06945 - 0.10393j], atol=1e-5)
    np.testing.assert_allclose(precoder[18], [-0.10393 + 0.06945j, 0.12260 + 0.02439j], atol=1e-5)


def test_the_rank_4_vector():
    precoder = decode("0101" + "011" + "01" + "1" * 13, 4)[0]
    expected = (0.08166 + 0.03382j) * np.array([1, -1, -1, 1])
    np.testing.assert_allclose(precoder[27], expected, atol=1e-5)


def test_the_lengths():
    assert [Encoder.load(NAME).codec.budget(rank).most for rank in (1, 2, 3, 4)] == [34, 23, 22, 22]


def test_even_subbands_are_sent_before_odd_ones():
    precoder = decode("0" * 8 + "00" * 7 + "10" * 6, 1)
    np.testing.assert_allclose(precoder[:, 16, 0] * np.sqrt(32), (-1) ** np.arange(13), atol=1e-5)


@pytest.mark.parametrize("sides", STANDARD_SIDES)
def test_every_codeword_is_orthonormal(sides):
    panel = Panel(*sides, 2)
    for rank in range(1, 5 if panel.ports >= 16 else 3):
        table = codewords(panel, rank)
        assert abs(table @ table.conj().mT - np.eye(rank)).max() < 1e-5


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_the_search_finds_a_codeword_that_is_there(rng, rank):
    table = codewords(Panel(8, 2, 2), rank)
    columns = table[5, 3, -1, rng.integers(table.shape[3], size=13)]
    precoder = through(NAME, columns.conj() * np.arange(rank, 0, -1)[:, None], rank=rank)[1][0]
    np.testing.assert_allclose(abs(np.vecdot(columns, precoder.mT)), 1, atol=1e-5)


def test_reserved_values_and_small_panels_are_refused():
    with pytest.raises(ReportError, match="reserved"):
        decode("11000" + "0" * 26, 1, "type1-6x1-dualpol")
    with pytest.raises(OptionError, match="ranks 1 to 2"):
        decode("0", 3, "type1-4x1-dualpol")
