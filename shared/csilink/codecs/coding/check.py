"""The stored tables that every context model has."""

from collections.abc import Mapping

import numpy as np

from csilink.channel.eigen import MAX_RANK
from csilink.codecs.checks import require_table
from csilink.codecs.coding.context import BITS_LEFT, KINDS, LOGIT_BITS, MAX_LOGIT
from csilink.codecs.coding.intervals import PROBABILITY_BITS
from csilink.codecs.coding.rings import SIZES


def check_shared_tables(tables: Mapping[str, np.ndarray]) -> int:
    """Returns the number of units."""
    units = require_table(tables, "start", np.int16, (MAX_RANK, MAX_RANK, None)).shape[2]
    for name, shape in {
        "bits_left": (MAX_RANK, len(BITS_LEFT) + 1, units),
        "gain": (SIZES,),
        "size_embed": (KINDS, 2, SIZES, 2 * units),
        "size_heads": (KINDS, 2, SIZES, units),
    }.items():
        require_table(tables, name, np.int16, shape)
    logits, likeliest = 2 * (MAX_LOGIT << LOGIT_BITS) + 1, (1 << PROBABILITY_BITS) - 1
    require_table(tables, "sigmoid", np.int16, (logits,), (1, likeliest))
    return int(units)
