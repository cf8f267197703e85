"""The context model's tables that every geometry shares, as weights."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from csilink.channel.eigen import MAX_RANK
from csilink.codecs.coding import context as fixed
from csilink.codecs.coding.context import BITS_LEFT, MAX_LOGIT
from csilink.codecs.coding.intervals import PROBABILITY_BITS
from csilink.codecs.coding.rings import FIRST_RING, SIZES
from csilink.codecs.universal.generator import GAIN_BITS
from csilink.errors import ModelError


def integers(weights: Tensor, bits: int) -> np.ndarray:
    scaled = (weights.detach().cpu() * 2**bits).round().clamp(-32767, 32767)
    return scaled.numpy().astype(np.int16)


class SharedTables(nn.Module):
    """The tables of `Context` that do not depend on the position."""

    def __init__(self, units: int) -> None:
        super().__init__()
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
        return states | {"gain": GAIN_BITS, "size_heads": fixed.HEAD_BITS}

    def rounded(self) -> dict[str, np.ndarray]:
        """The tables in integers, as both ends of the link run them."""
        reach = MAX_LOGIT << fixed.LOGIT_BITS
        logits = torch.arange(-reach, reach + 1, dtype=torch.float64) / 2**fixed.LOGIT_BITS
        tables = {n: integers(self.get_parameter(n), bits) for n, bits in self.scales().items()}
        return tables | {"sigmoid": integers(logits.sigmoid(), PROBABILITY_BITS)}

    def restore(self, tables: Mapping[str, np.ndarray]) -> None:
        """The inverse of `rounded`."""
        for name, bits in self.scales().items():
            weights = self.get_parameter(name).data
            if weights.shape != tables[name].shape:
                raise ModelError(
                    "The model's tables have other sizes than the config's state and hidden give, "
                    "so training cannot go on from it."
                )
            weights[:] = torch.tensor(tables[name] / 2**bits)
