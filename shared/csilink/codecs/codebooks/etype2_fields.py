"""The fields of an eType II report and their bits (TS 38.212, tables 6.3.2.1.2-1A and 1C).

The K indicator, which the standard sends in CSI part 1, leads, so that a report parses alone.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from csilink.bits import Bits, field_width, pack, refuse, unpack
from csilink.codecs.codebooks.subsets import subset_index, subset_members

ABSENT = -1
TOP_AMPLITUDE, TOP_REFERENCE, PHASES = 7, 15, 16


class Indices(NamedTuple):
    """The int64 fields of a batch of reports. Row i is beam i mod L on polarisation i // L.

    Slot M·τ + f is tap f in Doppler bin τ. Only the Doppler codebook has a second bin.
    """

    rotation: np.ndarray  # (report,): O2·q1 + q2
    beams: np.ndarray  # (report, L), rising: N1·n2 + n1
    taps: np.ndarray  # (report, layer, M), rising from 0
    doppler: np.ndarray  # (report, layer): n4 of the second bin, or 0
    strongest: np.ndarray  # (report, layer): 2L·τ + its row; its tap is 0
    reference: np.ndarray  # (report, layer): k1 of the other polarisation
    amplitude: np.ndarray  # (report, layer, row, slot): k2, or ABSENT
    phase: np.ndarray  # (report, layer, row, slot)


@dataclass(frozen=True)
class FieldLayout:
    """The sizes of a codebook at a rank: `beams` is L, `taps` M, `layer_limit` K0, `periods` N4."""

    rank: int
    rotations: int
    elements: int
    polarisations: int
    subbands: int
    beams: int
    taps: int
    layer_limit: int
    periods: int = 1

    @property
    def bins(self) -> int:
        return min(self.periods, 2)

    @property
    def slots(self) -> int:
        return self.bins * self.taps

    @property
    def rows(self) -> int:
        return self.polarisations * self.beams

    @property
    def limit(self) -> int:
        """The most coefficients in all layers."""
        return min(self.rank, 2) * self.layer_limit

    def bits(self, count: int) -> int:
        return _bits(self, count)

    def count(self, report: str) -> int:
        """What a report's K indicator says."""
        return int(report[: self._indicator_bits] or "0", 2) + 1

    @cached_property
    def _indicator_bits(self) -> int:
        return field_width(self.limit)


@lru_cache(maxsize=4096)
def _bits(layout: FieldLayout, count: int) -> int:
    return int(_widths(layout)[0][count].sum())


