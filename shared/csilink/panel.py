"""The base station's antenna panel, and the order of its ports."""

import re
from dataclasses import dataclass
from typing import Self

from csilink.errors import OptionError, quote

MAX_PORTS = 256


@dataclass(frozen=True)
class Panel:
    """A planar array. Rows run fastest through the ports, then columns, then polarisations."""

    columns: int
    rows: int
    polarisations: int = 1

    @classmethod
    def parse(cls, name: str) -> Self:
        match = re.fullmatch(r"([1-9][0-9]{0,2})x([1-9][0-9]{0,2})(-dualpol)?", name)
        if not match:
            raise OptionError(f"{quote(name)} is not a panel. Write it like 8x4 or 8x2-dualpol.")
        panel = cls(int(match[1]), int(match[2]), 2 if match[3] else 1)
        if not 2 <= panel.ports <= MAX_PORTS:
            raise OptionError(f"A panel has 2 to {MAX_PORTS} ports, and {panel} has {panel.ports}.")
        return panel

    def __str__(self) -> str:
        return f"{self.columns}x{self.rows}" + ("-dualpol" if self.polarisations == 2 else "")

    @property
    def elements(self) -> int:
        """The ports of one polarisation."""
        return self.columns * self.rows

    @property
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
