from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink.channel.eigen import eigenpairs, eigenvectors
from tests.channels import noise, quick, singular_vectors
from tests.moving import moving


def projection(matrix, row, tied=1):
    """EigJO in float64: a conjugated row, projected on the top eigenspace and normalised."""
    space = np.linalg.eigh(matrix.conj().T.astype(complex) @ matrix)[1][:, -tied:]
    vector = space @ space.conj().T @ matrix[row].conj()
    return vector / np.linalg.norm(vector)


@quick
@given(seed=st.integers(0, 2**32), rx=st.integers(1, 12), tx=st.sampled_from([4, 12, 32]))
def test_layers_are_the_right_singular_vectors(seed, rx, tx):
    channels, rank = noise(np.random.default_rng(seed), 3, 5, rx, tx), min(rx, 4)
    found = eigenvectors(channels, rank).transpose(0, 2, 3, 1)
    overlap = abs((singular_vectors(channels, rank).conj() * found).sum(axis=2))
    np.testing.assert_allclose(overlap, 1, atol=1e-4)


@pytest.mark.parametrize("rx", [2, 4, 16])
def test_the_phase_is_that_of_the_conjugated_first_row(rng, rx):
    channel = noise(rng, 1, 1, rx, 32)
    expected = projection(channel[0, 0], 0)
    np.testing.assert_allclose(eigenvectors(channel)[0, 0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("rx", [4, 16])
def test_a_dead_first_antenna_gives_way_to_the_next(rng, rx):
    channel = noise(rng, 1, 1, rx, 32)
    channel[..., 0, :] = 0
    expected = projection(channel[0, 0], 1)
    np.testing.assert_allclose(eigenvectors(channel)[0, 0, 0], expected, atol=1e-5)


def test_a_repeated_eigenvalue_takes_its_direction_from_the_first_row(rng):
    left, right = np.linalg.qr(noise(rng, 4, 4))[0], np.linalg.qr(noise(rng, 32, 4))[0]
    matrix = ((left * [2, 2, 1, 0.5]) @ right.conj().T).astype(np.complex64)
    layers = eigenvectors(matrix[None, None], 4)[0, :, 0]
    np.testing.assert_allclose(layers[0], projection(matrix, 0, tied=2), atol=1e-5)
    np.testing.assert_allclose(layers @ layers.conj().T, np.eye(4), atol=1e-5)


def test_layers_that_a_channel_lacks_are_zero(rng):
    channels = noise(rng, 1, 2, 2, 32)
    channels[0, 1] = 0
    norms = np.linalg.norm(eigenvectors(channels, 3)[0], axis=-1)
    np.testing.assert_allclose(norms, [[1, 0], [1, 0], [0, 0]], atol=1e-5)


def with_gains(rng, rows, ports, gains):
    """A channel whose HᴴH has these eigenvalues, and their eigenvectors as rows."""
    left, right = (
        np.linalg.qr(noise(rng, n, len(gains)).astype(complex))[0] for n in (rows, ports)
    )
    return ((left * np.sqrt(gains)) @ right.conj().T).astype(np.complex64), right.T


SHAPES = [(4, 32), (16, 32), (32, 32), (84, 32), (40, 6), (64, 128)]


@pytest.mark.parametrize("shape", SHAPES)
def test_layers_count_down_to_60_db_under_the_subband(rng, shape):
    matrix, true = with_gains(rng, *shape, [1, 1e-3, 1e-5, 3e-7])
    values, vectors = eigenpairs(matrix[None, None], (0, 1), 4)
    np.testing.assert_allclose(values.ravel(), [1, 1e-3, 1e-5, 0], rtol=0.01)
    np.testing.assert_allclose(abs(np.vecdot(true, vectors[0, :, 0])), [1, 1, 1, 0], atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rank", [1, 4])
def test_ties_are_settled_alike_at_every_size(rng, shape, rank):
    matrix = with_gains(rng, *shape, [2, 2, 2, 1])[0]
    layers = eigenvectors(matrix[None, None], rank)[0, :, 0]
    np.testing.assert_allclose(layers[0], projection(matrix, 0, tied=3), atol=1e-5)
    np.testing.assert_allclose(layers @ layers.conj().T, np.eye(rank), atol=1e-5)


@pytest.mark.parametrize("rows", [16, 40])
def test_sparse_and_flat_channels_have_orthonormal_eigenvectors(rows):
    diagonal, single = np.zeros((2, rows, 32), np.complex64)
    diagonal[range(8), range(8, 16)], single[-1, -1] = np.arange(8) // 2, 1j
    channels = np.stack([diagonal, single, np.eye(rows, 32), np.ones((rows, 32))]).astype("c8")
    values, vectors = (part[:, :, 0] for part in eigenpairs(channels[:, None], (0, 1), 4))
    np.testing.assert_allclose(values, np.linalg.svd(channels)[1][:, :4] ** 2, rtol=1e-5, atol=1e-5)
    heard = channels @ vectors.mT
    np.testing.assert_allclose(heard.conj().mT @ heard, values[..., None] * np.eye(4), atol=2e-3)


@pytest.mark.parametrize("rows", [4, 16, 48])
@pytest.mark.parametrize("exponent", [-140, -70, 64, 125])
def test_no_scale_of_complex64_changes_the_vectors(rng, rows, exponent):
    parts = rng.integers(-7, 8, (2, 3, rows, 64)).astype(np.float32)
    scaled = np.ldexp(parts, np.array([exponent, 0])[:, None, None, None]).view(np.complex64)
    values, vectors = eigenpairs(scaled, (0, 1, 2, 3), 2)
    usual = eigenpairs(parts.view(np.complex64), (0, 1, 2, 3), 2)
    np.testing.assert_allclose(vectors, usual[1], atol=1e-6)
    np.testing.assert_allclose(values[0], usual[0][0] * 4.0**exponent, rtol=1e-6)


@pytest.mark.parametrize(("size", "rx", "tx"), [(5, 3, 32), (5, 3, 70), (21, 4, 32), (12, 1, 7)])
def test_subbands_of_any_width_share_lanes_and_leave_each_other_alone(rng, size, rx, tx):
    edges = 0, size, 2 * size, 3 * size - 1, 3 * size
    channels = noise(rng, 9, edges[-1], rx, tx)
    channels[3] = 0
    channels[4, :size] = with_gains(rng, size * rx, tx, [2, 2, 2, 1])[0].reshape(size, rx, tx)
    values, vectors = eigenpairs(channels, edges, 1)
    for report, channel in enumerate(channels):
        alone = eigenpairs(channel[None], edges, 1)
        np.testing.assert_array_equal(vectors[report], alone[1][0])
        for subband, (start, stop) in enumerate(pairwise(edges)):
            matrix = channel[start:stop].reshape(-1, tx)
            gain = np.linalg.norm(matrix, 2) ** 2
            assert values[report, 0, subband] == pytest.approx(gain / (stop - start), rel=1e-5)
            heard = np.linalg.norm(matrix @ vectors[report, 0, subband]) ** 2
            assert heard == pytest.approx(gain, rel=1e-5)


@pytest.mark.parametrize(("frequencies", "rx"), [(13, 4), (13, 2), (13, 8), (26, 4), (52, 4)])
def test_a_channels_vectors_do_not_depend_on_its_batch_in_any_bit(frequencies, rx):
    links = moving(2, ues=200, subbands=frequencies).astype(np.complex64)
    links = np.concatenate([links[:, 0], links[:, 1, :, ::-1].conj()], axis=2)[:, :, :rx]
    edges = tuple(range(0, frequencies + 1, frequencies // 13))
    together = eigenpairs(links, edges, 4)
    for row, link in enumerate(links):
        for whole, own in zip(together, eigenpairs(link[None], edges, 1 + row % 2), strict=True):
            np.testing.assert_array_equal(whole[row, : own.shape[1]], own[0])
