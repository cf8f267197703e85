"""The quantiser of coded coefficients: ring r has radius r and 6r evenly spaced points.

Rings are grouped in sizes, and a ring's points in six sectors. The context model gives the odds
of a size and a sector; what is left to say, the detail, is sent flat. The first coefficient of a
layer that is not zero, its anchor, is real and lies on the first ring of its size: a layer's
phase and scale are free, so neither they nor a step size cross the link.
"""

import numpy as np

from csilink.jit import kernel

SECTORS = 6
FIRST_RING = np.array(
    [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256]
)
SIZES = len(FIRST_RING)
MAX_RING = int(FIRST_RING[-1])
SIZE_OF_RING = np.searchsorted(FIRST_RING, np.arange(MAX_RING + 1), side="right") - 1
# A sector holds r points of ring r.
DETAILS = np.bincount(SIZE_OF_RING[1:], np.arange(1, MAX_RING + 1)).astype(np.int64)


@kernel
def point_number(ring: int, turn: int) -> int:
    """Where point `turn` of a ring stands among those of its size: by sector, ring, then turn."""
    size = SIZE_OF_RING[ring]
    inner = (ring * (ring - 1) - FIRST_RING[size] * (FIRST_RING[size] - 1)) // 2
    return int(turn // ring * DETAILS[size] + inner + turn % ring)


@kernel
def point_value(size: int, point: int) -> complex:
    sector, detail = divmod(point, DETAILS[size])
    ring = FIRST_RING[size]
    while detail >= ring:
        detail -= ring
        ring += 1
    angle = (sector + (detail + 0.5) / ring - 0.5) * (2 * np.pi / SECTORS)
    return complex(ring * np.cos(angle), ring * np.sin(angle))


@kernel
def turn_of_angle(ring: int, angle: float) -> float:
    """An angle on a ring's own scale, where its points are the whole numbers."""
    return (angle * (SECTORS / (2 * np.pi)) + 0.5) * ring - 0.5
