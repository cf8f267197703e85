"""Which codebooks there are, by name and by pairing ID."""

import re
from functools import cache

from csilink.codecs.codebooks.base import (
    DEFAULT_SUBBANDS,
    STANDARD_SIDES,
    SUBBAND_COUNTS,
    Codebook,
    codebook_id,
    codebook_name,
    standard_panel,
)
from csilink.codecs.codebooks.beam import OneBeam
from csilink.codecs.codebooks.etype2 import ETypeII, combinations
from csilink.codecs.codebooks.type1 import TypeI
from csilink.panel import Panel

_HALVED = [Panel(columns, 2 * rows) for columns, rows in STANDARD_SIDES]
_POWERS_OF_TWO = [Panel(2**c, 2**r) for c in range(1, 7) for r in range(6) if 2 <= c + r <= 6]
PANELS = (*(Panel(*sides, 2) for sides in STANDARD_SIDES), *dict.fromkeys(_HALVED + _POWERS_OF_TWO))


def codebook_names(panel: Panel, subbands: int = DEFAULT_SUBBANDS) -> list[str]:
    """Every codebook for these channels, which may be none."""
    if panel not in PANELS or subbands not in SUBBAND_COUNTS:
        return []
    etype2 = [f"etype2-c{number}" for number in combinations(panel.ports)]
    families = ["type1", *etype2] if standard_panel(panel) else []
    if panel.polarisations == 1:
        families = ["beam", *families, *(f"adapted-{family}" for family in etype2)]
    return [codebook_name(family, panel, subbands) for family in families]


def find_codebook(name: str) -> Codebook | None:
    match = re.fullmatch(
        r"(beam|type1|(adapted-)?etype2-c([1-8]))-([1-9]\d?x[1-9]\d?(?:-dualpol)?)(?:-sb(\d\d?))?",
        name,
        re.ASCII,
    )
    if not match:
        return None
    panel, subbands = Panel.parse(match[4]), int(match[5] or DEFAULT_SUBBANDS)
    if codebook_name(match[1], panel, subbands) not in codebook_names(panel, subbands):
        return None
    if match[3]:
        return ETypeII(int(match[3]), panel, subbands, adapted=bool(match[2]))
    return OneBeam(panel, subbands) if match[1] == "beam" else TypeI(panel, subbands)


@cache
def names_by_pairing_id() -> dict[str, str]:
    every = (codebook_names(panel, subbands) for panel in PANELS for subbands in SUBBAND_COUNTS)
    return {codebook_id(name): name for names in every for name in names}
