"""An array in a file, which is read only as far as it is needed."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from csilink.errors import ChannelError, counted

PART_NAMES = (("real", "imag"), ("re", "im"), ("r", "i"))
Box = tuple[slice, ...]


class Stored(NamedTuple):
    """The axes are in the order in which the array's own tool shows them."""

    shape: tuple[int, ...]
    is_complex: bool
    read: Callable[[Box], np.ndarray]
    from_matlab: bool = False

    @property
    def long_axes(self) -> int:
        return sum(size > 1 for size in self.shape)


def numeric(
    shape: tuple[int, ...], dtype: np.dtype, read: Callable[[Box], np.ndarray]
) -> Stored | None:
    """Numbers as they are, or records with a real and an imaginary field as complex numbers."""
    if dtype.kind in "cfiu":
        return Stored(shape, dtype.kind == "c", read)
    fields = {name.lower(): name for name in dtype.names or () if dtype[name].kind in "fiu"}
    for real, imag in PART_NAMES:
        if real in fields and imag in fields:
            names = fields[real], fields[imag]
            return Stored(shape, True, lambda box: join(*map(read(box).__getitem__, names)))  # noqa: B023
    return None


def with_pairs(arrays: dict[str, Stored]) -> dict[str, Stored]:
    """Two arrays named like `H_real` and `H_imag`, or `H/re` and `H/im`, become the one `H`."""

    def pair(real: Stored, imag: Stored) -> Stored:
        return real._replace(is_complex=True, read=lambda box: join(real.read(box), imag.read(box)))

    merged = dict(arrays)
    for name, real in arrays.items():
        for real_end, imag_end in PART_NAMES[:2]:
            stem = name.removesuffix(real_end)
            imag = arrays.get(stem + imag_end)
            joint = stem.rstrip("_/.") or f"{real_end}+{imag_end}"
            if stem != name and imag and imag.shape == real.shape and joint not in arrays:
                del merged[name], merged[stem + imag_end]
                merged[joint] = pair(real, imag)
    return merged


def join(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    values = np.empty(real.shape, np.result_type(real, imag, np.complex64))
    values.real, values.imag = real, imag
    return values


def boxes(shape: Sequence[int], start: int, stop: int) -> Iterator[Box]:
    """The few boxes that hold just the entries from `start` to `stop`, counted in C order."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    while start < stop:
        index = [start // stride % size for stride, size in zip(strides, shape, strict=True)]
        # The slowest axis along which a whole step starts here, and ends in time.
        axis = next(
            a for a, step in enumerate(strides) if start % step == 0 and step <= stop - start
        )
        steps = min(shape[axis] - index[axis], (stop - start) // strides[axis])
        sizes = *[1] * axis, steps, *shape[axis + 1 :]
        yield tuple(slice(first, first + size) for first, size in zip(index, sizes, strict=True))
        start += steps * strides[axis]


def reshaped(stored: Stored, sizes: Sequence[int]) -> Stored:
    """As `numpy.reshape`. Sizes that leave out the first axis get it in front."""
    total, known = math.prod(stored.shape), math.prod(size for size in sizes if size != -1)
    if not total or total % known:
        raise ChannelError(f"Its {counted(total, 'number')} cannot take the shape {tuple(sizes)}.")
    if -1 not in sizes and known != total:
        if known * stored.shape[0] != total and stored.long_axes > 1:
            raise ChannelError(
                f"Each of its rows has {counted(total // stored.shape[0], 'number')}, and the "
                f"shape {tuple(sizes)} holds {known:,}."
            )
        sizes = [-1, *sizes]
    shape = tuple(total // known if size == -1 else size for size in sizes)
    row = total // shape[0]

    def read(box: Box) -> np.ndarray:
        start, stop, _ = box[0].indices(shape[0])
        pieces = [stored.read(one).ravel() for one in boxes(stored.shape, row * start, row * stop)]
        return np.concatenate(pieces).reshape(-1, *shape[1:])[:, *box[1:]]

    return stored._replace(shape=shape, read=read)
