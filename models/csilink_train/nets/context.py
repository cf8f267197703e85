"""The context model's tables as weights: those that every model has, and a geometry's own."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from csilink.channel.eigen import MAX_RANK
from csilink.codecs.coding import context as fixed
from csilink.codecs.coding.context import BITS_LEFT, MAX_LOGIT
from csilink.codecs.coding.intervals import PROBABILITY_BITS
from csilink.codecs.coding.rings import FIRST_RING, SECTORS, SIZES

_STORED_GAIN_BITS = 7
# A position's biases have far to go, so they move this many times as fast as its weights.
_BIAS_SPEED = 8.0


def integers(weights: Tensor, bits: int) -> np.ndarray:
    scaled = (weights.detach().cpu() * 2**bits).round().clamp(-32767, 32767)
    return scaled.numpy().astype(np.int16)


class SharedTables(nn.Module):
    """The tables of `Context` that do not depend on the position."""

    def __init__(self, units: int, gain_bits: int) -> None:
        super().__init__()
        self._gain_bits = gain_bits
        self.start = nn.Parameter(torch.full((MAX_RANK, MAX_RANK, units), 0.2))
        self.bits_left = nn.Parameter(torch.zeros(MAX_RANK, len(BITS_LEFT) + 1, units))
        self.gain = nn.Parameter(torch.tensor(1 + 0.6 * np.log(FIRST_RING), dtype=torch.float32))
        self.size_embed = nn.Parameter(0.02 * torch.randn(2, 2, SIZES, 2 * units))
        self.size_heads = nn.Parameter(torch.zeros(2, 2, SIZES, units))
        # Anchors start large, and other coefficients small.
        self.size_heads.data[:, 1, :, 0], self.size_heads.data[:, 0, 0, 0] = 1.5, -0.7

    def scales(self) -> dict[str, int]:
        """The fixed-point scale of each table, as a power of two."""
        states = dict.fromkeys(("start", "bits_left", "size_embed"), fixed.STATE_BITS)
        return states | {"gain": self._gain_bits, "size_heads": fixed.HEAD_BITS}

    def rounded(self) -> dict[str, np.ndarray]:
        """The tables in integers, as both ends of the link run them."""
        reach = MAX_LOGIT << fixed.LOGIT_BITS
        logits = torch.arange(-reach, reach + 1, dtype=torch.float64) / 2**fixed.LOGIT_BITS
        tables = {n: integers(self.get_parameter(n), bits) for n, bits in self.scales().items()}
        return tables | {"sigmoid": integers(logits.sigmoid(), PROBABILITY_BITS)}

    def restore(self, tables: Mapping[str, np.ndarray]) -> None:
        """The inverse of `rounded`."""
        for name, bits in self.scales().items():
            self.get_parameter(name).data[:] = torch.tensor(tables[name] / 2**bits)


class StoredContext(SharedTables):
    """Weights for each position of one geometry. `embed` has a part that all sectors share."""

    def __init__(self, positions: int, units: int) -> None:
        super().__init__(units, _STORED_GAIN_BITS)
        self.place_embed = nn.Parameter(0.05 * torch.randn(2, positions, 1, 2 * units))
        self.sector_embed = nn.Parameter(0.02 * torch.randn(2, positions, SECTORS + 1, 2 * units))
        self.flag_heads = nn.Parameter(torch.zeros(2, positions, units))
        self.place_heads = nn.Parameter(torch.zeros(2, positions, SECTORS + 1, units))
        self.speeds = nn.Buffer(torch.tensor([_BIAS_SPEED] + [1] * (units - 1)))
        # The first reports are written with these: few coefficients, and early.
        early = 1 - 1.3 * torch.log1p(torch.arange(positions) / 2)
        self.flag_heads.data[..., 0] = early / _BIAS_SPEED
        self.place_heads.data[:, :, :SECTORS, 0] = -2 / _BIAS_SPEED

    def flag_heads_of(self, kind: int) -> Tensor:
        return self.flag_heads[kind] * self.speeds

    def embed_at(self, kind: int, position: Tensor, sector: Tensor) -> Tensor:
        own = embedding(position * (SECTORS + 1) + sector, self.sector_embed[kind].flatten(0, 1))
        return own + embedding(position, self.place_embed[kind, :, 0])

    def position_logits(self, kind: int, position: Tensor, active: Tensor) -> Tensor:
        heads = embedding(position, self.place_heads[kind].flatten(1)).unflatten(
            1, (SECTORS + 1, -1)
        )
        return (heads * (active * self.speeds)[:, None]).sum(-1)

    def rounded(self) -> dict[str, np.ndarray]:
        embed_bits = fixed.GAINED_BITS - _STORED_GAIN_BITS
        return super().rounded() | {
            "embed": integers(self.place_embed + self.sector_embed, embed_bits),
            "flag_heads": integers(self.flag_heads * self.speeds, fixed.HEAD_BITS),
            "place_heads": integers(self.place_heads * self.speeds, fixed.HEAD_BITS),
        }

    def restore(self, tables: Mapping[str, np.ndarray]) -> None:
        super().restore(tables)
        embed = torch.tensor(tables["embed"] / 2 ** (fixed.GAINED_BITS - _STORED_GAIN_BITS))
        self.place_embed.data[:] = embed.mean(dim=2, keepdim=True)
        self.sector_embed.data[:] = embed - self.place_embed.data
        for name in ("flag_heads", "place_heads"):
            heads = torch.tensor(tables[name] / 2**fixed.HEAD_BITS)
            self.get_parameter(name).data[:] = heads / self.speeds
