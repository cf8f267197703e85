"""The integer networks that make the coder's tables for a geometry."""

import numpy as np

from . import cells

# Twice C, and S, by sector.
C2 = np.array([2, 1, -1, -2, -1, 1, 2])[:, None]
S = np.array([0, 1, 1, 0, -1, -1, 0])[:, None]
OFFSETS = cells.boxes((1, 0, 0, 9), (1, 4, 2, 0), (1, 1, 1, 2))


def fixed(y, b):
    return np.clip((y + (1 << 19 - b)) >> 20 - b, -32767, 32767)


def heads(stored, network, features):
    """Run a network up to its heads, and give the function that runs one of them."""

    def layer(name, x):
        weight, bias = (stored[f"{network}.{name}.{part}"] for part in ("weight", "bias"))
        # float64 holds these sums exactly, and multiplies much faster.
        return (x @ weight.T.astype(float)).astype(np.int64) + 256 * bias

    hidden = features
    for name in ("first", "second"):
        hidden = np.maximum(fixed(layer(name, hidden), 8), 0)
    return lambda name: layer(f"heads.{name}", np.hstack([hidden, features]))


def places(stored, sides):
    """The number of the cell at each place."""
    head = heads(stored, "cells", cells.features(cells.coordinates(sides), sides))
    return np.argsort(-fixed(head("importance")[:, 0], 8), kind="stable")


def generate(stored, sides, order):
    head = heads(stored, "cells", cells.features(cells.coordinates(sides)[order], sides))

    def both(name):
        return np.stack([head(f"{name}{kind}") for kind in (0, 1)])

    # Sums with C are doubled, so that they stay whole.
    y0, y1, y2 = np.split(both("embed")[:, :, None], 3, -1)
    embed = fixed(2 * y0 + C2 * y1 + 2 * S * y2, 6)
    y0, y1, y2 = np.split(both("place_heads")[:, :, None], 3, -1)
    place_heads = np.concatenate([fixed(C2[:6] * y1 + 2 * S[:6] * y2, 6), fixed(y0, 7)], 2)

    n = np.array(sides)
    offsets = OFFSETS[OFFSETS.any(1) & ((-n < 2 * OFFSETS) & (n >= 2 * OFFSETS)).all(1)]
    told = heads(stored, "offsets", cells.features(offsets, sides))("embed")
    neighbours, signs = cells.neighbours(sides, order, offsets)
    return stored | {
        "embed": embed,
        "place_heads": place_heads,
        "flag_heads": fixed(both("flag_head"), 7),
        "local_start": fixed(both("local_start"), 8),
        "local_heads": fixed(both("local_heads"), 7).reshape(2, -1, 2, 16),
        "neighbour_embed": fixed(told, 7).reshape(-1, 3, 16),
        "neighbours": neighbours,
        "signs": signs,
    }
