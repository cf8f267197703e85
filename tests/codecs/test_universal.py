import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import Decoder, Encoder, Reports, sgcs
from csilink.codecs.bound import MOST_BOUND, are_too_many
from csilink.codecs.universal.basis import centred_dft
from csilink.codecs.universal.grid import PATCH_OFFSETS, Grid
from csilink.codecs.universal.pose import undo
from csilink.errors import OptionError
from csilink.panel import Panel
from csilink.registry import load_codec
from tests import channels
from tests.channels import noise, plain_sgcs, quick, random_bits, scores, through
from tests.moving import moving

GEOMETRIES = [
    ("2x1", 1), ("1x1-dualpol", 2), ("1x3", 19), ("5x3-dualpol", 11), ("256x1", 3),
    ("16x8-dualpol", 37),
]  # fmt: skip
any_geometry = pytest.mark.parametrize(("panel", "subbands"), GEOMETRIES)


def traced(panel, subbands, links=24):
    return moving(1, ues=links, panel=panel, subbands=subbands)[:, 0]


@any_geometry
def test_a_pose_is_unitary_and_can_be_undone(panel, subbands, rng):
    pose = load_codec(None, panel, subbands).binding.pose
    vectors, poses = (
        noise(rng, 3, 2, subbands, Panel.of(panel).ports),
        rng.integers(pose.shape, size=(3, 3)),
    )
    grids = pose.apply(vectors, poses)
    assert np.linalg.norm(grids) == pytest.approx(np.linalg.norm(vectors), 1e-4)
    np.testing.assert_allclose(undo(pose.back, grids, poses, subbands), vectors, atol=1e-4)


def test_a_neighbour_past_the_edge_is_the_cell_that_the_dft_goes_on_to():
    grid = Grid(2, 4, 3, 6)
    cells, links = grid.coordinates(), grid.neighbours(PATCH_OFFSETS)

    def waves(coordinates):
        phases = [
            coordinates[:, axis, None]
            * (np.indices(grid[1:])[axis - 1].ravel() - (side - 1) / 2)
            / side
            for axis, side in enumerate(grid[1:], 1)
        ]
        return np.exp(2j * np.pi * sum(phases))

    assert np.allclose(waves(cells)[:6, :6].T, centred_dft(6) * np.sqrt(6))
    for offset, link in zip(PATCH_OFFSETS, links.T, strict=True):
        if (2 * abs(offset) > grid).any():
            assert (link == 2 * grid.cells).all()
        else:
            signs = 1 - 2 * (link[:, None] & 1)
            np.testing.assert_allclose(
                waves(cells + offset), signs * waves(cells[link >> 1]), atol=1e-9
            )
            assert ((cells[:, 0] + offset[0]) % 2 == cells[link >> 1, 0]).all()


@any_geometry
def test_every_geometry_takes_every_rank_from_its_least_budget_to_its_most(panel, subbands):
    some, codec = traced(panel, subbands, 4), load_codec(None, panel, subbands)
    for rank in range(1, min(4, some.shape[3]) + 1):
        found = []
        for bits in codec.budget(rank):
            reports, precoders = through(None, some, panel, rank=rank, bits=bits, subbands=subbands)
            assert {len(report) for report in reports} == {bits}
            found.append(np.nanmean(sgcs(some, precoders)[:, 0]))
        assert found[0] > 0.3
        assert found[-1] > max(found[0] - 1e-4, 0.9)


@pytest.mark.parametrize(
    ("panel", "least"), [("8x2-dualpol", 21), ("8x4", 21), ("4x1-dualpol", 17)]
)
def test_the_least_budget_is_a_plain_pose_and_12_bits(panel, least):
    assert load_codec(None, panel).budget(1) == (least, 45, 2048)


@quick
@given(seed=st.integers(0, 2**32), rank=st.integers(1, 4), length=st.integers(60, 2048))
def test_any_string_of_a_legal_length_decodes_to_orthonormal_columns(seed, rank, length):
    strings = [random_bits(np.random.default_rng(seed), length), "0" * length, "1" * length]
    codec = load_codec(None, "5x3-dualpol", 11)
    precoders = Decoder(codec).decode(Reports(codec.pairing_id, rank, strings))
    assert abs(precoders.conj().mT @ precoders - np.eye(rank)).max() < 1e-3


@pytest.mark.parametrize(("subbands", "bits"), [(20, 45), (26, 64), (37, 128)])
def test_past_19_subbands_it_beats_grouping_them(subbands, bits):
    some, encoder = channels.city("8x4", subbands), Encoder.load(panel="8x4")
    own, paired = (
        Decoder.load().decode(encoder.encode(some, bits, subband_size=size)) for size in (1, 2)
    )
    grouped = paired.repeat(2, axis=1)[:, :subbands]
    assert plain_sgcs(some, own).mean() > plain_sgcs(some, grouped).mean() + 0.003


