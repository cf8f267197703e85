"""Sort the rows of a batch into groups that can share a call."""

from collections.abc import Hashable, Iterable
from itertools import repeat
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)


def groups(
    keys: Iterable[Key], among: Iterable[object] | None = None, most: int | None = None
) -> list[tuple[Key, list[int]]]:
    """Each key with its rows, of those that `among` marks, and at `most` so many at a time."""
    found: dict[Key, list[int]] = {}
    marks = repeat(True) if among is None else among
    for row, (key, marked) in enumerate(zip(keys, marks, strict=False)):
        if marked:
            found.setdefault(key, []).append(row)
    if most is None:
        return list(found.items())
    return [
        (key, rows[start : start + most])
        for key, rows in found.items()
        for start in range(0, len(rows), most)
    ]