@lru_cache(maxsize=64)
def _widths(layout: FieldLayout) -> tuple[np.ndarray, np.ndarray]:
    """The fields as they are sent, (count of coefficients, field), and where each group begins.

    The amplitudes, the phases and the bitmap each come in an early and a late part. Both parts
    have a field for every entry, of width 0 where it is not theirs.
    """
    rank, counts = layout.rank, np.arange(2 ** field_width(layout.limit) + 1)[:, None]
    entry, place = np.arange(layout.limit - rank), np.arange(rank * layout.rows * layout.slots)
    early = entry < -(-counts // 2) - rank
    late, late_map = ~early & (entry < counts - rank), place >= len(place) - counts // 2
    pointed = counts if rank == 1 else np.full_like(counts, layout.bins * layout.rows)
    groups = [
        [field_width(layout.limit)],
        [field_width(layout.rotations)],
        [field_width(math.comb(layout.elements, layout.beams))],
        [[field_width(values)] * rank for values in pointed[:, 0]],
        [4 * (layout.polarisations - 1)] * rank,
        [field_width(math.comb(layout.subbands - 1, layout.taps - 1))] * rank,
        [field_width(max(layout.periods - 1, 1))] * rank,
        *(3 * early, 4 * early, ~late_map),
        *(3 * late, 4 * late, late_map),
    ]
    whole = [np.zeros_like(counts) + group for group in groups]
    return np.hstack(whole).astype(np.uint8), np.cumsum([one.shape[1] for one in whole[:-1]])


def write(layout: FieldLayout, indices: Indices) -> Bits:
    present, order = indices.amplitude != ABSENT, _priority_order(layout, indices.taps)
    counts = present.sum(axis=(1, 2, 3))
    listed = _gather(_listed(layout, present, indices.strongest), order)
    used = _used(layout, counts)
    amplitudes, phases = np.zeros((2, *used.shape), np.int64)
    amplitudes[used] = _gather(indices.amplitude, order)[listed]
    phases[used] = _gather(indices.phase, order)[listed]
    pointer = indices.strongest
    if layout.rank == 1:
        leading = _first_tap(layout, present)
        pointer = (leading & (np.arange(leading.shape[2]) < pointer[..., None])).sum(axis=2)
    fields = np.column_stack([
        counts - 1,
        indices.rotation,
        subset_index(indices.beams, layout.elements),
        pointer,
        indices.reference,
        subset_index(indices.taps[..., 1:] - 1, layout.subbands - 1),
        indices.doppler - (layout.bins - 1),
        *(amplitudes, phases, _gather(present, order)) * 2,
    ])  # fmt: skip
    widths = _widths(layout)[0][counts]
    return Bits(pack(fields, widths), widths.sum(axis=1).tolist())


def read(layout: FieldLayout, bits: Bits) -> Indices:
    rank, (table, starts), lengths = layout.rank, _widths(layout), np.array(bits.lengths)
    counts = unpack(bits.values, [field_width(layout.limit)])[:, 0] + 1
    reserved, widths = (counts < rank) | (counts > layout.limit), table[counts]
    refuse(reserved, lambda row: f"counts {counts[row]} coefficients, which is reserved")
    refuse(
        lengths != widths.sum(axis=1),
        lambda row: (
            f"has the wrong length: {lengths[row]} bits, where its {counts[row]} coefficients "
            f"take {widths[row].sum()}"
        ),
    )
    fields = unpack(bits.values, widths)
    _, rotation, beam_set, pointer, reference, tap_sets, doppler, *lists = np.split(
        fields, starts, axis=1
    )
    amplitudes, phases, bitmap = (lists[kind] + lists[kind + 3] for kind in range(3))

    _require(beam_set < math.comb(layout.elements, layout.beams), "a reserved i1,2")
    _require(tap_sets < math.comb(layout.subbands - 1, layout.taps - 1), "a reserved i1,6")
    _require(doppler < max(layout.periods - 1, 1), "a reserved i1,10")
    _require((reference > 0) | (layout.polarisations == 1), "the reserved reference amplitude 0")
    _require(bitmap.sum(axis=1) == counts, "a bitmap that disagrees with its K indicator")
    later_taps = subset_members(tap_sets, layout.subbands - 1, layout.taps - 1) + 1
    taps = np.pad(later_taps, [(0, 0), (0, 0), (1, 0)])
    order = _priority_order(layout, taps)
    shape = len(counts), rank, layout.rows, layout.slots
    present = _scatter(bitmap, order).reshape(shape).astype(bool)
    _require(present.sum(axis=(2, 3)) <= layout.layer_limit, "a layer of too many coefficients")
    # At rank 1, i1,8 counts only the rows whose tap 0 is set.
    leading = _first_tap(layout, present)
    numbers = leading.cumsum(axis=2) - 1 if rank == 1 else np.arange(leading.shape[2])
    pointed = leading & (numbers == pointer[..., None])
    _require(pointed.any(axis=2), "an i1,8 that points at no coefficient")
    strongest = pointed.argmax(axis=2)

    listed = _gather(_listed(layout, present, strongest), order)
    amplitude, phase = np.full((2, *order.shape), [[[TOP_AMPLITUDE]], [[0]]])
    used = _used(layout, counts)
    amplitude[listed], phase[listed] = amplitudes[used], phases[used]
    amplitude = np.where(present, _scatter(amplitude, order).reshape(shape), ABSENT)
    beams = subset_members(beam_set[:, 0], layout.elements, layout.beams)
    phase = _scatter(phase, order).reshape(shape)
    doppler = doppler + layout.bins - 1
    return Indices(rotation[:, 0], beams, taps, doppler, strongest, reference, amplitude, phase)


def _used(layout: FieldLayout, counts: np.ndarray) -> np.ndarray:
    """The entries (report, entry) that the lists of amplitudes and phases really have."""
    used: np.ndarray = np.arange(layout.limit - layout.rank) < counts[:, None] - layout.rank
    return used


def _priority_order(layout: FieldLayout, taps: np.ndarray) -> np.ndarray:
    """Flat (layer, row, slot) places as they are sent: by slot, row, then layer.

    eType II takes its slots by their nearness to tap 0.
    """
    nearness = np.minimum(2 * taps, 2 * (layout.subbands - taps) - 1)[:, :, None]
    if layout.periods > 1:
        nearness = np.broadcast_to(np.arange(layout.slots), (*nearness.shape[:3], layout.slots))
    layer, row = np.arange(layout.rank)[:, None, None], np.arange(layout.rows)[:, None]
    priority = (nearness * layout.rows + row) * layout.rank + layer
    order: np.ndarray = priority.reshape(len(taps), -1).argsort(axis=1)
    return order


def _first_tap(layout: FieldLayout, present: np.ndarray) -> np.ndarray:
    """Tap 0 of the bitmap: (report, layer, 2L·τ + row)."""
    return present[..., :: layout.taps].mT.reshape(*present.shape[:2], -1)


def _listed(layout: FieldLayout, present: np.ndarray, strongest: np.ndarray) -> np.ndarray:
    """The coefficients whose amplitude and phase are sent: all but each layer's strongest."""
    listed, (bins, rows) = present.copy(), np.divmod(strongest, layout.rows)
    listed[(*np.indices(strongest.shape), rows, bins * layout.taps)] = False
    return listed


def _gather(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values.reshape(order.shape), order, axis=1)


def _scatter(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    return _gather(values, order.argsort(axis=1))


def _require(legal: np.ndarray, fault: str) -> None:
    refuse(~legal, lambda _: f"has {fault}")
