"""What path, cluster and ray lists share."""

from collections.abc import Sequence
from typing import Self

import numpy as np


class ByLink:
    """A dataclass of arrays that each have the link as their first axis."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, links: slice | np.ndarray) -> Self:
        return type(self)(**{name: array[links] for name, array in vars(self).items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = vars(parts[0])
        return cls(**{name: np.concatenate([vars(p)[name] for p in parts]) for name in names})
