"""What a run counts."""

from typing import NamedTuple, Self

import numpy as np

from csilink.channel.eigen import MAX_RANK


class Counts(NamedTuple):
    """Sums over the counted slots: (scheme, drop, ...)."""

    bits: np.ndarray  # (..., ue), delivered
    blocks: np.ndarray
    lost_blocks: np.ndarray
    layers: np.ndarray  # sent
    ranks: np.ndarray  # (..., rank): the slots for which a UE's newest report had each, from 0
    uplink_bits: np.ndarray
    reports: np.ndarray  # the periods whose bits those are

    @classmethod
    def zeros(cls, schemes: int, drops: int, ues: int) -> Self:
        tails = (ues,), (), (), (), (1 + MAX_RANK,), (), ()
        return cls(*(np.zeros((schemes, drops, *tail)) for tail in tails))
