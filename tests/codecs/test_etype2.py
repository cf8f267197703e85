import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import Decoder, Reports
from csilink.bits import Bits
from csilink.codecs.codebooks import etype2_fields as fields
from csilink.codecs.codebooks.names import PANELS, codebook_names
from csilink.codecs.codebooks.subsets import subset_index, subset_members
from csilink.errors import ReportError
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid
from csilink.registry import load_codec
from tests.channels import macro, noise, quick, scores, through

# Coefficients are sent by tap (0, 12, 1, 3) and then by row: (0,0), the strongest, (3,3), (2,1).
VECTOR = {
    "K": "11",
    "i1,1": "0110",
    "i1,2": f"{82:07b}",
    "i1,8": "01",
    "i2,3": "1100",
    "i1,6": f"{201:08b}",
    "first amplitudes and phases": "101" + "0011",
    "first bitmap": "1100" + "0001" + "0010" + "00",
    "last amplitudes and phases": "100" + "111" + "1101" + "1010",
    "last bitmap": "00",
}
NAMES = [
    name
    for panel in PANELS
    for n in (3, 13, 19)
    for name in codebook_names(panel, n)
    if "etype2" in name
]


def decode(report, rank=1, name="etype2-c1-8x2-dualpol"):
    decoder = Decoder.load(name)
    return decoder.decode(Reports(decoder.pairing_id, rank, [report]))[0]


def legal_indices(layout, rng):
    rank, shape = layout.rank, (layout.rank, layout.rows, layout.slots)
    strongest = rng.integers(layout.bins * layout.rows, size=rank)
    amplitude = np.full(shape, fields.ABSENT)
    amplitude[range(rank), strongest % layout.rows, strongest // layout.rows * layout.taps] = 7
    phase = np.zeros(shape, int)
    for _ in range(rng.integers(layout.limit - rank + 1)):
        place = tuple(rng.integers(shape))
        if amplitude[place] < 0 and (amplitude[place[0]] >= 0).sum() < layout.layer_limit:
            amplitude[place], phase[place] = rng.integers(8), rng.integers(16)
    later = (
        rng.choice(range(1, layout.subbands), layout.taps - 1, replace=False) for _ in range(rank)
    )
    parts = (
        rng.integers(layout.rotations),
        np.sort(rng.choice(layout.elements, layout.beams, replace=False)),
        [[0, *sorted(taps)] for taps in later],
        rng.integers(layout.bins - 1, layout.periods, rank),
        strongest,
        rng.integers(1, 16, rank) * (layout.polarisations - 1),
        amplitude,
        phase,
    )
    return fields.Indices(*(np.array([part]) for part in parts))


def test_the_decoder_vector():
    expected = {
        (0, 0): 0.23202 + 0.08997j,
        (0, 1): -0.08997 - 0.15749j,
        (0, 2): -0.25744 + 0.12720j,
        (5, 16): 0.07878 + 0.02492j,
        (5, 19): -0.14736 - 0.05006j,
        (12, 31): -0.02849 - 0.11084j,
    }
    precoder = decode("".join(VECTOR.values()))[..., 0]
    np.testing.assert_allclose(
        [precoder[at] for at in expected], list(expected.values()), atol=1e-5
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"i1,2": f"{120:07b}"}, "reserved i1,2"),
        ({"i1,6": f"{220:08b}"}, "reserved i1,6"),
        ({"i2,3": "0000"}, "reserved reference"),
        ({"i1,8": "10"}, "points at no coefficient"),
        ({"last bitmap": "01"}, "disagrees"),
        ({"last bitmap": "000"}, "65 bits, which is over its budget of 64"),
        ({"last bitmap": "0"}, "63 bits, where its 4 coefficients take 64"),
        ({"K": "10"}, "wrong length"),
    ],
)
def test_reserved_values_and_wrong_lengths_are_refused(change, cause):
    with pytest.raises(ReportError, match=cause):
        decode("".join((VECTOR | change).values()))


@pytest.mark.parametrize(
    ("family", "rank", "most"),
    [
        ("etype2", 1, [62, 91, 111, 168, 225, 279, 243, 328]),
        ("etype2", 2, [113, 169, 207, 319, 431, 539, 467, 635]),
        ("etype2", 3, [100, 156, 187, 299, 471, 527]),
        ("etype2", 4, [111, 167, 207, 319, 511, 567]),
        ("adapted-etype2", 1, [37, 52, 67, 96, 125, 153, 137, 180]),
    ],
)
def test_the_longest_reports_are_the_standards_plus_the_k_indicator(family, rank, most):
    limits = [4, 8, 8, 16, 24, 28, 24, 36] if family == "etype2" else [2, 4, 4, 8, 12, 14, 12, 18]
    for number, (bits, limit) in enumerate(zip(most, limits, strict=False), 1):
        indicator = int(np.ceil(np.log2(min(rank, 2) * limit)))
        assert load_codec(f"{family}-c{number}-8x4").budget(rank).most == bits + indicator


@pytest.mark.parametrize(
    ("panels", "most"),
    [
        (("16x2", "8x4"), [64, 93, 116, 173, 230, 284, 250, 335]),
        (("16x4", "8x8"), [66, 95, 120, 177, 234, 288, 257, 342]),
    ],
)
def test_the_longest_reports_on_64_and_128_ports(panels, most):
    indicators = [2, 3, 3, 4, 5, 5, 5, 6]
    for panel in panels:
        found = [load_codec(f"etype2-c{n}-{panel}-dualpol").budget(1).most for n in range(1, 9)]
        assert found == np.add(most, indicators).tolist()


