"""What the codebooks share: a name that is their whole meaning, and the standard panels."""

import numpy as np

from csilink.codecs.base import Codec, pairing_id
from csilink.panel import Panel

DEFAULT_SUBBANDS = 13
SUBBAND_COUNTS = range(3, 20)
# (N1, N2) of TS 38.214, table 5.2.2.2.1-2.
STANDARD_SIDES = (
    (2, 1), (2, 2), (4, 1), (3, 2), (6, 1), (4, 2), (8, 1),
    (4, 3), (6, 2), (12, 1), (4, 4), (8, 2), (16, 1),
)  # fmt: skip


class Codebook(Codec):
    def __init__(self, family: str, panel: Panel, subbands: int) -> None:
        self.family, self.panel, self.subbands = family, panel, subbands
        self.name = codebook_name(family, panel, subbands)
        self.pairing_id = codebook_id(self.name)


def codebook_name(family: str, panel: Panel, subbands: int) -> str:
    return f"{family}-{panel}" + ("" if subbands == DEFAULT_SUBBANDS else f"-sb{subbands}")


def codebook_id(name: str) -> str:
    return pairing_id(f"codebook, format 1: {name}")


def standard_panel(panel: Panel) -> Panel | None:
    """The standard's view of a panel: with one polarisation, the upper rows act as the second."""
    rows, odd = divmod(panel.rows * panel.polarisations, 2)
    fits = not odd and (panel.columns, rows) in STANDARD_SIDES
    return Panel(panel.columns, rows, 2) if fits else None


def standard_ports(panel: Panel) -> np.ndarray:
    """For each port of `standard_panel`, the panel's own."""
    ports = np.arange(panel.ports)
    if panel.polarisations == 2:
        return ports
    return ports.reshape(panel.columns, 2, -1).swapaxes(0, 1).ravel()
