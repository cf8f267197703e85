"""What path, cluster and ray lists share: their links, and their file."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from csilink.errors import CsilinkError, FileError, quote
from csilink.formats.files import atomic_write

FORMAT = 2
Arrays = Mapping[str, np.ndarray]


class ByLink:
    """A dataclass of arrays that each have the link as their first axis."""

    credit: ClassVar[str]
    compressed: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, links: slice | np.ndarray) -> Self:
        return type(self)(**{name: array[links] for name, array in vars(self).items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = vars(parts[0])
        return cls(**{name: np.concatenate([vars(p)[name] for p in parts]) for name in names})

    @classmethod
    def load(cls, file: Path) -> Self:
        with opened(file) as stored:
            return cls.unpacked(stored)

    def save(self, file: Path, **labels: Any) -> None:
        labels |= {"format": FORMAT, "credit": self.credit}
        write = np.savez_compressed if self.compressed else np.savez
        with atomic_write(file) as stream:
            write(stream, allow_pickle=False, **labels, **self.packed())

    def packed(self) -> Arrays:
        """The arrays as a file holds them."""
        return vars(self)

    @classmethod
    def unpacked(cls, stored: Arrays) -> Self:
        return cls(**{name: stored[name] for name in cls.__annotations__})


@contextmanager
def opened(file: Path) -> Iterator[Arrays]:
    """A file of lists, which is named in any fault that reading its arrays meets."""
    try:
        with np.load(file) as stored:
            if (found := stored["format"].item()) not in range(1, FORMAT + 1):
                raise FileError(f"This csilink reads formats 1 to {FORMAT}, and not {quote(found)}")
            yield stored
    except CsilinkError as error:
        raise FileError(
            f"{file} is a list that cannot be used. {str(error).rstrip('.')}."
        ) from None
    except (KeyError, ValueError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(f"{file} is a damaged list: {quote(str(error))}.") from None
