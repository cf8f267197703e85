"""The code length of reports under the context model, in floating point and with its gradient.

This is `csilink.codecs.coding.context` for a whole batch at once.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as flag_nats
from torch.nn.functional import cross_entropy, embedding, logsigmoid, pad

from csilink.codecs.coding.context import CEILING, FLAG, LOCAL_UNITS, ONWARD, SIZE
from csilink.codecs.coding.rings import ANCHOR, SECTORS, SIZES
from csilink.codecs.universal.generator import HARMONICS
from csilink_train.nets.context import SharedTables
from csilink_train.nets.neighbours import add_to_neighbours


class Local(NamedTuple):
    """The fields of `Context` for neighbours, with `start` by layer and `heads` by kind."""

    neighbours: np.ndarray
    embed: Tensor
    gain: Tensor
    start: list[Tensor]
    heads: list[Tensor]


class Generated:
    """The large tables of one geometry, which are made only where a coefficient was sent."""

    def __init__(self, heads: nn.ModuleDict, cells: Tensor) -> None:
        self._heads, self._cells = heads, cells
        self._harmonics = torch.from_numpy(HARMONICS).to(cells)

    def flag_heads_of(self, kind: int) -> Tensor:
        return self._heads[f"flag_head{kind}"](self._cells)

    def embed_at(self, kind: int, position: Tensor, sector: Tensor) -> Tensor:
        return (self._harmonics[sector, :, None] * self._at(f"embed{kind}", position)).sum(1)

    def position_logits(self, kind: int, position: Tensor, active: Tensor) -> Tensor:
        """`place_heads` times the active units: (coefficient, sector or last for the size)."""
        logits = (self._at(f"place_heads{kind}", position) * active[:, None]).sum(-1)
        return torch.cat([logits[:, 1:] @ self._harmonics[:SECTORS, 1:].T, logits[:, :1]], dim=1)

    def _at(self, head: str, position: Tensor) -> Tensor:
        used, index = position.unique(return_inverse=True)
        return embedding(index, self._heads[head](self._cells[used]).float()).unflatten(1, (3, -1))


def code_length(
    tables: SharedTables, generated: Generated, local: Local, symbols: Tensor, onward: Tensor
) -> Tensor:
    """The nats of each report. symbols: (report, layer, position, 3), as `Parsed` has them.

    `onward` is what the header adds to the state, (report, unit).
    """
    reports, rank, positions, _ = symbols.shape
    nats = torch.zeros(reports, device=symbols.device)
    of_earlier = nats.new_zeros(())
    for layer in range(rank):
        kind, to_come = min(layer, 1), rank - 1 - layer
        sizes, sectors, buckets = symbols[:, layer].unbind(-1)
        sent = sizes > 0
        report, position = sent.nonzero(as_tuple=True)
        size, sector = sizes[report, position].long() - 1, sectors[report, position].long()
        sized = (sector == ANCHOR) * SIZES + size
        embed = generated.embed_at(kind, position, sector) * _rows(tables.gain[:, None], size)
        own, later = (embed + _rows(tables.size_embed[kind], sized)).chunk(2, dim=1)

        # The state changes only after a coefficient that is sent, so it is found once a run.
        starts = pad(sent, (1, 0), value=True)
        owner, first = starts.nonzero(as_tuple=True)
        run = (starts.flatten().cumsum(0) - 1).view_as(starts)[:, :-1]
        sums = pad(own.T, (1, 0)).cumsum(1).T.contiguous()
        origin = tables.start[rank - 1, layer] + onward - _rows(sums, run[:, 0] - _numbers(run))
        state = _rows(sums, _numbers(owner) - owner) + _rows(origin, owner)
        state = state + _rows(tables.bits_left[to_come], pad(buckets, (0, 1))[owner, first].long())
        active = pad(state[:, 1:].clamp(0, CEILING), (1, 0), value=1.0)
        onward = onward + later.new_zeros(reports, later.shape[1]).index_add(0, report, later)

        flags = (active @ generated.flag_heads_of(kind).T).gather(0, run).float()
        active = _rows(active, run[report, position])
        logits = generated.position_logits(kind, position, active).float()
        gains = _rows(local.gain, size)
        where = torch.stack([report, position, sector], 1)
        terms = add_to_neighbours(gains, local.embed[kind], where, local.neighbours, reports, True)
        channels = terms + local.start[layer] + of_earlier
        if to_come:
            terms = add_to_neighbours(
                gains, local.embed[ONWARD], where, local.neighbours, reports, False
            )
            of_earlier = of_earlier + terms
        flags = flags + (channels.clamp(0, CEILING) * local.heads[kind][:, FLAG]).sum(-1)
        channels = _rows(channels, report * positions + position)
        by_size = channels.clamp(0, CEILING) * _rows(local.heads[kind][:, SIZE], position)
        logits = logits + torch.cat([channels[:, LOCAL_UNITS:], by_size.sum(1, keepdim=True)], 1)

        # Zeros after a report's last coefficient cost nothing.
        counted = sent.flip(1).cumsum(1).flip(1) + to_come > 0
        nats = nats + flag_nats(flags, sent.float(), counted, reduction="none").sum(1)
        by_size = (active @ tables.size_heads[kind].flatten(0, 1).T).float()
        nats = nats.index_add(0, report, _point_nats(by_size, logits, size, sector))
    return nats


def _point_nats(by_size: Tensor, logits: Tensor, size: Tensor, sector: Tensor) -> Tensor:
    """The nats of each coefficient's size and sector. Its detail is flat, and left out."""
    steps = torch.arange(SIZES, device=size.device)
    larger = by_size.gather(1, (sector == ANCHOR)[:, None] * SIZES + steps) + logits[:, SECTORS:]
    nats = flag_nats(
        larger, (steps < size[:, None]).float(), steps <= size[:, None], reduction="none"
    )
    weights = logsigmoid(logits[:, :SECTORS])
    return nats.sum(1) + cross_entropy(weights, sector, ignore_index=ANCHOR, reduction="none")


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """Rows of a table, numbered through all axes but the last."""
    return embedding(index, table.flatten(0, -2))


def _numbers(rows: Tensor) -> Tensor:
    return torch.arange(len(rows), device=rows.device)
