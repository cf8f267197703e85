import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports, evaluate, load_codec
from csilink.codecs.codebooks.type1_words import codewords
from csilink.errors import OptionError, ReportError
from csilink.panel import LARGE_SIDES, STANDARD_SIDES, Panel
from tests.channels import noise, plain_sgcs, singular_vectors, through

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


@pytest.mark.parametrize(
    ("name", "report", "entries"),
    [
        ("type1-8x8", "0110110100111100110011100", [-0.03472 + 0.05197j, -0.05197 - 0.03472j]),
        ("type1-8x3", "010110110110001110110110", (0.06668 + 0.02762j) * np.array([1, -1, -1, 1])),
        (
            "type1b-6x4",
            "111010000010010011011011011111101001101000011011111000100111111111",
            [-0.08839 + 0.05103j, 0.08839 + 0.05103j],
        ),
    ],
)
def test_release_19_decodes_as_an_independent_implementation_does(name, report, entries):
    precoder = decode(report, len(entries), f"{name}-dualpol")
    np.testing.assert_allclose(precoder[5, -6], entries, atol=1e-5)


def test_the_lengths():
    assert [Encoder.load(NAME).codec.budget(rank).most for rank in (1, 2, 3, 4)] == [34, 23, 22, 22]


def test_even_subbands_are_sent_before_odd_ones():
    precoder = decode("0" * 8 + "00" * 7 + "10" * 6, 1)
    np.testing.assert_allclose(precoder[:, 16, 0] * np.sqrt(32), (-1) ** np.arange(13), atol=1e-5)


def table(panel, rank):
    """(beam; i1,3; i2; layer; tx)."""
    words = codewords(panel, rank)
    return words.beams[:, None, None, None] * words.patterns


@pytest.mark.parametrize("sides", STANDARD_SIDES + LARGE_SIDES)
def test_every_codeword_is_orthonormal(sides):
    panel = Panel(*sides, 2)
    for rank in range(1, 5 if panel.ports >= 16 else 3):
        some = table(panel, rank)[::7]
        assert abs(some @ some.conj().mT - np.eye(rank)).max() < 1e-5


@pytest.mark.parametrize("panel", ["8x2-dualpol", "4x4", "8x3-dualpol"])
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_no_codeword_is_better_than_the_one_found(rng, panel, rank):
    channels = noise(rng, 2, 13, 4, Panel.of(panel).ports)
    overlaps = np.einsum(
        "rspl,bkclp->rbkscl", singular_vectors(channels, rank).conj(), table(Panel.of(panel), rank)
    )
    best = (abs(overlaps) ** 2).mean(axis=5).max(axis=4).mean(axis=3).max(axis=(1, 2))
    found = plain_sgcs(channels, through(f"type1-{panel}", channels, rank=rank)[1])
    np.testing.assert_allclose(found.mean(axis=1), best, atol=1e-5)


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_no_report_of_mode_b_is_better_than_the_one_found(rng, rank):
    channels, words = noise(rng, 2, 13, 4, 48), table(Panel(8, 3, 2), 1)[:, 0, :, 0]
    overlaps = np.einsum("rspl,bcp->rlbsc", singular_vectors(channels, rank).conj(), words)
    gains = (abs(overlaps) ** 2).max(axis=4).mean(axis=3).reshape(2, rank, 8, 4, 3, 4)
    best = gains.max(axis=(2, 4)).mean(axis=1).max(axis=(1, 2))
    found = plain_sgcs(channels, through("type1b-8x3-dualpol", channels, rank=rank)[1])
    np.testing.assert_allclose(found.mean(axis=1), best, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("type1-16x4-dualpol", [36, 25, 25, 25]),
        ("type1-8x3-dualpol", [35, 24, 24, 24]),
        ("type1b-16x4-dualpol", [36, 68, 100, 132]),
    ],
)
def test_the_lengths_of_release_19(name, lengths):
    assert [load_codec(name).budget(rank).most for rank in (1, 2, 3, 4)] == lengths


def test_an_evaluation_of_a_large_panel_has_both_modes_but_auto_has_neither(rng):
    summary = evaluate(noise(rng, 2, 13, 1, 48), "etype2-c1-8x3-dualpol")
    rows = [row.model for row in summary.baselines]
    assert rows[:2] == ["type1-8x3-dualpol", "type1b-8x3-dualpol"]
    assert load_codec("auto", "8x3-dualpol").codebook(50, 1) is None


def test_reserved_values_and_small_panels_are_refused():
    with pytest.raises(ReportError, match="reserved"):
        decode("11000" + "0" * 26, 1, "type1-6x1-dualpol")
    with pytest.raises(ReportError, match="reserved"):
        decode("0000" + "11000" + "0" * 26, 1, "type1b-8x3-dualpol")
    with pytest.raises(OptionError, match="ranks 1 to 2"):
        decode("0", 3, "type1-4x1-dualpol")
