"""What a universal model's `tables.npz` and `stream.npz` must hold."""

from collections.abc import Mapping

import numpy as np

from csilink.codecs.checks import require_table
from csilink.codecs.coding.check import check_shared_tables
from csilink.codecs.coding.rings import SIZES
from csilink.codecs.universal.basis import TURNS_SHAPE
from csilink.codecs.universal.generator import head_sizes
from csilink.codecs.universal.grid import FEATURES
from csilink.codecs.universal.stream import features
from csilink.codecs.universal.stream.headers import CHANGES
from csilink.codecs.universal.stream.temporal_prior import OUTPUTS, UNITS, Weights
from csilink.errors import ModelError
from csilink.kernels.lanes import LANES


def check_tables(tables: Mapping[str, np.ndarray]) -> None:
    require_table(tables, "turns", np.float32, TURNS_SHAPE, (-100, 100))
    _check_context(tables, posed=True)


def check_stream(tables: Mapping[str, np.ndarray]) -> None:
    units = _check_context(tables, posed=False)
    require_table(tables, "change_weights", np.int16, (CHANGES,), (1, 1024))
    require_table(tables, "change_embed", np.int16, (CHANGES, units))
    sizes = (UNITS, features.FEATURES), (UNITS, UNITS), (OUTPUTS, UNITS)
    _check_layers(tables, "foresight", dict(zip(Weights._fields, sizes, strict=True)))


def _check_context(tables: Mapping[str, np.ndarray], posed: bool) -> int:
    units = check_shared_tables(tables)
    if units % LANES:
        raise ModelError(f"Its state has {units} units, which is no multiple of {LANES}.")
    require_table(tables, "neighbour_gain", np.int16, (SIZES, LANES))
    for name, heads in head_sizes(units, posed).items():
        hidden = len(require_table(tables, f"{name}.first.weight", np.int16, (None, FEATURES)))
        layers = {"first": (hidden, FEATURES), "second": (hidden, hidden)}
        layers |= {f"heads.{head}": (size, hidden + FEATURES) for head, size in heads.items()}
        _check_layers(tables, name, layers)
    return units


def _check_layers(
    tables: Mapping[str, np.ndarray], name: str, layers: Mapping[str, tuple[int, int]]
) -> None:
    for layer, shape in layers.items():
        require_table(tables, f"{name}.{layer}.weight", np.int16, shape)
        require_table(tables, f"{name}.{layer}.bias", np.int16, shape[:1])
