"""The quantiser's points: ring r has radius r and 6r evenly spaced points.

Rings are grouped in sizes, and a ring's points in six sectors. The context model gives the
probabilities of a size and a sector; what is left to say, the detail, is sent flat. The first
coefficient of a layer that is not zero, its anchor, is real and lies on the first ring of its
size: a layer's phase and scale are free, so neither they nor a step size cross the link.

A model may dither the points' angles by a hash of the coefficients so far. Each path of a search
then meets other points, which gains what a trellis would.
"""

import numpy as np

from csilink.kernels.jit import kernel

SECTORS = 6
FIRST_RING = np.array(
    [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256]
)
SIZES = len(FIRST_RING)
MAX_RING = int(FIRST_RING[-1])
SIZE_OF_RING = np.searchsorted(FIRST_RING, np.arange(MAX_RING + 1), side="right") - 1
# A sector holds r points of ring r.
DETAILS = np.bincount(SIZE_OF_RING[1:], np.arange(1, MAX_RING + 1)).astype(np.int64)
# What stands for an anchor's sector.
ANCHOR = SECTORS
# Dithered points are rounded to steps of 2**-POINT_BITS, so that every processor has the same ones.
POINT_BITS = 8


@kernel
def point_index(ring: int, number: int) -> tuple[int, int, int]:
    """The size, sector and detail of a ring's point. Details run by ring, then by angle."""
    size = SIZE_OF_RING[ring]
    inner = (ring * (ring - 1) - FIRST_RING[size] * (FIRST_RING[size] - 1)) // 2
    return size, number // ring, inner + number % ring


@kernel
def point_value(size: int, sector: int, detail: int, dither: float) -> complex:
    """r · exp(2πj (sector + (d + ½ + dither) / r − ½) / 6), for point d of a sector on ring r."""
    ring = FIRST_RING[size]
    if sector == ANCHOR:
        return complex(ring)
    while detail >= ring:
        detail -= ring
        ring += 1
    angle = (sector + (detail + 0.5 + dither) / ring - 0.5) * (2 * np.pi / SECTORS)
    real, imag = ring * np.cos(angle), ring * np.sin(angle)
    if not dither:
        return complex(real, imag)
    grain = 2.0**-POINT_BITS
    return complex(np.floor(real / grain + 0.5) * grain, np.floor(imag / grain + 0.5) * grain)


@kernel
def number_at(ring: int, angle: float, dither: float) -> float:
    """An angle on a ring's own scale, where its points are the whole numbers."""
    return (angle * (SECTORS / (2 * np.pi)) + 0.5) * ring - 0.5 - dither


@kernel
def next_history(history: int, position: int, size: int, sector: int, detail: int) -> int:
    """A hash of the coefficients so far."""
    return (history + 1 + position + 7 * size + 61 * sector + 373 * detail) * 40503 % 65521
