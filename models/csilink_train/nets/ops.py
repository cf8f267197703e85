"""Differentiable forms of the quantiser and of SGCS."""

import torch
from torch import Tensor


def straight_through(latent: Tensor, bits: int) -> Tensor:
    """The centre of each value's cell on [-1, 1], with the gradient of no quantiser at all."""
    half = 2 ** (bits - 1)
    centres = ((latent * half).floor().clamp(-half, half - 1) + 0.5) / half
    return latent + (centres - latent).detach()


def sgcs(true: Tensor, columns: Tensor) -> Tensor:
    """Unit or zero vectors against any others, complex (..., subband, tx) to (...)."""
    overlap = energy((true.conj() * columns).sum(-1, keepdim=True))
    return (overlap / (energy(columns) + 1e-12)).mean(-1)


def energy(vectors: Tensor) -> Tensor:
    """The squared norm along the last axis."""
    return as_real(vectors).square().sum(-1)


def as_complex(parts: Tensor) -> Tensor:
    """Real and imaginary parts in turn along the last axis, as complex64."""
    return torch.view_as_complex(parts.float().unflatten(-1, (-1, 2)))


def as_real(values: Tensor) -> Tensor:
    return torch.view_as_real(values).flatten(-2)


def orthogonalised_sgcs(true: Tensor, decoded: Tensor) -> Tensor:
    """After Gram-Schmidt: complex (report, layer, subband, tx) to (report, layer)."""
    columns: list[Tensor] = []
    scores = []
    for wanted, layer in zip(true.unbind(1), decoded.unbind(1), strict=True):
        for column in columns:
            layer = layer - column * (column.conj() * layer).sum(-1, keepdim=True)
        scores.append(sgcs(wanted, layer))
        if len(scores) < true.shape[1]:
            columns.append(layer.detach() * (energy(layer.detach())[..., None] + 1e-12).rsqrt())
    return torch.stack(scores, dim=1)
