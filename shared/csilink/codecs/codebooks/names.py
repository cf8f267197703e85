"""Which codebooks there are, by name and by pairing ID."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.codecs.base import Entry, Library
from csilink.codecs.codebooks.base import (
    GEOMETRY_PATTERN,
    SUBBAND_COUNTS,
    Codebook,
    codebook_id,
    codebook_name,
    standard_panel,
)
from csilink.codecs.codebooks.beam import OneBeam
from csilink.codecs.codebooks.etype2 import ETypeII, combinations
from csilink.codecs.codebooks.type1 import TypeI, TypeIModeB
from csilink.panel import LARGE_SIDES, STANDARD_SIDES, Panel

LATEST_RELEASE = 19
_POWERS_OF_TWO = [Panel(2**c, 2**r) for c in range(1, 7) for r in range(6) if 2 <= c + r <= 6]
_LISTED = [(Panel(8, 4), DEFAULT_SUBBANDS), (Panel(8, 2, 2), DEFAULT_SUBBANDS)]
_KINDS: dict[str, Callable[[Panel, int], Codebook]] = {
    "beam": OneBeam,
    "type1": TypeI,
    "type1b": TypeIModeB,
}


def _panels(sides: tuple[tuple[int, int], ...]) -> tuple[Panel, ...]:
    halved = [Panel(columns, 2 * rows) for columns, rows in sides]
    return *(Panel(*pair, 2) for pair in sides), *dict.fromkeys(halved + _POWERS_OF_TWO)


PANELS = _panels(STANDARD_SIDES + LARGE_SIDES)
_RELEASE_16_PANELS = _panels(STANDARD_SIDES)


class Codebooks(Library):
    def find(self, name: str) -> Codebook | None:
        return find_codebook(name)

    def entries(self) -> Iterable[Entry]:
        geometries = _LISTED + [(panel, count) for panel in PANELS for count in SUBBAND_COUNTS]
        return [
            Entry(name, codebook_id(name), *geometry, listed=geometry in _LISTED)
            for geometry in dict.fromkeys(geometries)
            for name in codebook_names(*geometry)
        ]


def codebook_names(
    panel: Panel, subbands: int = DEFAULT_SUBBANDS, release: int = LATEST_RELEASE
) -> list[str]:
    """Every codebook for these channels, up to a release of the standard. There may be none."""
    large = release >= 19
    if panel not in (PANELS if large else _RELEASE_16_PANELS) or subbands not in SUBBAND_COUNTS:
        return []
    etype2 = [f"etype2-c{number}" for number in combinations(panel.ports)]
    standard = standard_panel(panel)
    if standard and (standard.columns, standard.rows) in STANDARD_SIDES:
        families = ["type1", *etype2]
    else:
        families = ["type1", "type1b", *etype2] if standard and large else []
    if panel.polarisations == 1:
        families = ["beam", *families, *(f"adapted-{family}" for family in etype2)]
    return [codebook_name(family, panel, subbands) for family in families]


def codebooks(panel: Panel, subbands: int, release: int = LATEST_RELEASE) -> list[Codebook]:
    return list(filter(None, map(find_codebook, codebook_names(panel, subbands, release))))


@lru_cache(maxsize=64)
def find_codebook(name: str) -> Codebook | None:
    match = re.fullmatch(
        rf"(beam|type1b?|(adapted-)?etype2-c([1-8]))-{GEOMETRY_PATTERN}", name, re.ASCII
    )
    if not match:
        return None
    panel, subbands = Panel.parse(match[4]), int(match[5] or DEFAULT_SUBBANDS)
    if codebook_name(match[1], panel, subbands) not in codebook_names(panel, subbands):
        return None
    if match[3]:
        return ETypeII(int(match[3]), panel, subbands, adapted=bool(match[2]))
    return _KINDS[match[1]](panel, subbands)