@pytest.mark.parametrize(("n", "k"), [(24, 6), (64, 6), (128, 6)])
def test_large_sets_of_beams_are_numbered_exactly(rng, n, k):
    drawn = [np.sort(rng.choice(n, k, replace=False)) for _ in range(50)]
    subsets = np.array([range(k), range(n - k, n), *drawn])
    exact = [sum(math.comb(n - 1 - s, k - i) for i, s in enumerate(row)) for row in subsets]
    assert subset_index(subsets, n).tolist() == exact
    assert exact[:2] == [math.comb(n, k) - 1, 0]
    np.testing.assert_array_equal(subset_members(np.array(exact), n, k), subsets)


@pytest.mark.parametrize("panel", ["8x3", "6x4", "16x2", "8x4", "16x4", "8x8"])
def test_the_search_recovers_the_codebooks_own_precoders_on_large_panels(panel, rng):
    name = f"etype2-c3-{panel}-dualpol-sb18"
    layout = load_codec(name).layouts[1]
    reports = [fields.write(layout, legal_indices(layout, rng)).text()[0] for _ in range(8)]
    channels = np.stack([decode(report, name=name).conj().mT for report in reports])
    quick_scores, best = (scores(name, channels, effort=effort) for effort in (0, 2))
    assert best.mean() > 0.99
    assert (best >= quick_scores - 1e-6).all()


@pytest.mark.parametrize("rank", [1, 3])
def test_reports_of_many_lengths_are_read_together_as_each_is_alone(rank, rng):
    name = "etype2-c6-8x2-dualpol"
    codec = load_codec(name)
    layout = codec.layouts[rank]
    each = [legal_indices(layout, rng) for _ in range(12)]
    reports = fields.write(layout, fields.Indices(*map(np.concatenate, zip(*each, strict=True))))
    reports = reports.text()
    assert reports == [fields.write(layout, one).text()[0] for one in each]
    assert len(set(map(len, reports))) > 3

    def together(some):
        stated = Reports(codec.pairing_id, rank, some, bits=codec.budget(rank).most)
        return Decoder(codec).decode(stated)

    alone = [decode(report, rank, name) for report in reports]
    np.testing.assert_allclose(together(reports), alone, atol=1e-6)
    with pytest.raises(ReportError, match="Report 7 has the wrong length"):
        together([*reports[:7], reports[7][:-1], *reports[8:]])


def test_subsets_are_numbered_one_to_one():
    subsets = np.array(list(itertools.combinations(range(9), 4)))
    index = subset_index(subsets, 9)
    assert sorted(index) == list(range(126))
    np.testing.assert_array_equal(subset_members(index, 9, 4), subsets)


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@quick
@given(seed=st.integers(0, 2**32), name=st.sampled_from(NAMES))
def test_every_legal_report_reads_back_and_decodes_to_unit_columns(rank, seed, name):
    codec = load_codec(name)
    layout = codec.layouts[min(rank, codec.max_rank)]
    indices = legal_indices(layout, np.random.default_rng(seed))
    reports = fields.write(layout, indices).text()
    np.testing.assert_equal(fields.read(layout, Bits.of(reports)), indices)
    norms = np.linalg.norm(decode(reports[0], layout.rank, name), axis=1)
    np.testing.assert_allclose(norms, 1, atol=1e-5)


@pytest.mark.parametrize("effort", [0, 2])
@quick
@given(seed=st.integers(0, 2**32), name=st.sampled_from(NAMES))
def test_every_codebook_sends_legal_reports_within_any_budget(effort, seed, name):
    codec, rng = load_codec(name), np.random.default_rng(seed)
    rank = rng.integers(codec.max_rank) + 1
    bits = rng.integers(codec.budget(rank).least, codec.budget(rank).most + 1)
    channels = noise(rng, 2, codec.subbands, rng.integers(1, 5), codec.panel.ports)
    reports, precoders = through(name, channels, rank=rank, bits=bits, effort=effort)
    assert max(map(len, reports)) <= bits
    np.testing.assert_allclose(np.linalg.norm(precoders, axis=2), 1, atol=1e-5)


def test_the_search_recovers_a_precoder_of_the_codebook():
    channel = decode("".join(VECTOR.values())).conj().mT
    assert scores("etype2-c1-8x2-dualpol", channel[None], effort=2)[0] > 0.999


@pytest.mark.parametrize("scale", [1, 3, 1e12])
def test_of_beam_sets_with_equal_energy_the_sparsest_is_taken(scale):
    """Two columns of beams hold all of these two waves, in every vertical rotation."""
    grid = BeamGrid(Panel(8, 2, 2)).beams.reshape(32, 8, 16)
    channel = np.tile(grid[4, 3] + 0.5 * grid[16, 3], (13, 1, 2)).conj() * scale
    reports = through("etype2-c3-8x2-dualpol", channel)[0]
    assert fields.read(
        load_codec("etype2-c3-8x2-dualpol").layouts[1], Bits.of(list(reports))
    ).rotation == [3]


def test_the_single_polarised_panel_is_the_standard_one_with_its_rows_halved():
    column, row = np.divmod(np.arange(32), 4)
    report = "".join(VECTOR.values())
    standard = decode(report)[:, 16 * (row // 2) + 2 * column + row % 2]
    np.testing.assert_allclose(decode(report, name="etype2-c1-8x4"), standard, atol=1e-6)


@pytest.mark.parametrize("rank", [1, 2])
def test_effort_pays(rank):
    means = [scores("etype2-c3-8x2-dualpol", macro(), rank=rank, effort=e).mean() for e in range(3)]
    assert means[0] + 0.005 < means[1] < means[2]
