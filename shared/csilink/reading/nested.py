"""The arrays inside MATLAB's cells and structs, by names like `dataset/user/channel`."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from csilink.errors import FileError, quote
from csilink.reading.stored import Box, Stored

# A struct is a dict, and a cell or a struct array is a list. Anything but numbers is None.
Value: TypeAlias = "Stored | dict[str, Opener] | list[Opener] | None"
Opener: TypeAlias = Callable[[], Value]
# The fields that lead to an array, with None for each cell on the way.
Route = tuple[str | None, ...]
_SEARCHED_CELLS = 4
_DEEPEST = 8


class _Found(NamedTuple):
    """An array that is opened anew for each read, since a cell may hold very many."""

    shape: tuple[int, ...]
    is_complex: bool
    opener: Opener

    def read(self, box: Box) -> np.ndarray:
        return cast(Stored, self.opener()).read(box)


def arrays_inside(name: str, value: Value) -> dict[str, Stored]:
    """Those of two long axes or more. The arrays of a cell are stacked along a new first axis."""
    found = {}
    for route in dict.fromkeys(_routes(value, ())):
        path = "/".join([name, *filter(None, route)])
        found[path] = _stacked(path, list(_follow(lambda: value, route)))
    return found


def _routes(value: Value, route: Route) -> Iterator[Route]:
    if isinstance(value, Stored) and value.long_axes > 1:
        yield route
    elif isinstance(value, dict) and len(route) < _DEEPEST:
        for field, inner in value.items():
            yield from _routes(inner(), (*route, field))
    elif isinstance(value, list) and len(route) < _DEEPEST:
        for inner in dict.fromkeys(value[:_SEARCHED_CELLS] + value[-1:]):
            yield from _routes(inner(), (*route, None))


def _follow(opener: Opener, route: Route) -> Iterator[_Found]:
    value = opener()
    if not route:
        if isinstance(value, Stored):
            yield _Found(value.shape, value.is_complex, opener)
    elif route[0] is None:
        for inner in value if isinstance(value, list) else []:
            yield from _follow(inner, route[1:])
    elif isinstance(value, dict) and route[0] in value:
        yield from _follow(value[route[0]], route[1:])


def _stacked(path: str, arrays: list[_Found]) -> Stored:
    shapes = list(dict.fromkeys(array.shape for array in arrays))

    def read(box: Box) -> np.ndarray:
        if len(shapes) > 1:
            raise FileError(
                f"The cells of {quote(path)} hold arrays of different shapes, {shapes[0]} and "
                f"{shapes[1]}. Save those that belong together as one plain array."
            )
        if len(arrays) == 1:
            return arrays[0].read(box)
        return np.stack([array.read(box[1:]) for array in arrays[box[0]]])

    shape = max(shapes, key=math.prod)
    shape = shape if len(arrays) == 1 else (len(arrays), *shape)
    return Stored(shape, any(array.is_complex for array in arrays), read)
