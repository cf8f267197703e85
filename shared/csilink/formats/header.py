"""The fields in front of a codec's own bits: rank indicator, CQI, and each subband's offset."""

from typing import NamedTuple

import numpy as np

from csilink.bits import field_width, pack, unpack
from csilink.options import Cqi

CQI_BITS, OFFSET_BITS, TOP_CQI = 4, 2, 15
# Table 5.2.2.1-1: a subband lies 0, 1, 2 or more, or −1 or less above the wideband CQI.
_OFFSETS = np.array([0, 1, 2, -1])


class Fields(NamedTuple):
    """What some reports' headers hold: (report,), and (report, subband). None is not reported."""

    rank: np.ndarray
    cqi: np.ndarray | None = None
    subband_cqi: np.ndarray | None = None


class Header(NamedTuple):
    """Which fields reports have. With `auto`, their `cap` is the most that the UE may choose."""

    auto: bool = False
    cqi: Cqi | None = None

    def width(self, cap: int, subbands: int) -> int:
        return sum(self._widths(cap, subbands))

    def ranks(self, cap: int) -> range:
        return range(1 if self.auto else cap, cap + 1)

    def write(self, cap: int, subbands: int, fields: Fields) -> np.ndarray:
        """uint8 (report, bit)."""
        rank, cqi, by_subband = fields
        assert cqi is not None
        columns = [rank - 1, cqi]
        if by_subband is not None:
            columns.append(np.clip(by_subband - cqi[:, None], -1, 2) % len(_OFFSETS))
        return pack(np.column_stack(columns), self._widths(cap, subbands))

    def read(self, cap: int, subbands: int, bits: np.ndarray) -> Fields:
        values = unpack(bits, self._widths(cap, subbands))
        cqi, by_subband = values[:, 1], None
        if self.cqi == "subband":
            by_subband = np.clip(cqi[:, None] + _OFFSETS[values[:, 2:]], 0, TOP_CQI)
        return Fields(values[:, 0] + self.ranks(cap).start, cqi, by_subband)

    def _widths(self, cap: int, subbands: int) -> list[int]:
        offsets = [OFFSET_BITS] * subbands if self.cqi == "subband" else []
        return [field_width(cap) if self.auto else 0, CQI_BITS if self.cqi else 0, *offsets]
