"""The stored context tables of a beam-aligned model, as the coder takes them."""

from collections.abc import Mapping

import numpy as np

from csilink.codecs.coding.context import Context
from csilink.codecs.coding.rings import SECTORS, SIZES
from csilink.kernels.lanes import LANES, padded


def stored_context(tables: Mapping[str, np.ndarray]) -> Context:
    """These models have no header and no neighbours. Units are filled out with idle ones."""
    kinds, positions, units = tables["flag_heads"].shape

    def filled(name: str) -> np.ndarray:
        *outer, length = tables[name].shape
        halves = np.zeros((*outer, length // units, padded(units)), np.int16)
        halves[..., :units] = tables[name].reshape(*outer, -1, units)
        return halves.reshape(*outer, -1)

    by_unit = "start", "bits_left", "embed", "size_embed", "flag_heads", "place_heads", "size_heads"
    return Context(
        header_weights=np.zeros((0, 1), np.int64),
        header_embed=np.zeros((0, 0, padded(units)), np.int16),
        dithers=np.zeros(1),
        gain=tables["gain"],
        neighbours=np.zeros((positions, 0), np.int16),
        neighbour_embed=np.zeros((3, SECTORS, 0, LANES), np.int16),
        neighbour_gain=np.zeros((SIZES, LANES), np.int16),
        local_start=np.zeros((kinds, positions, LANES), np.int16),
        local_heads=np.zeros((kinds, positions, 2, LANES), np.int16),
        sigmoid=tables["sigmoid"],
        **{name: filled(name) for name in by_unit},
    )
