"""What a fixed-length autoencoder is shown: the paper's three systems, and beam alignment.

Each turns eigenvectors (report, subband, tx) into matrices of the same shape, and into the control
fields that undo that. Within a subband all are unitary, so SGCS needs only delays turned back.
"""

from typing import Literal

import numpy as np

from csilink.panel import Panel
from csilink.poses.beams import BeamPose
from csilink.poses.shifts import ShiftPose, dft, panel_dft

SystemName = Literal["mixed", "universalnet", "universalnet+", "beams"]


class System:
    """Mixed Datasets: eigenvectors in arbitrary phases, and no control fields."""

    counts: tuple[int, ...] = ()
    has_delays = False

    def apply(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return arbitrary_phases(vectors), np.zeros((len(vectors), 0), np.int64)

    def undo(self, matrices: np.ndarray, fields: np.ndarray) -> np.ndarray:
        return matrices


class Standardised(System):
    """UniversalNet, and with EigJO, which is how eigenvectors arrive, UniversalNet+."""

    has_delays = True

    def __init__(self, benchmark: np.ndarray, eigjo: bool) -> None:
        self.counts, self._pose, self._eigjo = benchmark.shape, ShiftPose(benchmark), eigjo

    def apply(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._pose.apply(vectors if self._eigjo else arbitrary_phases(vectors))

    def undo(self, matrices: np.ndarray, fields: np.ndarray) -> np.ndarray:
        return self._pose.undo(matrices, fields)


class BeamAligned(System):
    """The strongest beam at broadside and at delay 0, under plain DFTs."""

    has_delays = True

    def __init__(self, panel: Panel) -> None:
        self._pose, self._angles = BeamPose(panel), panel_dft(panel)
        self.counts = (self._pose.count,)

    def apply(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        poses = self._pose.choose(vectors[:, None])
        rows = self._pose.apply(vectors[:, None], poses[:, 0])[:, 0] @ self._angles
        return dft(rows.shape[1]).conj() @ (rows * np.exp(-1j * np.angle(rows[..., :1]))), poses

    def undo(self, matrices: np.ndarray, fields: np.ndarray) -> np.ndarray:
        vectors = dft(matrices.shape[1]) @ matrices @ self._angles.conj()
        return self._pose.undo(vectors[:, None], fields[:, 0])[:, 0]


def make_system(name: SystemName, panel: Panel, benchmark: np.ndarray) -> System:
    if name == "beams":
        return BeamAligned(panel)
    return System() if name == "mixed" else Standardised(benchmark, eigjo=name == "universalnet+")


def arbitrary_phases(vectors: np.ndarray) -> np.ndarray:
    """Undo EigJO. The phases look random, but follow from the vectors, so that bits repeat."""
    seed = np.abs(vectors[..., 0] + vectors[..., 1] + vectors[..., -1]).astype(np.float64)
    turns = 100 * seed * np.sqrt(np.arange(vectors.shape[1]) + 2)
    return vectors * np.exp(2j * np.pi * turns).astype(np.complex64)[..., None]
