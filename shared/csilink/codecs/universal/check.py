"""What a universal model's `tables.npz` must hold."""

from collections.abc import Mapping

import numpy as np

from csilink.codecs.checks import require_table
from csilink.codecs.coding.check import check_shared_tables
from csilink.codecs.coding.rings import SIZES
from csilink.codecs.universal.basis import TURNS_SHAPE
from csilink.codecs.universal.generator import head_sizes
from csilink.codecs.universal.grid import FEATURES
from csilink.errors import ModelError
from csilink.lanes import LANES


def check_context(tables: Mapping[str, np.ndarray]) -> None:
    units = check_shared_tables(tables)
    if units % LANES:
        raise ModelError(f"Its state has {units} units, which is no multiple of {LANES}.")
    require_table(tables, "neighbour_gain", np.int16, (SIZES, LANES))
    for name, heads in head_sizes(units).items():
        check_network(tables, name, FEATURES, heads)


def check_network(
    tables: Mapping[str, np.ndarray], name: str, inputs: int, heads: Mapping[str, int]
) -> None:
    hidden = len(require_table(tables, f"{name}.first.weight", np.int16, (None, inputs)))
    layers = {"first": (hidden, inputs), "second": (hidden, hidden)}
    layers |= {f"heads.{head}": (size, hidden + inputs) for head, size in heads.items()}
    for layer, shape in layers.items():
        require_table(tables, f"{name}.{layer}.weight", np.int16, shape)
        require_table(tables, f"{name}.{layer}.bias", np.int16, shape[:1])


def check_tables(tables: Mapping[str, np.ndarray]) -> None:
    require_table(tables, "turns", np.float32, TURNS_SHAPE, (-100, 100))
    check_context(tables)
