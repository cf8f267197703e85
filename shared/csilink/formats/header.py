"""The fields in front of a codec's own bits: rank, CQI, quality, and a stream's check."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csilink.bits import field_width, pack, unpack
from csilink.options import Cqi

CQI_BITS, OFFSET_BITS, QUALITY_BITS, TOP_CQI = 4, 2, 4, 15
# Table 5.2.2.1-1: a subband lies 0, 1, 2 or more, or −1 or less above the wideband CQI.
_OFFSETS = np.array([0, 1, 2, -1])
# The SGCS that each value of the quality stands for. They lie closer together near 1.
_QUALITIES = 1 - ((np.arange(1 << QUALITY_BITS) + 0.5) / (1 << QUALITY_BITS)) ** 1.5


class Fields(NamedTuple):
    """What some reports' headers hold: (report,), or (report, subband). None is not reported."""

    rank: np.ndarray
    cqi: np.ndarray | None = None
    subband_cqi: np.ndarray | None = None
    quality: np.ndarray | None = None
    check: np.ndarray | None = None

    def indicators(self) -> dict[str, np.ndarray]:
        """Those that the BS hands on, by name."""
        named = self._asdict().items()
        return {name: values for name, values in named if values is not None and name != "check"}


class Header(NamedTuple):
    """Which fields reports have. With `auto`, their `cap` is the most that the UE may choose."""

    auto: bool = False
    cqi: Cqi | None = None
    monitor: bool = False
    check: bool = False

    def width(self, cap: int, subbands: int) -> int:
        return sum(_widths(self, cap, subbands))

    def ranks(self, cap: int) -> range:
        return range(1 if self.auto else cap, cap + 1)

    def blank(self, caps: np.ndarray, subbands: int) -> Fields:
        """Those of empty reports: CQI 0, no quality, and rank 0 where the UE chooses it."""
        count = len(caps)
        return Fields(
            np.zeros(count, np.int64) if self.auto else caps.copy(),
            np.zeros(count, np.int64) if self.cqi else None,
            np.zeros((count, subbands), np.int64) if self.cqi == "subband" else None,
            np.full(count, np.nan) if self.monitor else None,
            np.zeros(count, np.int64) if self.check else None,
        )

    def write(self, cap: int, subbands: int, fields: Fields) -> np.ndarray:
        """uint8 (report, bit)."""
        (rank, cqi, by_subband, quality, check), widths = fields, _widths(self, cap, subbands)
        values = np.zeros((len(rank), len(widths)), np.int64)
        values[:, 0] = rank - 1
        if cqi is not None:
            values[:, 1] = cqi
            if by_subband is not None:
                values[:, 2:-2] = np.clip(by_subband - cqi[:, None], -1, 2) % len(_OFFSETS)
        if quality is not None:
            values[:, -2] = abs(quality[:, None] - _QUALITIES).argmin(axis=1)
        if check is not None:
            values[:, -1] = check
        return pack(values, widths)

    def read(self, cap: int, subbands: int, bits: np.ndarray) -> Fields:
        values = unpack(bits, _widths(self, cap, subbands))
        cqi, by_subband = values[:, 1], None
        if self.cqi == "subband":
            by_subband = np.clip(cqi[:, None] + _OFFSETS[values[:, 2:-2]], 0, TOP_CQI)
        quality = _QUALITIES[values[:, -2]] if self.monitor else None
        return Fields(values[:, 0] + self.ranks(cap).start, cqi, by_subband, quality, values[:, -1])


@lru_cache(maxsize=256)
def _widths(header: Header, cap: int, subbands: int) -> tuple[int, ...]:
    """A field that is not there has the width 0."""
    return (
        field_width(cap) if header.auto else 0,
        CQI_BITS if header.cqi else 0,
        *[OFFSET_BITS] * (subbands if header.cqi == "subband" else 0),
        QUALITY_BITS * header.monitor,
        header.check,
    )
