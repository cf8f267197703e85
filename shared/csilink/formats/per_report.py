"""Options that take one value for all reports, or one for each."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from csilink.errors import OptionError, is_whole, quote

# A list holds one value for each report, and they are not all the same.
PerReport = int | list[int]
PerReportLike = int | Sequence[int] | np.ndarray


def per_report(value: object, count: int, name: str) -> PerReport:
    """A caller's whole number, or `count` of them."""
    if type(value) is int:
        return value
    values = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if not isinstance(values, list | tuple | range):
        values = [values]
    elif len(values) != count:
        raise OptionError(f"{name} has {len(values)} values for {count} reports.")
    for one in values:
        if not is_whole(one):
            raise OptionError(f"{name} takes whole numbers, not {quote(one)}.")
    return int(values[0]) if len(set(values)) == 1 else [int(one) for one in values]


def each(value: PerReport, count: int) -> Iterable[int]:
    return value if isinstance(value, list) else repeat(value, count)


def part(value: PerReport, start: int, stop: int) -> PerReport:
    return value[start:stop] if isinstance(value, list) else value


def largest(value: PerReport) -> int:
    return max(value, default=1) if isinstance(value, list) else value


def with_layers(precoders: np.ndarray, layers: int) -> np.ndarray:
    """Precoders of some reports, cut or filled with zeros to the layers of the whole batch."""
    missing = layers - precoders.shape[-1]
    return (
        np.pad(precoders, [(0, 0)] * 3 + [(0, missing)]) if missing > 0 else precoders[..., :layers]
    )
