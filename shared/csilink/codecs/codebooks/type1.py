"""Type I single-panel, codebook mode 1 (TS 38.214, 5.2.2.2.1), searched exhaustively."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from csilink.bits import field_width, from_text, pack, refuse, require_length, to_text, unpack
from csilink.codecs.base import Budget
from csilink.codecs.codebooks.base import Codebook, standard_panel, standard_ports
from csilink.panel import Panel
from csilink.poses.beams import OVERSAMPLING, BeamGrid

# Reports searched at a time, so that their overlaps with every codeword stay in the cache.
_SEARCHED = 8


class TypeI(Codebook):
    """A report is i1,1, i1,2 and i1,3, then i2 of the even subbands and of the odd ones."""

    thread_safe = True
    nested = False

    def __init__(self, panel: Panel, subbands: int) -> None:
        super().__init__("type1", panel, subbands)
        self.max_rank = 4 if panel.ports >= 16 else 2
        self._sent_order = np.argsort(np.arange(subbands) % 2, kind="stable")

    def budget(self, rank: int) -> Budget:
        return Budget(*[sum(self._widths(rank))] * 3)

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        rank = vectors.shape[1]
        starts = range(0, len(vectors), _SEARCHED)
        fields = np.vstack([self._search(vectors[start : start + _SEARCHED]) for start in starts])
        return to_text(pack(fields, self._widths(rank)))

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        require_length(reports, sum(self._widths(rank)))
        table, fields = codewords(self.panel, rank), unpack(from_text(reports), self._widths(rank))
        wideband, phases = fields[:, :3], fields[:, 3:][:, self._sent_order.argsort()]
        refuse(
            wideband >= table.shape[:3],
            lambda row: f"has a reserved value among i1 = {wideband[row].tolist()}",
        )
        columns: np.ndarray = table[*wideband.T[..., None], phases]
        return columns.swapaxes(1, 2)

    def _widths(self, rank: int) -> list[int]:
        *wideband, phases = map(field_width, codewords(self.panel, rank).shape[:4])
        return wideband + [phases] * self.subbands

    def _search(self, vectors: np.ndarray) -> np.ndarray:
        reports, rank, subbands, ports = vectors.shape
        table = codewords(self.panel, rank)
        columns = np.moveaxis(table, 3, 0).reshape(-1, rank, ports).transpose(1, 2, 0)
        overlaps = vectors.conj().swapaxes(0, 1).reshape(rank, -1, ports) @ columns
        gains = (overlaps.real**2 + overlaps.imag**2).sum(axis=0)
        gains = gains.reshape(reports, subbands, table.shape[3], -1)
        best = gains.max(axis=2).sum(axis=1).argmax(axis=1)
        phases = gains[np.arange(reports), :, :, best].argmax(axis=2)
        return np.column_stack(
            [*np.unravel_index(best, table.shape[:3]), phases[:, self._sent_order]]
        )


@cache
def codewords(panel: Panel, rank: int) -> np.ndarray:
    """Unit columns in the panel's port order: (i1,1; i1,2; i1,3; i2; layer; tx)."""
    standard = standard_panel(panel)
    assert standard is not None
    if rank <= 2:
        first = _whole_beams(standard, rank)
        signs = np.array([1, -1][:rank])
    else:
        first = _split_beams(standard, rank)
        signs = np.array([1, 1, -1, -1][:rank])
    phases = 1j ** np.arange(4 if rank == 1 else 2)
    first, second = np.broadcast_arrays(
        first[:, :, :, None], first[:, :, :, None] * (phases[:, None] * signs)[..., None]
    )
    table = np.concatenate([first, second], axis=-1) / np.sqrt(panel.ports)
    return table[..., standard_ports(panel).argsort()].astype(np.complex64)


def _whole_beams(panel: Panel, rank: int) -> np.ndarray:
    """The first polarisation at ranks 1 and 2: (i1,1; i1,2; i1,3; layer; element)."""
    grid = BeamGrid(panel)
    beams = grid.beams.reshape(*grid.shape, -1)
    if rank == 1:
        return beams[:, :, None, None]
    # Table 5.2.2.2.1-3, in orthogonal beams.
    if panel.rows == 1:
        offsets = [(step, 0) for step in range(2 if panel.columns == 2 else 4)]
    else:
        offsets = [(0, 0), (1, 0), (0, 1), (1, 1) if panel.columns == panel.rows else (2, 0)]
    others = [np.roll(beams, -OVERSAMPLING * np.array(offset), (0, 1)) for offset in offsets]
    return np.stack([np.stack([beams, other], axis=2) for other in others], axis=2)


def _split_beams(panel: Panel, rank: int) -> np.ndarray:
    """The same at ranks 3 and 4, where each half of the columns has a beam twice as wide."""
    grid = BeamGrid(panel)
    half = grid.beams.reshape(*grid.shape, -1)[::2, :, None, None, : panel.elements // 2]
    turns = np.exp(1j * np.pi * np.arange(4) / 4)[:, None] * np.array([1, -1, 1, -1][:rank])
    return np.concatenate(np.broadcast_arrays(half, half * turns[..., None]), axis=-1)
