import numpy as np
import pytest

from csilink.channel.eigen import eigenvectors
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid, BeamPose
from csilink.poses.shifts import ShiftPose, make_benchmark, to_sparse
from csilink.poses.systems import BeamAligned, arbitrary_phases, make_system
from tests.channels import noise


@pytest.fixture(scope="module")
def vectors(city):
    return eigenvectors(city)[:, 0]


def test_the_sparse_transform_is_equation_11(vectors):
    expected = np.fft.fft(np.fft.ifft(vectors.astype(complex), axis=1, norm="ortho"), norm="ortho")
    np.testing.assert_allclose(to_sparse(vectors), expected, atol=1e-5)


def test_the_benchmark_peaks_at_the_third_delay_and_the_centre_angle(vectors):
    assert np.unravel_index(make_benchmark(vectors).argmax(), (13, 32)) == (2, 16)


def test_the_shifts_are_those_that_correlate_best(vectors, rng):
    benchmark, samples = make_benchmark(vectors), noise(rng, 8, 13, 32)
    standard, shifts = ShiftPose(benchmark).apply(samples)
    for sparse, matrix, found in zip(to_sparse(samples), standard, shifts, strict=True):
        sums = [(abs(sparse).sum(axis), benchmark.sum(axis)) for axis in (1, 0)]
        best = [np.argmax([np.roll(a, m) @ b for m in range(len(a))]) for a, b in sums]
        assert found.tolist() == best
        np.testing.assert_array_equal(matrix, np.roll(sparse, best, (0, 1)))


def test_undoing_the_shifts_restores_the_matrix_itself(vectors, rng):
    pose, samples = ShiftPose(make_benchmark(vectors)), noise(rng, 50, 13, 32)
    np.testing.assert_allclose(pose.undo(*pose.apply(samples)), samples, atol=1e-5)


def test_eigjo_makes_the_matrix_sparser(vectors):
    assert abs(to_sparse(vectors)).sum() < 0.7 * abs(to_sparse(arbitrary_phases(vectors))).sum()


@pytest.mark.parametrize("name", ["mixed", "universalnet", "universalnet+", "beams"])
def test_every_system_is_undone_up_to_a_phase_for_each_subband(vectors, name):
    system = make_system(name, Panel(8, 4), make_benchmark(vectors))
    overlap = np.vecdot(vectors, system.undo(*system.apply(vectors)))
    np.testing.assert_allclose(abs(overlap), 1, atol=1e-4)


def test_beam_alignment_takes_out_each_subbands_phase(vectors, rng):
    system, turned = BeamAligned(Panel(8, 4)), vectors * np.exp(2j * np.pi * rng.random((13, 1)))
    found = system.apply(turned.astype(np.complex64))[0]
    np.testing.assert_allclose(found, system.apply(vectors)[0], atol=1e-3)


@pytest.mark.parametrize("panel", ["8x4", "8x2-dualpol", "12x1-dualpol"])
def test_beam_power_is_the_sum_of_squared_projections(rng, panel):
    panel = Panel.parse(panel)
    grid, samples = BeamGrid(panel), noise(rng, 3, 5, panel.polarisations, panel.elements)
    expected = (abs(samples @ grid.beams.conj().T) ** 2).sum(axis=(1, 2))
    np.testing.assert_allclose(grid.power(samples), expected, rtol=1e-3)


def test_a_beam_is_turned_to_broadside_with_its_stronger_polarisation_first():
    panel = Panel(8, 2, 2)
    pose, beam = BeamPose(panel), BeamGrid(panel).beams[77]
    sample = np.concatenate([0.5 * beam, beam])[None, None, None]
    poses = pose.choose(sample)[:, 0]
    assert poses.tolist() == [2 * 77 + 1]
    turned = pose.apply(sample, poses)
    np.testing.assert_allclose(turned.ravel(), [1] * 16 + [0.5] * 16, atol=1e-5)
    np.testing.assert_allclose(pose.undo(turned, poses), sample, atol=1e-5)
