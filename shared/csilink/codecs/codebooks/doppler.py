"""The Rel-18 Doppler codebook: eType II for predicted PMI (TS 38.214, 5.2.2.2.10)."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product

import numpy as np

from csilink.bits import Bits
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.codecs.base import Budget, Entry, Library
from csilink.codecs.codebooks.base import (
    GEOMETRY_PATTERN,
    SUBBAND_COUNTS,
    Codebook,
    codebook_id,
    codebook_name,
    standard_panel,
)
from csilink.codecs.codebooks.etype2 import BeamsAndTaps, Combination
from csilink.codecs.codebooks.names import PANELS
from csilink.panel import Panel

PERIODS = (2, 4, 8)
# In the fields of `Combination`.
COMBINATIONS = {
    1: (2, 8, 16, 1), 2: (2, 4, 8, 2), 3: (4, 4, 8, 1), 4: (4, 4, 4, 1), 5: (4, 4, 4, 2),
    6: (4, 4, 4, 3), 7: (4, 2, 4, 2), 8: (6, 4, 0, 2), 9: (6, 4, 0, 3),
}  # fmt: skip
# The combinations that an evaluation over time tries at each N4. The others lie close to these.
_RIVALS = 1, 2, 3, 5, 7, 8, 9


class Doppler(Codebook):
    """One report holds N4 periods, which a stream predicts. Alone, it holds one channel in all."""

    thread_safe = True
    mixed_lengths = True

    def __init__(self, periods: int, number: int, panel: Panel, subbands: int) -> None:
        kind, combination = f"doppler{periods}", Combination(*COMBINATIONS[number])
        super().__init__(f"{kind}-c{number}", panel, subbands)
        self._span = BeamsAndTaps(kind, number, combination, panel, subbands, periods=periods)
        self.max_rank, self.baseline = self._span.max_rank, True

    @property
    def span(self) -> BeamsAndTaps:
        return self._span

    @property
    def family(self) -> str:
        """The codebook is one rival, at whichever N4 suits it best."""
        return codebook_name("doppler", self.panel, self.subbands)

    def budget(self, rank: int) -> Budget:
        return self._span.budget(rank)

    def report_length(self, padded: str, rank: int) -> int:
        return self._span.report_length(padded, rank)

    def choose(self, vectors: np.ndarray, bits: int, effort: int) -> Bits:
        return self._span.choose(np.tile(vectors, (self.periods, 1)), bits, effort)

    def columns(self, bits: Bits, rank: int) -> np.ndarray:
        return self._span.columns(bits, rank)[:, :, : self.subbands]


class DopplerCodebooks(Library):
    def find(self, name: str) -> Doppler | None:
        return find_doppler(name)

    def entries(self) -> Iterable[Entry]:
        return [
            Entry(name, codebook_id(name), panel, count, listed=False, periods=periods)
            for panel in PANELS
            for count in SUBBAND_COUNTS
            for periods in PERIODS
            for name in doppler_names(panel, count, periods)
        ]


def doppler_names(panel: Panel, subbands: int, periods: int) -> list[str]:
    """Each combination that there is for these channels."""
    if not standard_panel(panel) or subbands not in SUBBAND_COUNTS:
        return []
    # The two elements of a panel of four ports cannot give combination 3 its four beams.
    most = 2 if panel.ports <= 4 else 9 if panel.ports >= 32 else 7
    return [codebook_name(f"doppler{periods}-c{n}", panel, subbands) for n in range(1, most + 1)]


def rivals(panel: Panel, subbands: int, numbers: Iterable[int] = _RIVALS) -> list[Doppler]:
    kinds = (f"doppler{periods}-c{number}" for periods, number in product(PERIODS, numbers))
    return list(filter(None, (find_doppler(codebook_name(k, panel, subbands)) for k in kinds)))


@lru_cache(maxsize=64)
def find_doppler(name: str) -> Doppler | None:
    if not (match := re.fullmatch(rf"doppler([248])-c([1-9])-{GEOMETRY_PATTERN}", name, re.ASCII)):
        return None
    periods, panel = int(match[1]), Panel.parse(match[3])
    subbands = int(match[4] or DEFAULT_SUBBANDS)
    usual_name = codebook_name(f"doppler{periods}-c{match[2]}", panel, subbands)
    if usual_name not in doppler_names(panel, subbands, periods):
        return None
    return Doppler(periods, int(match[2]), panel, subbands)
