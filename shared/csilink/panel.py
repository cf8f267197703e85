"""The base station's antenna panel, and the order of its ports."""

import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Self

from csilink.errors import OptionError, quote

MAX_PORTS = 256
# (N1, N2) of TS 38.214, table 5.2.2.2.1-2, and those that Rel-19 adds in 5.2.2.2.5a.
STANDARD_SIDES = (
    (2, 1), (2, 2), (4, 1), (3, 2), (6, 1), (4, 2), (8, 1),
    (4, 3), (6, 2), (12, 1), (4, 4), (8, 2), (16, 1),
)  # fmt: skip
LARGE_SIDES = ((8, 3), (6, 4), (16, 2), (8, 4), (16, 4), (8, 8))


@dataclass(frozen=True)
class Panel:
    """A planar array. Rows run fastest through the ports, then columns, then polarisations."""

    columns: int
    rows: int
    polarisations: int = 1

    def __post_init__(self) -> None:
        if self.polarisations not in (1, 2):
            raise OptionError(f"A panel has 1 or 2 polarisations, not {quote(self.polarisations)}.")

    @classmethod
    def parse(cls, name: str) -> Self:
        match = re.fullmatch(r"([1-9][0-9]{0,2})x([1-9][0-9]{0,2})(-dualpol)?", name)
        if not match:
            raise OptionError(f"{quote(name)} is not a panel. Write it like 8x4 or 8x2-dualpol.")
        panel = cls(int(match[1]), int(match[2]), 2 if match[3] else 1)
        if not 2 <= panel.ports <= MAX_PORTS:
            raise OptionError(f"A panel has 2 to {MAX_PORTS} ports, and {panel} has {panel.ports}.")
        return panel

    @staticmethod
    def of(panel: "str | Panel") -> "Panel":
        """A caller's panel, by its name or as it is."""
        return _parsed(str(panel))

    def __str__(self) -> str:
        return self._name

    @cached_property
    def _name(self) -> str:
        return f"{self.columns}x{self.rows}" + ("-dualpol" if self.polarisations == 2 else "")

    @property
    def elements(self) -> int:
        """The ports of one polarisation."""
        return self.columns * self.rows

    @cached_property
    def ports(self) -> int:
        return self.polarisations * self.elements

    @property
    def top_first(self) -> bool:
        """Whether row 0 is the top row, as in 3GPP's dual-polarised panels, or the bottom one."""
        return self.polarisations == 2

    @property
    def port_order(self) -> str:
        halves = f"{self.elements}*polarisation + " if self.polarisations == 2 else ""
        start = "top" if self.top_first else "bottom"
        return f"port = {halves}{self.rows}*column + row, row 0 at the {start}"


_parsed = lru_cache(maxsize=64)(Panel.parse)


def standard_panels(ports: int) -> list[Panel]:
    """The standard's dual-polarised panels of so many ports, then those of one polarisation."""
    sides = [
        pair for pair in ((1, 1), *STANDARD_SIDES, *LARGE_SIDES) if 2 * pair[0] * pair[1] == ports
    ]
    return [Panel(*pair, 2) for pair in sides] + [Panel(n1, 2 * n2) for n1, n2 in sides]


@cache
def all_panels() -> tuple[Panel, ...]:
    return tuple(
        Panel(columns, rows, polarisations)
        for polarisations in (1, 2)
        for columns in range(1, MAX_PORTS + 1)
        for rows in range(1, MAX_PORTS // (columns * polarisations) + 1)
        if columns * rows * polarisations > 1
    )
