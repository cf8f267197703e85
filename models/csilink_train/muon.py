"""Muon: gradient descent with momentum, whose step for each matrix is made nearly orthogonal.

PyTorch's own does that in bfloat16, which on a processor without that type takes ten times as long
as all the rest of training.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

# Each iteration takes a singular value x to ax + bx³ + cx⁵, and so toward 1.
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_MOMENTUM = 0.95


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 1e-3, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in (one for one in group["params"] if one.grad is not None):
            mean = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            mean.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = orthogonalised(matrix.grad.lerp(mean, _MOMENTUM))
            # This gives a step the size that AdamW's has, so both can share a learning rate.
            rate = group["lr"] * 0.2 * max(matrix.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """About UVᵀ of the matrix USVᵀ, by Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), x = _COEFFICIENTS, matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