@pytest.mark.parametrize("model", ["universal", "auto"])
def test_a_stream_of_37_subbands_beats_single_reports(model):
    steps, encoder = (
        moving(8, ues=8, panel="4x2-dualpol", subbands=37),
        Encoder.load(model, "4x2-dualpol"),
    )
    sender, receiver = encoder.stream(bits=64, subbands=37), Decoder.load().stream()
    *_, last = (receiver.decode(sender.encode(step)) for step in steps.swapaxes(0, 1))
    single = Decoder.load().decode(encoder.encode(steps[:, -1], 64, subbands=37))
    assert sgcs(steps[:, -1], last).mean() > sgcs(steps[:, -1], single).mean() + 0.005


def test_packets_of_37_subbands_find_their_geometry():
    reports = Encoder.load(panel="4x2").encode(traced("4x2", 37, 2), subbands=37)
    packets = Reports.from_bytes(reports.to_bytes(), reports.pairing_id)
    np.testing.assert_array_equal(Decoder.load().decode(packets), Decoder.load().decode(reports))


def test_the_largest_geometry_saturates_no_table_and_is_kept_beside_a_usual_one():
    largest, usual = load_codec(None, "16x8-dualpol", 37), load_codec(None, "8x4")
    context = largest.binding.coder.context
    assert context.neighbours.min() >= 0
    for name in (
        "embed",
        "flag_heads",
        "place_heads",
        "neighbour_embed",
        "local_start",
        "local_heads",
    ):
        assert abs(getattr(context, name)).max() < 4096, name
    assert not are_too_many([largest, usual], MOST_BOUND)


def test_no_panel_is_assumed(city):
    with pytest.raises(OptionError, match=r"8x2-dualpol.*8x4|8x4.*8x2-dualpol"):
        Encoder.load().encode(city)


@pytest.mark.parametrize(
    ("rank", "budgets"),
    [(1, [21, 25, 33, 45, 73, 137, 300, 1024, 2048]), (4, [57, 140, 1024, 2048])],
)
def test_more_bits_score_more(rank, budgets):
    found = [
        scores(None, channels.macro(), panel="8x2-dualpol", rank=rank, bits=b) for b in budgets
    ]
    assert np.diff(np.mean(found, axis=1)).min() > 0


@pytest.mark.parametrize(("rank", "bits"), [(1, 21), (1, 73), (2, 90)])
def test_effort_pays_and_never_gives_a_worse_report(rank, bits):
    some, options = channels.macro()[:12], {"panel": "8x2-dualpol", "rank": rank, "bits": bits}
    found = [sgcs(some, through(None, some, effort=e, **options)[1]) for e in range(3)]
    quickest, *searched = np.nansum(found, axis=2)
    assert (searched >= quickest - 1e-6).all()
    assert quickest.mean() < searched[0].mean() <= searched[1].mean()


@pytest.mark.parametrize(("combination", "rank"), [(3, 1), (6, 1), (3, 2), (3, 4)])
def test_it_matches_etype2_with_57_percent_of_its_bits(combination, rank):
    some, book = channels.macro(), f"etype2-c{combination}-8x2-dualpol"
    bits = int(0.57 * np.mean([len(report) for report in through(book, some, rank=rank)[0]]))
    ours = scores(None, some, panel="8x2-dualpol", rank=rank, bits=bits)
    assert ours.mean() > scores(book, some, rank=rank).mean()


@pytest.mark.parametrize(("rank", "bits"), [(1, 45), (2, 128)])
def test_it_is_as_good_as_the_models_of_one_panel(rank, bits, city):
    for model, some in (("urban-8x4", city), ("macro-8x2-dualpol", channels.macro())):
        ours = scores(None, some, panel=load_codec(model).panel, rank=rank, bits=bits)
        assert ours.mean() > scores(model, some, rank=rank, bits=bits).mean() - 0.005


@pytest.mark.parametrize(
    ("panel", "subbands", "port", "bits", "least"),
    [("2x1", 1, 1, 24, 0.97), ("8x4", 13, 0, 2048, 0.999), ("8x4", 13, 1, 2048, 0.999)],
)
def test_strong_coefficients_are_sent_however_unlikely_they_are(panel, subbands, port, bits, least):
    """One port alone is strong in every beam, which no trained model expects."""
    channel = np.zeros((1, subbands, 1, Panel.of(panel).ports), complex)
    channel[..., port] = 1
    assert scores(None, channel, panel=panel, bits=bits)[0] > least


def test_no_budget_loses_a_strong_late_path(city):
    found = [scores(None, city[34:35], panel="8x4", bits=bits)[0] for bits in range(45, 55)]
    assert min(found) > 0.9
