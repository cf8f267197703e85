import numpy as np
import pytest

from csilink.channel.noise import estimate
from csilink.panel import Panel
from csilink.tracking.algebra import eigenrows, fast_length, fourier, joined, split
from csilink.tracking.denoise import denoise, normalised
from csilink.tracking.klt import analyse, fit_bases, synthesise
from tests.channels import city, macro, noise, plain_sgcs, singular_vectors

MACRO = Panel(8, 2, 2)


def unquantised(true, estimates):
    return plain_sgcs(true, singular_vectors(estimates)).mean()


@pytest.mark.parametrize(("snr_db", "least"), [(-5, 0.72), (0, 0.86), (10, 0.965), (40, 0.9995)])
def test_denoising_brings_the_eigenvectors_back(rng, snr_db, least):
    true = macro()
    estimates = estimate(true, snr_db, rng)
    score = unquantised(true, denoise(estimates, MACRO, snr_db))
    assert score > max(least, unquantised(true, estimates) - 1e-5)


@pytest.mark.parametrize(
    ("panel", "frequencies", "rx"),
    [("8x4", 13, 4), ("8x4", 1, 1), ("2x1", 7, 2), ("40x1", 3, 2), ("4x2", 52, 4)],
)
def test_it_lowers_the_error_on_any_geometry(rng, panel, frequencies, rx):
    true = normalised(city(panel, frequencies)[:60, :, :rx])[0]
    estimates = estimate(true, 0, rng)
    error = np.mean(abs(denoise(estimates, Panel.of(panel), 0) - true) ** 2)
    assert error < 0.35


def test_a_channel_without_structure_loses_little(rng):
    true = noise(rng, 40, 13, 4, 32)
    estimates = estimate(true, 0, rng)
    assert unquantised(true, denoise(estimates, MACRO, 0)) > unquantised(true, estimates) - 0.01


def test_each_report_has_its_own_snr_and_scale(rng):
    snr_db, scales = np.array([-100, 0, 20, 100, 5]), np.array([1, 1e-30, 1e30, 1, 0], "f4")
    estimates = estimate(macro()[:5], snr_db, rng)
    together = denoise(estimates * scales[:, None, None, None], MACRO, snr_db)
    for report in range(4):
        alone = denoise(estimates[report : report + 1], MACRO, snr_db[report])[0]
        assert alone.any()
        assert abs(together[report] / scales[report] - alone).max() < 1e-2 * abs(alone).max()
    np.testing.assert_allclose(together[3], estimates[3], atol=1e-4)
    assert not together[4].any()


@pytest.mark.parametrize("frequencies", [1, 13, 37, 40])
def test_the_bases_are_unitary(rng, frequencies):
    channel = noise(rng, frequencies, 4, 6)
    bases = fit_bases(channel, 2)
    coefficients = analyse(bases, channel)
    assert np.linalg.norm(coefficients) == pytest.approx(np.linalg.norm(channel), rel=1e-5)
    np.testing.assert_allclose(synthesise(bases, coefficients), channel, atol=1e-4)


@pytest.mark.parametrize(
    ("count", "length"), [(1, 1), (13, 13), (106, 108), (273, 273), (997, 1000)]
)
def test_the_fourier_transform_is_numpys(rng, count, length):
    values = noise(rng, count, 2, 19)
    assert fast_length(count) == length
    transformed = joined(fourier(split(values), length, -1), 19).reshape(length, 2, 19)
    np.testing.assert_allclose(transformed, np.fft.fft(values, length, 0, "ortho"), atol=1e-4)


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (5, 0), (13, 2), (32, 32)])
def test_the_eigenvectors_diagonalise(rng, size, rank):
    factor = noise(rng, size, rank)
    matrix = factor @ factor.conj().T - np.eye(size, dtype=np.complex64) * (rank > 0)
    rows, values = eigenrows(matrix), np.linalg.eigvalsh(matrix)[::-1]
    np.testing.assert_allclose(rows @ rows.conj().T, np.eye(size), atol=1e-5)
    diagonal = rows @ matrix @ rows.conj().T
    np.testing.assert_allclose(diagonal, np.diag(values), atol=1e-5 * np.linalg.norm(matrix))
