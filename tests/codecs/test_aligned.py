import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import Decoder, Encoder, Reports, sgcs
from csilink.channel.noise import estimate
from csilink.codecs.aligned import intervals, rings
from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.context import Context
from csilink.codecs.aligned.reader import read
from csilink.codecs.aligned.writer import write
from csilink.errors import ReportError
from csilink.registry import load_codec
from tests import channels
from tests.channels import noise, plain_sgcs, quick, random_bits, scores, through

PANELS = {"urban-8x4": "8x4", "macro-8x2-dualpol": "8x2-dualpol"}
both_models = pytest.mark.parametrize("model", PANELS)


def home(model):
    return channels.city() if model == "urban-8x4" else channels.macro()


def tables(kind, model="macro-8x2-dualpol"):
    return load_codec(model).tables_as(kind)


def test_the_basis_is_unitary(rng):
    basis, rows = tables(Basis), noise(rng, 2, 1, 13, 32)
    coefficients = basis.analyse(rows, 416)
    assert np.linalg.norm(coefficients) == pytest.approx(np.linalg.norm(rows) / np.sqrt(13), 1e-4)
    np.testing.assert_allclose(basis.synthesise(coefficients), rows, atol=1e-4)


@pytest.mark.parametrize("ring", [1, 2, 7, 12, 255, 256])
def test_ring_points_are_evenly_spaced_and_numbered_apart(ring):
    points = [rings.point_number(ring, turn) for turn in range(6 * ring)]
    values = np.array([rings.point_value(rings.SIZE_OF_RING[ring], point) for point in points])
    np.testing.assert_allclose(
        values, values[0] * np.exp(2j * np.pi * np.arange(6 * ring) / (6 * ring))
    )
    assert abs(values[0]) == pytest.approx(ring)


@pytest.mark.parametrize("room", [1, 7, 1000, 1 << 43])
def test_the_values_share_out_their_room_without_gap_or_overlap(rng, room):
    odds = np.array([*rng.integers(1, 1 << 15, 3), *[0] * (rings.SIZES - 2), *np.arange(1, 7) ** 2])
    end = 0
    for size in range(4):
        for point in range(6 * rings.DETAILS[size]):
            offset, width = intervals.span(odds, room, size, point, False)
            assert offset == end
            assert not width or intervals.locate(odds, room, offset, False) == (size, point)
            end += width
    assert end == room


@quick
@given(seed=st.integers(0, 2**32), rank=st.integers(1, 4), bits=st.integers(12, 1015))
def test_the_bs_reads_the_very_coefficients_that_the_ue_wrote(seed, rank, bits):
    rng, context = np.random.default_rng(seed), tables(Context)
    targets = noise(rng, rank, 416) / np.arange(1, 417, dtype=np.float32)
    steps = 10 ** rng.uniform(-3, -0.5, rank)
    values, offsets, report = np.empty_like(targets), np.empty(bits, int), np.empty(bits, np.uint8)
    write(context, targets, steps, 0.2 * steps**2, values, offsets)
    intervals.spell(offsets, report)
    for written, found in zip(values, read(context, report[None], rank).values[0], strict=True):
        np.testing.assert_array_equal(written != 0, found != 0)
        ratios = written[found != 0] / found[found != 0]
        np.testing.assert_allclose(ratios, ratios[:1].sum(), rtol=1e-4)


@both_models
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@quick
@given(seed=st.integers(0, 2**32), length=st.integers(1, 60) | st.integers(57, 1024))
def test_any_string_of_a_legal_length_decodes_to_orthonormal_columns(model, rank, seed, length):
    decoder, rng = Decoder.load(model), np.random.default_rng(seed)
    codec, strings = decoder.codec, [random_bits(rng, length), "0" * length, "1" * length]
    reports = Reports(decoder.pairing_id, rank, strings)
    long = length >= (codec.coded_from if rank == 1 else 9 + 12 * rank)
    if long or (rank == 1 and length in codec.short_lengths):
        precoders = decoder.decode(reports)
        assert abs(precoders.conj().mT @ precoders - np.eye(rank)).max() < 1e-4
    else:
        with pytest.raises(ReportError, match="wrong length"):
            decoder.decode(reports)


@both_models
def test_a_short_report_is_the_longest_that_fits_and_a_long_one_fills_its_budget(model):
    encoder, channel = Encoder.load(model), home(model)[0]
    budgets = [(21, 1), (22, 1), (46, 1), (5000, 1), (None, 1), (None, 3), (34, 2)]
    lengths = [len(encoder.encode(channel, bits, rank)[0]) for bits, rank in budgets]
    assert lengths == [21, 21, 46, 1024, 45, 135, 34]


@both_models
@pytest.mark.parametrize(
    ("rank", "budgets"), [(1, [21, 25, 33, 45, 73, 137, 300, 1024]), (4, [57, 140, 1024])]
)
def test_more_bits_score_more(model, rank, budgets):
    means = [scores(model, home(model), rank=rank, bits=bits).mean() for bits in budgets]
    assert np.diff(means).min() > 0


@both_models
@pytest.mark.parametrize(("rank", "bits"), [(1, 21), (1, 73), (2, 90)])
def test_effort_pays_and_never_gives_a_worse_report(model, rank, bits):
    some = home(model)[:16]
    found = [sgcs(some, through(model, some, rank=rank, bits=bits, effort=e)[1]) for e in range(3)]
    quickest, *searched = np.nansum(found, axis=2)
    assert (searched >= quickest - 1e-6).all()
    assert quickest.mean() < searched[0].mean() <= searched[1].mean()


@both_models
@pytest.mark.parametrize(("combination", "rank"), [(1, 1), (3, 1), (6, 1), (3, 2)])
def test_it_beats_etype2_with_two_thirds_of_its_bits(model, combination, rank):
    book = f"etype2-c{combination}-{PANELS[model]}"
    bits = 2 * load_codec(book).budget(rank).most // 3
    ours, theirs = (
        scores(m, home(model), rank=rank, bits=b) for m, b in [(model, bits), (book, None)]
    )
    assert ours.mean() > theirs.mean()


@both_models
@pytest.mark.parametrize("snr_db", [0, 5, 10])
def test_it_beats_etype2_on_noisy_estimates(model, snr_db, rng):
    true = home(model)
    noisy, book = estimate(true, snr_db, rng), f"etype2-c1-{PANELS[model]}"
    ours, theirs = (plain_sgcs(true, through(m, noisy, bits=64)[1]).mean() for m in (model, book))
    assert ours > theirs + 0.02
