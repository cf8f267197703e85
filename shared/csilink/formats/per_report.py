"""Options that take one value for all reports, or one for each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from csilink.errors import OptionError, counted, is_whole, quote
from csilink.options import MAX_STEP

# A list holds one value for each report, and they are not all the same.
PerReport = int | list[int]
Value = TypeVar("Value")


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
    return compact([int(one) for one in values])


def compact(values: list[Value]) -> Value | list[Value]:
    return values[0] if values and values.count(values[0]) == len(values) else values


def each(value: Value | list[Value], count: int) -> Iterable[Value]:
    return value if isinstance(value, list) else repeat(value, count)


def picked(value: Any, rows: Iterable[int]) -> Any:
    return compact([value[row] for row in rows]) if isinstance(value, list) else value


def joined(values: Sequence[Any], counts: Iterable[int]) -> Any:
    """Those of several batches, of so many reports each."""
    if not isinstance(values[0], list) and values.count(values[0]) == len(values):
        return values[0]
    spans = zip(values, counts, strict=True)
    return compact([one for value, count in spans for one in each(value, count)])


def ue_mask(value: ArrayLike | None, count: int | None, name: str) -> list[bool]:
    """A truth value for each of `count` UEs, from as many or from one for all. None marks none."""
    if value is None:
        return [False] * (count or 0)
    try:
        mask = np.asarray(value)
    except ValueError:
        mask = np.asarray(None)
    # Numbers are refused, since [0, 1] could be two UEs or one.
    if (mask.dtype != bool and mask.size) or mask.ndim > 1:
        raise OptionError(f"{name} takes True or False for each UE, not {quote(value)}.")
    count = mask.size if count is None else count
    if mask.ndim and len(mask) != count:
        raise OptionError(f"{name} has {len(mask)} values for {counted(count, 'UE')}.")
    return mask.tolist() if mask.ndim else [bool(mask)] * count


def marked(mask: ArrayLike, rows: list[int], every: Iterable[int], name: str) -> list[int]:
    """The UEs of these rows that a mask marks. True alone marks `every` UE."""
    ids = list(every) if isinstance(mask, bool | np.bool_) else rows
    return list(compress(ids, ue_mask(mask, len(ids), name)))


def ue_ids(value: object, count: int | None = None) -> list[int]:
    """A caller's IDs of UEs, which must be `count` if that is given."""
    ids = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    ids = ids if isinstance(ids, list | tuple | range) else [ids]
    if count not in (None, len(ids)):
        raise OptionError(f"ues has {counted(len(ids), 'ID')} for {counted(count or 0, 'UE')}.")
    for one in ids:
        if not is_whole(one) or not 0 <= one <= MAX_STEP:
            raise OptionError(f"A UE's ID is a whole number from 0 to 2^53, not {quote(one)}.")
    if len(set(ids)) < len(ids):
        raise OptionError(f"ues names the UE {Counter(ids).most_common(1)[0][0]} more than once.")
    return list(map(int, ids))


def largest(value: PerReport) -> int:
    return max(value, default=1) if isinstance(value, list) else value


def with_layers(precoders: np.ndarray, layers: int) -> np.ndarray:
    """Precoders of some reports, cut or filled with zeros to the layers of the whole batch."""
    missing = layers - precoders.shape[-1]
    return (
        np.pad(precoders, [(0, 0)] * 3 + [(0, missing)]) if missing > 0 else precoders[..., :layers]
    )
