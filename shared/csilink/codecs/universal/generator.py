"""Generate the context tables of a geometry, from small networks that run in integers.

One network describes each cell, one each offset between cells, and one each value of the pose.
Their numbers are held in float64, whose sums of integers under 2⁵³ are exact in any order.
"""

from collections.abc import Mapping

import numpy as np

from csilink.codecs.coding.context import (
    HEAD_BITS,
    KINDS,
    LOCAL_UNITS,
    LOGIT_BITS,
    MAX_LOGIT,
    STATE_BITS,
    Context,
)
from csilink.codecs.coding.rings import SECTORS
from csilink.codecs.universal.grid import FEATURE_BITS, Grid, signed
from csilink.codecs.universal.pose import STATES
from csilink.kernels.lanes import LANES

WEIGHT_BITS = 12
EMBED_BITS, GAIN_BITS = 7, 5
# So that a large geometry's sums in float64 never outweigh its tables.
_ROWS_AT_ONCE = 128
_IMPORTANCE_BITS = 8
# A table by sector is a constant and the two lowest harmonics. The anchor is in sector 0.
HARMONICS = np.array([[2] * 7, [2, 1, -1, -2, -1, 1, 2], [0, 2, 2, 0, -2, -2, 0]]).T / 2
# By the sender's sector, the output that each local channel hears. A sector's channel hears how
# far it lies from the sender's.
CHANNELS = np.array([
    np.r_[:LOCAL_UNITS, np.roll(np.arange(LOCAL_UNITS, LANES), own)] for own in range(SECTORS)
])  # fmt: skip
# The likeliest value of a pose's field is at most this many times as likely as any other.
POSE_RANGE = 8
DITHERS = (np.arange(8) - 3.5) / 8
STORED = "start", "bits_left", "gain", "size_embed", "size_heads", "neighbour_gain", "sigmoid"


def head_sizes(units: int, posed: bool) -> dict[str, dict[str, int]]:
    """The outputs of each head of each network. A digit is a kind of layer, or a pose's field.

    A context that is not `posed` serves streams, whose poses and order of positions are given.
    """
    by_kind = {"embed": 3 * 2 * units, "flag_head": units, "place_heads": 3 * units}
    by_kind |= {"local_start": LANES, "local_heads": 2 * LANES}
    cells = {f"{name}{kind}": size for name, size in by_kind.items() for kind in range(KINDS)}
    sizes = {"cells": cells, "offsets": {"embed": 3 * LANES}}
    if posed:
        values = dict(enumerate([1, 1, len(STATES)]))
        cells["importance"] = 1
        sizes["poses"] = {f"embed{field}": units * count for field, count in values.items()}
        sizes["poses"] |= {f"logit{field}": count for field, count in values.items()}
    return sizes


def pose_features(grid: Grid, shape: tuple[int, ...]) -> list[np.ndarray]:
    """For each field of the pose: the oversampled beam's column and row, and the state."""
    coordinates = [np.zeros((count, len(grid)), np.int64) for count in (*shape[:2], 1)]
    coordinates[0][:, 1], coordinates[1][:, 2] = map(signed, shape[:2])
    grids = grid._replace(columns=shape[0]), grid._replace(rows=shape[1]), grid
    return [one.features(values) for one, values in zip(grids, coordinates, strict=True)]


def scan_order(tables: Mapping[str, np.ndarray], grid: Grid) -> np.ndarray:
    """The cell at each scan position: those that are sent most often come first."""
    outputs = _Network(tables, "cells", grid.features(grid.coordinates()))
    return np.argsort(-outputs("importance", _IMPORTANCE_BITS)[:, 0].astype(int), kind="stable")


