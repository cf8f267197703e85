"""The basis of `csilink.codecs.aligned.basis`: as weights to train, and as a fixed layer."""

import numpy as np
import torch
from torch import Tensor, nn

from csilink.codecs.aligned.basis import Basis
from csilink.panel import Panel
from csilink.poses.shifts import dft, panel_dft
from csilink_train.nets.ops import as_complex


class TrainableBasis(nn.Module):
    """DFTs, each followed by a unitary matrix that starts as the identity."""

    def __init__(self, panel: Panel, subbands: int) -> None:
        super().__init__()
        self.angles = nn.Buffer(torch.from_numpy(panel_dft(panel)))
        self.delays = nn.Buffer(torch.tensor(dft(subbands)))
        self.spatial_turn = nn.Parameter(torch.zeros(panel.ports, panel.ports))
        self.tap_turns = nn.Parameter(torch.zeros(panel.ports, subbands, subbands))

    def matrices(self) -> tuple[Tensor, Tensor]:
        """(tx, row) and (row, subband, tap)."""
        return self.angles @ _unitary(self.spatial_turn), self.delays @ _unitary(self.tap_turns)

    def forward(self, vectors: Tensor) -> Tensor:
        """Beam-aligned (sample, subband, tx) to each coefficient's energy (row, sample, tap)."""
        spatial, delay = self.matrices()
        rows = vectors @ spatial
        aligned = (rows * rows[..., :1].sgn().conj()).permute(2, 0, 1)
        return torch.view_as_real(aligned @ delay.conj()).square().sum(-1) / len(self.delays)

    def fixed(self, importance: Tensor) -> Basis:
        """The basis as it stands, with positions in the order of `importance`, (row, tap)."""
        spatial, delay = (matrix.detach().cpu().numpy() for matrix in self.matrices())
        order = np.argsort(-importance.cpu().numpy().ravel(), kind="stable")
        rows, taps = np.divmod(order.astype(np.uint32), np.uint32(delay.shape[2]))
        return Basis(np.ascontiguousarray(spatial), np.ascontiguousarray(delay.T), taps, rows)


class Synthesis(nn.Module):
    """The parts of the first coefficients to complex (sample, subband, row), up to a scale."""

    def __init__(self, basis: Basis) -> None:
        super().__init__()
        positions = basis.rows.astype(np.int64) * len(basis.delay) + basis.taps
        self.positions = nn.Buffer(torch.from_numpy(positions), persistent=False)
        self.delay = nn.Buffer(torch.from_numpy(basis.delay.T.copy()), persistent=False)

    def forward(self, parts: Tensor) -> Tensor:
        coefficients = as_complex(parts).T
        grid = coefficients.new_zeros(len(self.positions), len(parts))
        grid = grid.index_copy(0, self.positions[: len(coefficients)], coefficients)
        rows = self.delay @ grid.unflatten(0, self.delay.shape[:2])
        return rows.permute(2, 1, 0).contiguous()


def _unitary(free: Tensor) -> Tensor:
    """The Cayley transform of the skew-Hermitian matrix that a real one spells out."""
    skew = torch.complex(free - free.mT, free + free.mT) / 4
    identity = torch.eye(free.shape[-1], device=free.device)
    solved: Tensor = torch.linalg.solve(identity + skew, identity - skew)
    return solved
