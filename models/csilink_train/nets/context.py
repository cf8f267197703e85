"""The context model of `csilink.codecs.aligned.context`, in floating point and for training."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    embedding,
    logsigmoid,
    pad,
)

from csilink.channel.eigen import MAX_RANK
from csilink.codecs.aligned import context as fixed
from csilink.codecs.aligned.context import ANCHOR, BITS_LEFT, CEILING, MAX_LOGIT, Context
from csilink.codecs.aligned.rings import FIRST_RING, SECTORS, SIZES

# Biases have far to go, so they move this many times as fast as weights.
_BIAS_SPEED = 8.0


class ContextModel(nn.Module):
    """Its tables are those of `Context`, but for the part of `embed` that all sectors share."""

    def __init__(self, places: int, units: int) -> None:
        super().__init__()

        def table(*shape: int, spread: float = 0.0) -> nn.Parameter:
            return nn.Parameter(spread * torch.randn(shape))

        self.start = nn.Parameter(torch.full((MAX_RANK, MAX_RANK, units), 0.2))
        self.bits_left = table(MAX_RANK, len(BITS_LEFT) + 1, units)
        self.place_embed = table(2, places, 1, 2 * units, spread=0.05)
        self.sector_embed = table(2, places, SECTORS + 1, 2 * units, spread=0.02)
        self.gain = nn.Parameter(torch.tensor(1 + 0.6 * np.log(FIRST_RING), dtype=torch.float32))
        self.size_embed = table(2, 2, SIZES, 2 * units, spread=0.02)
        self.flag_heads = table(2, places, units)
        self.place_heads = table(2, places, SECTORS + 1, units)
        self.size_heads = table(2, 2, SIZES, units)
        # The first reports are written with these odds: few coefficients, early and small.
        self.flag_heads.data[..., 0] = (
            1 - 1.3 * torch.log1p(torch.arange(places) / 2)
        ) / _BIAS_SPEED
        self.place_heads.data[:, :, :SECTORS, 0] = -2 / _BIAS_SPEED
        self.size_heads.data[:, 1, :, 0] = 1.5 / _BIAS_SPEED
        self.size_heads.data[:, 0, 0, 0] = -0.7 / _BIAS_SPEED

    def forward(self, symbols: Tensor, ranks: Tensor) -> Tensor:
        """The mean nats spent on a layer. symbols: as `Reading` has them; ranks: (report,)."""
        live = torch.arange(symbols.shape[1], device=ranks.device) < ranks[:, None]
        # Layer 0 of every report comes first, so that each kind is one block of rows.
        layer, report = live.T.nonzero(as_tuple=True)
        sizes, sectors, buckets = symbols[report, layer].unbind(-1)
        sent, to_come = sizes > 0, ranks[report] - 1 - layer
        row, place = sent.nonzero(as_tuple=True)
        kind, size, sector = layer[row].clamp(max=1), sizes[sent].long() - 1, sectors[sent].long()
        slot, anchor = kind * sent.shape[1] + place, (sector == ANCHOR).long()
        embed = _rows(self.sector_embed, slot * (SECTORS + 1) + sector) + _rows(
            self.place_embed, slot
        )
        embed = embed * _rows(self.gain[:, None], size)
        own, onward = (embed + _rows(self.size_embed, (2 * kind + anchor) * SIZES + size)).chunk(
            2, 1
        )

        # The state changes only after a coefficient that is sent, so it is found once a run.
        starts = pad(sent, (1, 0), value=True)
        owner, first = starts.nonzero(as_tuple=True)
        run = (starts.flatten().cumsum(0) - 1).view_as(starts)[:, :-1]
        sums = pad(own.T, (1, 0)).cumsum(1).T.contiguous()
        by_layer = own.new_zeros(live.numel(), own.shape[1])
        by_layer = by_layer.index_add(0, (report * live.shape[1] + layer)[row], onward)
        by_layer = by_layer.unflatten(0, live.shape)
        origin = (by_layer.cumsum(1) - by_layer + self.start[ranks - 1, : live.shape[1]])[
            report, layer
        ]
        origin = origin - _rows(sums, run[:, 0] - _numbers(run))
        bucket = to_come[owner] * (len(BITS_LEFT) + 1) + pad(buckets, (0, 1))[owner, first]
        state = (
            _rows(sums, _numbers(owner) - owner)
            + _rows(origin, owner)
            + _rows(self.bits_left, bucket)
        )
        active = pad(state[:, 1:].clamp(0, CEILING), (1, 0), value=_BIAS_SPEED)

        blocks = active.tensor_split([int((owner < len(ranks)).sum())])
        flags = torch.cat(
            [block @ heads.T for block, heads in zip(blocks, self.flag_heads, strict=True)]
        )
        # Zeros after a report's last coefficient cost nothing.
        counted = (to_come > 0)[:, None] | (sent.flip(1).cumsum(1).flip(1) > 0)
        nats = binary_cross_entropy_with_logits(
            flags.gather(0, run).float(), sent.float(), counted, reduction="sum"
        )
        shapes = self._shapes(_rows(active, run[sent]), slot, 2 * kind + anchor, size, sector)
        return (nats + shapes) / len(layer)

    def _shapes(
        self, active: Tensor, slot: Tensor, group: Tensor, size: Tensor, sector: Tensor
    ) -> Tensor:
        """The nats of the sizes and sectors of the coefficients that are sent."""
        heads = _rows(self.place_heads.flatten(2), slot).unflatten(1, (SECTORS + 1, -1))
        logits = (heads * active[:, None]).sum(-1)
        steps = torch.arange(SIZES, device=size.device)
        by_size = (active @ self.size_heads.flatten(0, -2).T).gather(
            1, group[:, None] * SIZES + steps
        )
        nats = binary_cross_entropy_with_logits(
            by_size.float() + logits[:, SECTORS:],
            (steps < size[:, None]).float(),
            steps <= size[:, None],
            reduction="sum",
        )
        weights = logsigmoid(logits[:, :SECTORS])
        return nats + cross_entropy(weights, sector, ignore_index=ANCHOR, reduction="sum")

    def restore(self, context: Context) -> None:
        """Take up a model from its integers."""
        scales = {"gain": fixed.GAIN_BITS, "embed": fixed.EMBED_BITS, "sigmoid": fixed.ODDS_BITS}
        tables = {}
        for name, table in context._asdict().items():
            is_head = name.endswith("heads")
            bits = fixed.HEAD_BITS if is_head else scales.get(name, fixed.STATE_BITS)
            tables[name] = torch.tensor(table / 2**bits)
            tables[name][..., 0] /= _BIAS_SPEED if is_head else 1
        embed, _ = tables.pop("embed"), tables.pop("sigmoid")
        shared = embed.mean(dim=2, keepdim=True)
        self.load_state_dict(tables | {"place_embed": shared, "sector_embed": embed - shared})

    def rounded(self) -> Context:
        """The model in integers, as both ends of the link run it."""

        def table(weights: Tensor, bits: int) -> np.ndarray:
            scaled = (weights.detach().cpu() * 2**bits).round().clamp(-32767, 32767)
            return scaled.numpy().astype(np.int16)

        def head(weights: Tensor) -> np.ndarray:
            with_bias = torch.cat([weights[..., :1] * _BIAS_SPEED, weights[..., 1:]], dim=-1)
            return table(with_bias, fixed.HEAD_BITS)

        reach = MAX_LOGIT << fixed.LOGIT_BITS
        logits = torch.arange(-reach, reach + 1, dtype=torch.float64) / 2**fixed.LOGIT_BITS
        return Context(
            start=table(self.start, fixed.STATE_BITS),
            bits_left=table(self.bits_left, fixed.STATE_BITS),
            embed=table(self.place_embed + self.sector_embed, fixed.EMBED_BITS),
            gain=table(self.gain, fixed.GAIN_BITS),
            size_embed=table(self.size_embed, fixed.STATE_BITS),
            flag_heads=head(self.flag_heads),
            place_heads=head(self.place_heads),
            size_heads=head(self.size_heads),
            sigmoid=table(logits.sigmoid(), fixed.ODDS_BITS),
        )


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """Rows of a table, numbered through all axes but the last."""
    return embedding(index, table.flatten(0, -2))


def _numbers(rows: Tensor) -> Tensor:
    return torch.arange(len(rows), device=rows.device)
