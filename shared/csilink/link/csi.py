"""What the BS learns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Csi:
    """`rank` is an integer array with one value a report.

    precoders: complex64 (report, subband, tx, layer), with unit-norm columns and the strongest
    layer first. Columns past a report's rank are zero, and so are all of an empty report.
    cqi, subband_cqi: integers from 0 to 15, (report,) and (report, subband); None if not reported.
    An empty report has CQI 0, and rank 0 where the UE chooses the rank.
    fresh: in a stream, whether each UE's precoder is from the report that was last due.
    quality: with `monitor`, the SGCS that the UE found for its report as it sent it. It is NaN for
    an empty report, and where the precoder is not fresh.
    """

    precoders: np.ndarray
    rank: np.ndarray
    cqi: np.ndarray | None = None
    subband_cqi: np.ndarray | None = None
    fresh: np.ndarray | None = None
    quality: np.ndarray | None = None

    @classmethod
    def of(cls, precoders: np.ndarray, fields: Mapping[str, Any]) -> Self:
        """With the other fields as JSON holds them, where NaN is null."""
        types = {"fresh": bool, "quality": float}
        return cls(
            precoders, **{n: np.array(one, types.get(n, np.int64)) for n, one in fields.items()}
        )

    def __getitem__(self, which: slice | np.ndarray) -> "Csi":
        return Csi(**{name: one[which] for name, one in self.arrays().items()})

    def arrays(self) -> dict[str, np.ndarray]:
        """Those that it has, by name."""
        return {name: one for name, one in vars(self).items() if one is not None}

    def indicators(self) -> dict[str, np.ndarray]:
        """Those beside the precoders."""
        return {name: one for name, one in self.arrays().items() if name != "precoders"}


def as_precoders(columns: np.ndarray, order: list[int] | None) -> np.ndarray:
    """From a codec's columns (report, layer, subband, tx), in the user's port order."""
    own = columns if order is None else columns[..., np.argsort(order)]
    return np.ascontiguousarray(own.transpose(0, 2, 3, 1))
