"""The study's small autoencoder of residual SwiGLU blocks, and the post-filter."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from csilink.codecs.universal import patches


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = 5 * width // 4
        self.norm = nn.LayerNorm(width)
        self.gate, self.value = nn.Linear(width, hidden), nn.Linear(width, hidden, bias=False)
        self.mix = nn.Linear(hidden, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        normal = self.norm(features)
        update: Tensor = self.mix(nn.functional.silu(self.gate(normal)) * self.value(normal))
        return features + update


def mlp(inputs: int, width: int, blocks: int, outputs: int) -> nn.Sequential:
    body = (Block(width) for _ in range(blocks))
    return nn.Sequential(nn.Linear(inputs, width), *body, nn.Linear(width, outputs))


def small_autoencoder(typical: Tensor, values: int, width: int) -> tuple[nn.Module, nn.Module]:
    """A quick stand-in for TransNet, on samples shaped like `typical`."""
    size = typical.numel()
    encoder = nn.Sequential(nn.Flatten(), LatentEncoder(torch.ones(size), width, 2, values))
    return encoder, nn.Sequential(mlp(values, width, 2, size), nn.Unflatten(1, typical.shape))


class LatentEncoder(nn.Module):
    """Coefficients' parts to a latent in (-1, 1). `spread` is each part's typical size."""

    def __init__(self, spread: Tensor, width: int, blocks: int, values: int) -> None:
        super().__init__()
        self.gain = nn.Buffer(spread**-0.5)
        self.body = mlp(len(spread), width, blocks, values)
        # Without this norm, most of a latent that is cut short at random goes unused.
        self.norm = nn.BatchNorm1d(values, momentum=0.02)

    def forward(self, parts: Tensor) -> Tensor:
        return torch.tanh(0.7 * self.norm(self.body(parts * self.gain).float()))


class PatchPostFilter(nn.Sequential):
    """Guesses what the quantiser dropped in one patch of `csilink.codecs.universal.patches`."""

    def __init__(self, width: int, layers: int) -> None:
        sizes = [patches.INPUTS] + [width] * layers
        hidden = (part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU()))
        super().__init__(*hidden, last := nn.Linear(width, patches.OUTPUTS))
        for weights in last.parameters():
            weights.data *= 0.1

    def forward(self, input: Tensor) -> Tensor:
        for layer in self:
            input = layer(input)
        return 0.05 * input
