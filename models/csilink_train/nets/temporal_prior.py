"""The networks of `csilink.codecs.universal.stream`, in floating point and for training."""

from collections import OrderedDict
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from csilink.codecs.coding.context import STATE_BITS
from csilink.codecs.universal.stream import temporal_prior as fixed
from csilink.codecs.universal.stream.features import FEATURES
from csilink.codecs.universal.stream.headers import CHANGES, STEP_REACH
from csilink_train.nets.generator import GeneratedContext

_WEIGHTS_SUM = 1000


class StreamContext(GeneratedContext):
    """A context whose header is the change of the step, and the network that looks at the past."""

    def __init__(self, units: int, hidden: int) -> None:
        super().__init__(units, hidden)
        self.change_logits = nn.Parameter(-0.7 * abs(torch.arange(CHANGES) - STEP_REACH))
        self.change_embed = nn.Parameter(torch.zeros(CHANGES, units))
        # The temporal prior, by the name under which its weights are stored.
        self.foresight = nn.Sequential(
            OrderedDict(
                first=nn.Linear(FEATURES, fixed.UNITS),
                first_relu=nn.Hardtanh(0, fixed.CEILING),
                second=nn.Linear(fixed.UNITS, fixed.UNITS),
                second_relu=nn.Hardtanh(0, fixed.CEILING),
                last=nn.Linear(fixed.UNITS, fixed.OUTPUTS),
            )
        )
        # It starts by expecting the last value.
        for weights in self.foresight[-1].parameters():
            weights.data *= 0.05
        self.foresight.get_parameter("last.bias").data[fixed.LIKELIHOOD] = -3

    def change_nats(self, changes: Tensor) -> Tensor:
        return -self.change_logits.log_softmax(0)[changes]

    def scales(self) -> dict[str, int]:
        own = {
            f"foresight.{name}": fixed.WEIGHT_BITS for name, _ in self.foresight.named_parameters()
        }
        return super().scales() | own | {"change_embed": STATE_BITS}

    def rounded(self) -> dict[str, np.ndarray]:
        weights = 1 + _WEIGHTS_SUM * self.change_logits.detach().cpu().softmax(0)
        return super().rounded() | {"change_weights": weights.numpy().astype(np.int16)}

    def restore(self, tables: Mapping[str, np.ndarray]) -> None:
        super().restore(tables)
        # The middle of what rounds down to each weight.
        self.change_logits.data[:] = torch.tensor(np.log(tables["change_weights"] - 0.5))
