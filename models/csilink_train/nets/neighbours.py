"""The neighbours' term of the context model, with its gradient: a sparse convolution."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from csilink.codecs.coding.rings import SECTORS
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, load, spread, store


class _Convolution(torch.autograd.Function):
    """`add_to_neighbours` on a CPU."""

    @staticmethod
    def forward(
        saved: Any,
        gains: Tensor,
        embed: Tensor,
        sent: np.ndarray,
        neighbours: np.ndarray,
        reports: int,
        causal: bool,
    ) -> Tensor:
        saved.inputs = inputs = _array(gains), _array(embed), sent, neighbours, causal
        local = np.zeros((reports, len(neighbours), LANES), np.float32)
        _forward(*inputs, local)
        return torch.from_numpy(local)

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gains, embed, sent, neighbours, causal = saved.inputs
        gradients = np.zeros_like(gains), np.zeros_like(embed)
        _backward(gains, embed, sent, neighbours, causal, _array(gradient), *gradients)
        return *map(torch.from_numpy, gradients), None, None, None, None


def add_to_neighbours(
    gains: Tensor, embed: Tensor, sent: Tensor, neighbours: np.ndarray, reports: int, causal: bool
) -> Tensor:
    """local[report, position + offset] = Σ gain · embed[sector, offset], over what was sent.

    gains: (coefficient, channel); embed: (sector, offset, channel); sent: each coefficient's
    (report, position, sector). A link of `neighbours` is twice a position, plus 1 where the sign
    flips. If `causal`, only later positions are added to.
    """
    if gains.is_cuda:
        return scattered(gains, embed, sent, neighbours, reports, causal)
    convolve: Callable[..., Tensor] = _Convolution.apply
    return convolve(gains, embed, sent.numpy(), neighbours, reports, causal)


def scattered(
    gains: Tensor, embed: Tensor, sent: Tensor, neighbours: np.ndarray, reports: int, causal: bool
) -> Tensor:
    """In PyTorch's own operations. On a CPU they take twenty times as long as the kernels."""
    (positions, offsets), (report, position, sector) = neighbours.shape, sent.T[..., None]
    links = torch.from_numpy(neighbours).to(sent)[position[:, 0]]
    seen = (sector + SECTORS // 2 * (links & 1)) % SECTORS
    rows = seen * offsets + torch.arange(offsets, device=sent.device)
    terms = embed.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, LANES)
    terms = terms * gains[:, None] * ((links >> 1 > position) | (not causal))[..., None]
    targets = (report * positions + (links >> 1)).flatten()
    local = terms.new_zeros(reports * positions, LANES).index_add(0, targets, terms.flatten(0, 1))
    return local.view(reports, positions, LANES)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().contiguous().numpy()


@kernel
def _forward(
    gains: np.ndarray,
    embed: np.ndarray,
    sent: np.ndarray,
    neighbours: np.ndarray,
    causal: bool,
    local: np.ndarray,
) -> None:
    for index, (report, position, sector) in enumerate(sent):
        for offset, link in enumerate(neighbours[position]):
            if causal and link >> 1 <= position:
                continue
            term = load(embed, (sector + SECTORS // 2 * (link & 1)) % SECTORS, offset, 0)
            summed = load(local, report, link >> 1, 0) + load(gains, index, 0) * term
            store(summed, local, report, link >> 1, 0)


@kernel
def _backward(
    gains: np.ndarray,
    embed: np.ndarray,
    sent: np.ndarray,
    neighbours: np.ndarray,
    causal: bool,
    of_local: np.ndarray,
    of_gains: np.ndarray,
    of_embed: np.ndarray,
) -> None:
    for index, (report, position, sector) in enumerate(sent):
        of_gain = spread(0.0)
        for offset, link in enumerate(neighbours[position]):
            if causal and link >> 1 <= position:
                continue
            seen = (sector + SECTORS // 2 * (link & 1)) % SECTORS
            gradient = load(of_local, report, link >> 1, 0)
            of_gain += gradient * load(embed, seen, offset, 0)
            summed = load(of_embed, seen, offset, 0) + gradient * load(gains, index, 0)
            store(summed, of_embed, seen, offset, 0)
        store(of_gain, of_gains, index, 0)