def by_position(neighbours: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`Grid.neighbours`, with positions for cells on both sides."""
    positions = np.append(np.argsort(order), len(order)).astype(np.int16)
    links = neighbours[order].astype(np.int16)
    return 2 * positions[links >> 1] + (links & 1)


def generate(
    tables: Mapping[str, np.ndarray],
    grid: Grid,
    order: np.ndarray,
    header: tuple[np.ndarray, np.ndarray],
) -> Context:
    """`header` holds the context's `header_weights` and `header_embed`."""
    cells = _Network(tables, "cells", grid.features(grid.coordinates()[order]))
    offsets = grid.context_offsets()

    def kinds(name: str, bits: int, *shape: int, mix: np.ndarray | None = None) -> np.ndarray:
        return np.stack([cells(f"{name}{kind}", bits, *shape, mix=mix) for kind in range(KINDS)])

    units = tables["start"].shape[2]
    place_heads = np.zeros((SECTORS + 1, 3))
    place_heads[:SECTORS, 1:], place_heads[SECTORS, 0] = HARMONICS[:SECTORS, 1:], 1
    by_offset = _Network(tables, "offsets", grid.features(offsets))("embed", EMBED_BITS, 3, LANES)
    return Context(
        *header,
        embed=kinds("embed", EMBED_BITS, 3, 2 * units, mix=HARMONICS),
        flag_heads=kinds("flag_head", HEAD_BITS),
        place_heads=kinds("place_heads", HEAD_BITS, 3, units, mix=place_heads),
        dithers=DITHERS,
        neighbours=by_position(grid.neighbours(offsets), order),
        neighbour_embed=np.ascontiguousarray(by_offset[..., CHANNELS].transpose(1, 2, 0, 3)),
        local_start=kinds("local_start", STATE_BITS),
        local_heads=kinds("local_heads", HEAD_BITS, 2, LANES),
        **{name: tables[name] for name in STORED},
    )


def pose_header(
    tables: Mapping[str, np.ndarray], grid: Grid, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    units, reach = tables["start"].shape[2], MAX_LOGIT << LOGIT_BITS
    weights = np.zeros((len(shape), max(shape) + 1), np.int64)
    embed = np.zeros((len(shape), max(shape), units), np.int16)
    for field, features in enumerate(pose_features(grid, shape)):
        outputs, count = _Network(tables, "poses", features), shape[field]
        embed[field, :count] = outputs(f"embed{field}", STATE_BITS).reshape(-1, units)[:count]
        logits = outputs(f"logit{field}", LOGIT_BITS).ravel()[:count].clip(-reach, reach)
        likelihood = tables["sigmoid"][logits + reach].astype(np.int64) >> 10
        weights[field, 1 : count + 1] = 32 + (POSE_RANGE - 1) * likelihood
    return weights.cumsum(axis=1), embed


class _Network:
    """Two layers with ReLU, then linear heads on their output and the features themselves."""

    def __init__(self, tables: Mapping[str, np.ndarray], name: str, features: np.ndarray) -> None:
        self._tables, self._name = tables, name
        hidden = features.astype(np.float64)
        for layer in ("first", "second"):
            hidden = _rounded(self._linear(layer, hidden), FEATURE_BITS).clip(0)
        self._inputs = np.hstack([hidden, features])

    def __call__(
        self, head: str, bits: int, *shape: int, mix: np.ndarray | None = None
    ) -> np.ndarray:
        """A head's output as int16 in steps of 2**-bits. `mix` weighs the first axis of `shape`."""
        blocks = np.array_split(self._inputs, -(-len(self._inputs) // _ROWS_AT_ONCE) or 1)
        return np.concatenate([self._head(block, head, bits, shape, mix) for block in blocks])

    def _head(
        self,
        inputs: np.ndarray,
        head: str,
        bits: int,
        shape: tuple[int, ...],
        mix: np.ndarray | None,
    ) -> np.ndarray:
        outputs = self._linear(f"heads.{head}", inputs)
        outputs = outputs.reshape(len(outputs), *shape) if shape else outputs
        return _rounded(outputs if mix is None else mix @ outputs, bits).astype(np.int16)

    def _linear(self, layer: str, inputs: np.ndarray) -> np.ndarray:
        weight, bias = (self._tables[f"{self._name}.{layer}.{part}"] for part in ("weight", "bias"))
        return inputs @ weight.T.astype(np.float64) + bias * float(1 << FEATURE_BITS)


def _rounded(sums: np.ndarray, bits: int) -> np.ndarray:
    sums *= 2.0 ** (bits - FEATURE_BITS - WEIGHT_BITS)
    sums += 0.5
    return np.floor(sums, out=sums).clip(-32767, 32767, out=sums)
