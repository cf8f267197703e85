"""Learn the basis in which beam-aligned eigenvectors have few large coefficients."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from csilink.codecs.aligned.basis import Basis
from csilink.poses.beams import BeamPose
from csilink_train.loop import DEVICE, Stage
from csilink_train.nets.basis import TrainableBasis
from csilink_train.samples import Samples

# Coefficients under this share of the energy off the beam are about those that go unsent.
_KNEE = 0.03


class AlignedBasisStage(Stage):
    name = "basis"
    measure = "sparsity"
    network: TrainableBasis

    def __init__(self, samples: Samples) -> None:
        self._samples, self._pose = samples, BeamPose(samples.panel)
        self.network = TrainableBasis(samples.panel, samples.subbands).to(DEVICE)
        self._held_out = torch.from_numpy(self._posed(samples.validation())).to(DEVICE)

    def draw(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        return [self._posed(self._samples.draw(rng).true)]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        return self._cost(batch[0]).sum(dim=(0, 2)).mean()

    def validate(self) -> float:
        return 1 - float(self.loss([self._held_out], 1.0))

    def result(self) -> Basis:
        vectors = torch.from_numpy(self.draw(np.random.default_rng(0))[0])
        with torch.no_grad():
            return self.network.fixed(self._cost(vectors).mean(dim=1))

    def _cost(self, vectors: Tensor) -> Tensor:
        """Distortion plus rate, roughly: a small coefficient costs its energy, a large one bits."""
        energy = self.network(vectors)
        knee = _KNEE * (1.02 - energy.detach().amax(dim=(0, 2), keepdim=True))
        cost: Tensor = knee * torch.log1p(energy / knee)
        return cost

    def _posed(self, vectors: np.ndarray) -> np.ndarray:
        return self._pose.apply(vectors, self._pose.choose(vectors)[:, 0])[:, 0]
