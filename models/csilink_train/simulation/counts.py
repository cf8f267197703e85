"""What a run counts."""

from typing import NamedTuple, Self

import numpy as np


class Counts(NamedTuple):
    """Sums over the counted slots: (scheme, drop, ...)."""

    bits: np.ndarray  # (..., ue), delivered
    blocks: np.ndarray
    lost_blocks: np.ndarray
    layers: np.ndarray  # sent
    ranks: np.ndarray  # (..., 5): the slots for which a UE's newest report had each rank, or none
    uplink_bits: np.ndarray
    reports: np.ndarray  # the periods whose bits those are

    @classmethod
    def zeros(cls, schemes: int, drops: int, ues: int) -> Self:
        tails = (ues,), (), (), (), (5,), (), ()
        return cls(*(np.zeros((schemes, drops, *tail)) for tail in tails))
