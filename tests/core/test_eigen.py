import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink.channel.eigen import eigenvectors
from tests.channels import noise, quick, singular_vectors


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
