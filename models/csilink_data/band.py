"""The frequencies at which links become channels."""

from typing import NamedTuple

import numpy as np

from csilink.channel.subbands import DEFAULT_SUBBANDS

SUBBAND_KHZ = 720.0
# The carriers at which the cities are traced, and the other sets drawn.
TRACED_HZ, DRAWN_HZ = 2.6e9, 2e9


class Band(NamedTuple):
    """Subbands around the carrier, each sampled at so many evenly spread `points`."""

    subbands: int = DEFAULT_SUBBANDS
    subband_khz: float = SUBBAND_KHZ
    points: int = 1

    @property
    def frequencies(self) -> np.ndarray:
        """In Hz from the carrier, subband by subband."""
        centres = np.arange(self.subbands, dtype=np.float32) - self.subbands // 2
        within = (np.arange(self.points, dtype=np.float32) + 0.5) / self.points - 0.5
        return (centres[:, None] + within).ravel() * self.subband_khz * 1e3
