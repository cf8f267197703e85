"""Sort the rows of a batch into groups that can share a call."""

import sys
from collections.abc import Hashable, Iterable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)


def groups(
    keys: Iterable[Key], among: Iterable[object] | None = None, most: int = sys.maxsize
) -> list[tuple[Key, list[int]]]:
    """Each key with its rows, of those that `among` marks, and at `most` so many at a time."""
    keys = list(keys)
    if among is None and 0 < len(keys) <= most and keys.count(keys[0]) == len(keys):
        return [(keys[0], list(range(len(keys))))]
    found: dict[Key, list[int]] = {}
    for row, key in enumerate(keys) if among is None else compress(enumerate(keys), among):
        found.setdefault(key, []).append(row)
    return [
        (key, rows[start : start + most])
        for key, rows in found.items()
        for start in range(0, len(rows), most)
    ]


def take(array: np.ndarray, rows: Sequence[int] | np.ndarray) -> np.ndarray:
    """Some rows, in rising order. All of them are the array itself, and no copy."""
    return array if len(rows) == len(array) else array[rows]


def put(array: np.ndarray, rows: Sequence[int] | np.ndarray, values: np.ndarray) -> None:
    """The inverse of `take`."""
    array[slice(None) if len(rows) == len(array) else rows] = values


def merged(rows: Sequence[Sequence[int] | np.ndarray], parts: Sequence[np.ndarray]) -> np.ndarray:
    """The array of which `parts` are these rows, each group in rising order. One is no copy."""
    if len(parts) == 1:
        return parts[0]
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for own, part in zip(rows, parts, strict=True):
        whole[own] = part
    return whole
