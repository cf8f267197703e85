"""A caller's choice among a stream's UEs."""

import numpy as np
from numpy.typing import ArrayLike

from csilink.errors import OptionError, quote


def ue_mask(value: ArrayLike | None, count: int, name: str) -> np.ndarray:
    """A bool for each UE, from as many or from one for all. None chooses no UE."""
    try:
        mask = np.asarray(False if value is None else value)
    except ValueError:
        mask = np.asarray(None)
    # Numbers are refused, since [0, 1] could be two UEs or one.
    if (mask.dtype != bool and mask.size) or mask.ndim > 1:
        raise OptionError(f"{name} takes True or False for each UE, not {quote(value)}.")
    if mask.ndim and len(mask) != count:
        raise OptionError(f"{name} has {len(mask)} values for {count} UEs.")
    return np.full(count, mask, bool)
