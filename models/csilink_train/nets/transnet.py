"""TransNet (Cui, Guo and Song, IEEE WCL 2022): each delay is a token of its angles' parts."""

import torch
from torch import Tensor, nn

HEADS = 2
LAYERS = 2


class TransNetEncoder(nn.Module):
    """(report, token, width) to a latent (report, value) in (-1, 1)."""

    def __init__(self, tokens: int, width: int, values: int, feed_forward: int = 2048) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, HEADS, feed_forward, 0.0, batch_first=True)
                for _ in range(LAYERS)
            )
        )
        self.bottleneck = nn.Linear(tokens * width, values)

    def forward(self, sample: Tensor) -> Tensor:
        # In full precision: bfloat16 is coarser than the quantiser that follows.
        features = self.layers(sample).flatten(1).float()
        with torch.autocast(sample.device.type, enabled=False):
            return 2 * torch.sigmoid(self.bottleneck(features)) - 1


class TransNetDecoder(nn.Module):
    """A latent (report, value) to (report, token, width)."""

    def __init__(self, tokens: int, width: int, values: int, feed_forward: int = 2048) -> None:
        super().__init__()
        self.expansion = nn.Sequential(
            nn.Linear(values, tokens * width), nn.Unflatten(1, (tokens, width))
        )
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, HEADS, feed_forward, 0.0, batch_first=True)
            for _ in range(LAYERS)
        )

    def forward(self, latent: Tensor) -> Tensor:
        sample: Tensor = self.expansion(latent)
        memory = sample
        for layer in self.layers:
            sample = layer(sample, memory)
        return sample


def transnet(typical: Tensor, values: int, feed_forward: int) -> tuple[nn.Module, nn.Module]:
    """`typical` is the mean size of each entry of a sample, (token, width)."""
    tokens, width = typical.shape
    encoder = TransNetEncoder(tokens, width, values, feed_forward)
    decoder = TransNetDecoder(tokens, width, values, feed_forward)
    # The last layer norm gives every delay the same energy, and most delays are empty. Small gains
    # on weak angles let the network park the surplus there from the first step.
    gains = typical.mean(dim=0)
    decoder.layers[-1].get_parameter("norm3.weight").data.copy_(gains / gains.max())
    return encoder, decoder
