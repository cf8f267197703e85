"""What the codebooks share: a name that is their whole meaning, and the standard panels."""

from abc import abstractmethod

import numpy as np

from csilink.bits import Bits
from csilink.channel.subbands import DEFAULT_SUBBANDS, MAX_CQI_SUBBANDS
from csilink.codecs.base import ArrayCodec, Coded, Past, pairing_id
from csilink.panel import LARGE_SIDES, STANDARD_SIDES, Panel

SUBBAND_COUNTS = range(3, MAX_CQI_SUBBANDS + 1)
# The end of a name: its panel, and its subband count unless that is 13.
GEOMETRY_PATTERN = r"([1-9]\d?x[1-9]\d?(?:-dualpol)?)(?:-sb(\d\d?))?"


class Codebook(ArrayCodec):
    """`baseline` ones stand beside every result. Standard eType II has its `combination` too.

    `auto` may choose only a `fallback`. Which those are is part of what its stored reports mean.
    """

    baseline, fallback = False, True
    combination: int | None = None

    def __init__(self, kind: str, panel: Panel, subbands: int) -> None:
        self.panel, self.subbands = panel, subbands
        self.name = codebook_name(kind, panel, subbands)
        self.pairing_id = codebook_id(self.name)

    @abstractmethod
    def choose(self, vectors: np.ndarray, bits: int, effort: int) -> Bits:
        """The UE's search."""

    @abstractmethod
    def columns(self, bits: Bits, rank: int) -> np.ndarray:
        """complex64 (report, layer, subband, tx)."""

    def write(
        self, vectors: np.ndarray, bits: int, effort: int, past: Past | None, decode: bool
    ) -> Coded:
        chosen = self.choose(vectors, bits, effort)
        return self.read(chosen, vectors.shape[1], None) if decode else Coded(chosen)

    def read(self, bits: Bits, rank: int, past: Past | None) -> Coded:
        return Coded(bits, np.ascontiguousarray(self.columns(bits, rank), np.complex64))

    @property
    def merit(self) -> tuple[int, int, int]:
        """What `auto` chooses by: most beams, then coefficients a polarisation, then bits."""
        return 0, 0, self.budget(1).most


def codebook_name(kind: str, panel: Panel, subbands: int) -> str:
    return f"{kind}-{panel}" + ("" if subbands == DEFAULT_SUBBANDS else f"-sb{subbands}")


def codebook_id(name: str) -> str:
    return pairing_id(f"codebook, format 1: {name}")


def standard_panel(panel: Panel) -> Panel | None:
    """The standard's view of a panel: with one polarisation, the upper rows act as the second."""
    rows, odd = divmod(panel.rows * panel.polarisations, 2)
    fits = not odd and (panel.columns, rows) in STANDARD_SIDES + LARGE_SIDES
    return Panel(panel.columns, rows, 2) if fits else None


def standard_ports(panel: Panel) -> np.ndarray:
    """For each port of `standard_panel`, the panel's own."""
    ports = np.arange(panel.ports)
    if panel.polarisations == 2:
        return ports
    return ports.reshape(panel.columns, 2, -1).swapaxes(0, 1).ravel()
