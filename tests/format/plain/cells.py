"""The cells of `universal`: their coordinates, neighbours and features."""

from itertools import product
from math import prod

import numpy as np


def signed(i, n):
    return (i + n // 2) % n - n // 2


def boxes(*reaches):
    """Their union, in lexicographic order."""
    union = set()
    for p, *others in reaches:
        union |= set(product(range(p + 1), *(range(-n, n + 1) for n in others)))
    return np.array(sorted(union))


def coordinates(sides):
    """Of every cell, by its number."""
    cells = np.indices(sides).reshape(4, -1).T
    cells[:, 1:] = signed(cells[:, 1:], np.array(sides[1:]))
    return cells


def neighbours(sides, order, offsets):
    """By place and offset: the neighbour's place, and its sign, which is 0 if there is none."""
    n = np.array(sides)
    sums = coordinates(sides)[order, None] + offsets
    turned = ((n % 2 == 0) & (signed(sums, n) != sums))[..., 1:].sum(-1)
    numbers = np.ravel_multi_index(np.moveaxis(sums, -1, 0), sides, mode="wrap")
    return np.argsort(order)[numbers], (-1) ** turned * (2 * abs(offsets) <= n).all(1)


def log(n):
    e = np.frexp(n)[1] - 1
    return 256 * (e - 1) + ((256 * n) >> e)


def features(cells, sides):
    """Of cells or offsets, a row for each."""
    p, *others = np.transpose(cells)
    found = []
    for c, n in zip(others, sides[1:], strict=True):
        g, h = log(1 + abs(c)) // 2, 512 * c // n
        found += [g, np.sign(c) * g, abs(h), h]
        found += [256 * (np.clip(c, -3, 3) == i) for i in range(-3, 4)]
        found += [log(n) // 3, 256 * (n == 1), 256 * (n == 2)]
    found += [256 * (p == 1), 256 * ((others[0] == 0) & (others[1] == 0))]
    found += [256 * (sides[0] == 2), log(prod(sides)) // 8]
    return np.stack(np.broadcast_arrays(*found), 1).astype(np.int64)
