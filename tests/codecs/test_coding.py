"""The one entropy coder, and the search in front of it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink.codecs.aligned.basis import Basis
from csilink.codecs.aligned.tables import stored_context
from csilink.codecs.coding import intervals, rings
from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.search import Round, rounds
from csilink.codecs.columns import orthonormal
from csilink.kernels.lanes import planar
from csilink.registry import load_codec
from tests.channels import noise, quick


def coder_of(model):
    codec = load_codec(model, "8x2-dualpol")
    if model == "universal":
        return codec.binding.coder
    return Coder(stored_context(codec.tables), codec.tables_as(Basis).delays())


both_kinds = pytest.mark.parametrize("model", ["macro-8x2-dualpol", "universal"])


@both_kinds
def test_the_scan_positions_are_an_orthonormal_basis(model):
    waves = coder_of(model).delays.to_subbands(np.eye(416, dtype=np.complex64)[:, None])
    waves = waves.reshape(416, 416) / np.sqrt(13)
    np.testing.assert_allclose(waves @ waves.conj().T, np.eye(416), atol=1e-4)


@pytest.mark.parametrize("ring", [1, 2, 7, 12, 255, 256])
def test_ring_points_are_evenly_spaced_and_numbered_apart(ring):
    values = [rings.point_value(*rings.point_index(ring, n), 0.25) for n in range(6 * ring)]
    np.testing.assert_allclose(
        values, values[0] * np.exp(2j * np.pi * np.arange(6 * ring) / (6 * ring)), atol=0.01
    )
    assert abs(values[0]) == pytest.approx(ring, abs=0.003)
    assert rings.number_at(ring, np.angle(values[1]), 0.25) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("whole", [1, 7, 1000, 1 << 43])
def test_the_points_share_out_their_interval_without_gap_or_overlap(rng, whole):
    of, end = intervals.new_distribution(), 0
    of.larger[:3], of.sectors[:] = rng.integers(1, 1 << 15, 3), np.arange(7) ** 2
    for size in range(4):
        for point in np.ndindex(6, rings.DETAILS[size]):
            offset, width = intervals.span(of, whole, size, *point)
            assert offset == end
            for position in {offset, offset + width - 1} if width else ():
                assert intervals.locate(of, whole, position, False) == (size, *point)
            end += width
    assert end == whole


@both_kinds
@quick
@given(
    seed=st.integers(0, 2**32),
    rank=st.integers(1, 4),
    bits=st.integers(60, 200) | st.integers(60, 2048),
    paths=st.sampled_from([1, 2, 5]),
)
def test_the_bs_reads_the_very_report_that_the_ue_scored(model, seed, rank, bits, paths):
    rng, coder = np.random.default_rng(seed), coder_of(model)
    sparse = noise(rng, 2, rank, 416) / np.arange(1, 417, dtype=np.float32) ** rng.uniform(0, 1)
    truth = orthonormal(coder.delays.to_subbands(sparse.astype(np.complex64)))
    headers = rng.integers(8, size=(2, 1, len(coder.context.header_weights)))
    written, scores, _ = coder.search(
        planar(truth.mT)[:, None], headers, bits, rounds((1, 1, 2, paths, 1))
    )
    reading = coder.read(written[:, 0], rank)
    np.testing.assert_array_equal(reading.header, headers[:, 0])
    decoded = coder.delays.to_subbands(reading.values)
    found = (abs(np.vecdot(truth, orthonormal(decoded))) ** 2).sum(axis=(1, 2))
    # The BS fills in a column of which nothing is left, and the search gives that no credit.
    assert (found > scores[:, 0] - 0.01).all()
    assert (found < scores[:, 0] + 0.02 * 13 * rank).all()


@both_kinds
def test_values_that_are_not_numbers_give_no_other_callers_bits(model, rng):
    coder, plan = coder_of(model), rounds(Round(candidates=1, soft_passes=1, passes=2, paths=2))
    headers = np.zeros((1, 1, len(coder.context.header_weights)), np.int64)
    grids = planar(orthonormal(noise(rng, 1, 2, 13, 32)).mT)[:, None]
    assert coder.search(grids, headers, 90, plan)[0].any()
    assert not coder.search(grids * np.nan, headers, 90, plan)[0].any()
