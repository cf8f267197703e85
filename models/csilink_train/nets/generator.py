"""The networks of `csilink.codecs.universal.generator`, in floating point and for training."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding

from csilink.codecs.coding.context import KINDS, LOCAL_UNITS
from csilink.codecs.universal import generator as fixed
from csilink.codecs.universal.binding import Binding
from csilink.codecs.universal.grid import FEATURE_BITS, FEATURES, Grid
from csilink.kernels.lanes import LANES
from csilink_train.nets.context import SharedTables
from csilink_train.nets.rates import Generated, Local, code_length


class Generator(nn.Module):
    """Two layers with ReLU, then linear heads on their output and the features themselves."""

    def __init__(self, hidden: int, heads: Mapping[str, int]) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(FEATURES, hidden), nn.Linear(hidden, hidden)
        self.heads = nn.ModuleDict({n: nn.Linear(hidden + FEATURES, k) for n, k in heads.items()})
        for weights in self.heads.parameters():
            weights.data *= 0.1

    def forward(self, features: np.ndarray) -> Tensor:
        """The heads' input."""
        given = torch.from_numpy(features).to(self.first.weight) / (1 << FEATURE_BITS)
        return torch.cat([self.second(self.first(given).relu()).relu(), given], dim=1)


class GeneratedContext(SharedTables):
    """All of a generated context but its header."""

    def __init__(self, units: int, hidden: int, posed: bool = False) -> None:
        super().__init__(units)
        heads = fixed.head_sizes(units, posed)
        self.cells = Generator(hidden, heads["cells"])
        self.offsets = Generator(hidden // 2, heads["offsets"])
        if posed:
            self.poses = Generator(hidden // 2, heads["poses"])
        self.neighbour_gain = nn.Parameter(self.gain.data[:, None] ** torch.linspace(0, 1.5, LANES))
        self._start_sparse(hidden)

    def _start_sparse(self, hidden: int) -> None:
        """The first reports are written with these: few coefficients, near the first, and small."""
        grid = Grid(2, 8, 4, 13)
        cells = grid.coordinates()
        logits = 1 - np.log2(1 + abs(cells)) @ [0.3, 1.5, 1.5, 1.5]
        inputs = np.c_[grid.features(cells) / (1 << FEATURE_BITS), np.ones(len(cells))]
        # Ridge regression, since the features of one grid are far from independent.
        fitted = np.linalg.solve(inputs.T @ inputs + np.eye(FEATURES + 1), inputs.T @ logits)
        for name, head in self.cells.heads.items():
            weight, bias = (part.data for part in head.parameters())
            if name.startswith(("importance", "flag_head")):
                weight[0, hidden:], bias[0] = torch.tensor(fitted[:-1]), fitted[-1]
            elif name.startswith("local_start"):
                bias[:LOCAL_UNITS], bias[LOCAL_UNITS:] = 0.3, -2

    def body_nats(
        self,
        bound: Binding,
        cells: Tensor,
        symbols: Tensor,
        embedded: Tensor,
        own_start: Tensor | None = None,
    ) -> Tensor:
        """`cells` is that network's output, and `embedded` the header's embedding.

        `own_start` (report, layer, position, channel) is added to the local channels.
        """
        grid, heads, layers = bound.grid, self.cells.heads, range(symbols.shape[1])
        by_offset = self.offsets.heads["embed"](self.offsets(grid.features(grid.context_offsets())))
        kinds = layers[:KINDS]
        usual = [heads[f"local_start{kind}"](cells) for kind in kinds]
        own = [0] * len(layers) if own_start is None else own_start.unbind(1)
        local = Local(
            bound.coder.context.neighbours,
            by_offset.unflatten(1, (3, LANES))[..., fixed.CHANNELS].permute(1, 2, 0, 3),
            self.neighbour_gain,
            [usual[min(layer, 1)] + own[layer] for layer in layers],
            [heads[f"local_heads{kind}"](cells).unflatten(1, (2, LANES)) for kind in kinds],
        )
        return code_length(self, Generated(heads, cells), local, symbols, embedded)

    def scales(self) -> dict[str, int]:
        generated = {n: fixed.WEIGHT_BITS for n, _ in self.named_parameters() if "." in n}
        return super().scales() | generated | {"neighbour_gain": fixed.GAIN_BITS}


class PosedContext(GeneratedContext):
    """The context of single reports, which also learns their poses and the scan order."""

    def __init__(self, units: int, hidden: int) -> None:
        super().__init__(units, hidden, posed=True)

    def forward(self, bound: Binding, header: Tensor, symbols: Tensor) -> tuple[Tensor, Tensor]:
        """The nats of each report, and those of a blind guess at which coefficients it sends."""
        cells = self.cells(bound.features)
        nats = embedded = cells.new_zeros(())
        for field, features in enumerate(fixed.pose_features(bound.grid, bound.pose.shape)):
            values, inputs = header[:, field], self.poses(features)
            logits = self.poses.heads[f"logit{field}"](inputs).flatten()
            weights = 1 + (fixed.POSE_RANGE - 1) * logits[: bound.pose.shape[field]].sigmoid()
            nats = nats - (weights / weights.sum()).log()[values]
            embed = self.poses.heads[f"embed{field}"](inputs)
            embedded = embedded + embedding(values, embed.view(-1, self.start.shape[2]))
        often = (symbols[..., 0] > 0).float().mean(dim=(0, 1))
        importance = self.cells.heads["importance"](cells)[:, 0]
        guessing = binary_cross_entropy_with_logits(importance, often, reduction="sum")
        return nats + self.body_nats(bound, cells, symbols, embedded), guessing
