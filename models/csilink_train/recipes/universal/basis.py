"""Learn the rotations in which posed eigenvectors have few large coefficients."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from csilink.codecs.coding.effort import QUICK
from csilink.codecs.universal import basis
from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.grid import Grid
from csilink.codecs.universal.pose import Pose
from csilink.codecs.universal.screen import screen
from csilink.kernels.lanes import LANES, interleaved
from csilink_train.config import DataSection, UniversalRecipe
from csilink_train.loop import DEVICE, Stage
from csilink_train.nets.generator import PosedContext
from csilink_train.nets.ops import energy
from csilink_train.sources import Source

# Coefficients under this share of the energy off the strongest are about those that go unsent.
_KNEE = 0.03
_PHASE_ROUNDS = 2
_USUAL_BITS = 64


class Turns(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.turns = nn.Parameter(0.01 * torch.randn(basis.TURNS_SHAPE))

    def forward(self, axis: int, side: int) -> Tensor:
        """The rotation that follows the DFT in `axis_matrix`."""
        weights, picks = (torch.from_numpy(part).to(self.turns) for part in basis.expansion(side))
        free = picks @ torch.tensordot(weights, self.turns[axis], 1) @ picks.T
        skew, identity = free - free.T, torch.eye(side, device=free.device)
        return torch.linalg.solve(identity + skew, identity - skew).to(torch.complex64)


class UniversalBasisStage(Stage):
    """A sample is a group of one geometry: (link, polarisation, column, row, subband)."""

    name = "basis"
    measure = "sparsity"
    network: Turns

    def __init__(self, recipe: UniversalRecipe, source: Source, data: DataSection) -> None:
        self._source, self._links = source, recipe.links
        self._count = max(1, data.links_per_round // recipe.links)
        self.network, self._tables = Turns(), PosedContext(LANES, 2).rounded()
        rng = np.random.default_rng(0)
        self._held_out = [
            self._group(rng, True) for _ in range(0, data.validation_links, recipe.links)
        ]

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        self._groups = [self._group(rng, False) for _ in range(self._count)]
        return [np.arange(self._count)]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        return torch.stack([self._cost(self._groups[index]) for index in batch[0]]).mean()

    def validate(self) -> float:
        return 1 - float(np.mean([self._cost(group).item() for group in self._held_out]))

    def result(self) -> np.ndarray:
        return self.network.turns.detach().cpu().numpy().copy()

    def _group(self, rng: np.random.Generator, held_out: bool) -> Tensor:
        setting = self._source.setting(rng)
        vectors = self._source.draw(setting, self._links, 1, rng, held_out).true
        # The poses are those that the UE would screen out at a usual budget, with the basis so far.
        bound = Binding(self._tables | {"turns": self.result()}, *setting)
        poses = screen(bound.pose, bound.coder, vectors, _USUAL_BITS, QUICK)[1][:, 0]
        plain = Pose(setting.panel, np.zeros(basis.TURNS_SHAPE))
        beams = interleaved(plain.apply(vectors, poses), setting.subbands)
        return torch.from_numpy(beams.reshape(-1, *Grid.of(*setting))).to(DEVICE)

    def _cost(self, posed: Tensor) -> Tensor:
        """Distortion plus rate, roughly: a small coefficient costs its energy, a large one bits."""
        columns, rows, subbands = posed.shape[2:]
        beams = self.network(basis.ROWS, rows).T @ posed
        beams = (self.network(basis.COLUMNS, columns).T @ beams.flatten(3)).view(
            len(posed), -1, subbands
        )
        dft = torch.from_numpy(basis.centred_dft(subbands)).to(posed)
        waves = [dft @ self.network(axis, subbands) for axis in (basis.FIRST_BEAM_TAPS, basis.TAPS)]

        def each(values: Tensor, first: Tensor, others: Tensor) -> Tensor:
            return torch.cat([values[:, :1] @ first, values[:, 1:] @ others], dim=1)

        # Each subband's phase is free, and is chosen as the UE's search would.
        phases = beams[:, :1].detach().sgn().conj()
        for last in [False] * _PHASE_ROUNDS + [True]:
            with torch.set_grad_enabled(last and torch.is_grad_enabled()):
                taps = each(beams * phases, *(wave.conj() for wave in waves))
                power = energy(taps[..., None]) / subbands
                off_peak = 1.02 - power.detach().amax(dim=(1, 2), keepdim=True)
                knee = _KNEE * off_peak
                if not last:
                    kept = each(taps * power / (power + knee), *(wave.T for wave in waves))
                    phases = (beams.conj() * kept).sum(dim=1, keepdim=True).sgn()
        return (knee * torch.log1p(power / knee) / off_peak.sqrt()).sum(dim=(1, 2)).mean()
