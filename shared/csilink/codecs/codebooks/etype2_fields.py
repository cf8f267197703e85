"""The fields of an eType II report and their bits (TS 38.212, tables 6.3.2.1.2-1A and 1C).

The K indicator, which the standard sends in CSI part 1, leads, so that a report parses alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csilink.bits import field_width, from_text, pack, refuse, to_text, unpack
from csilink.codecs.codebooks.subsets import subset_index, subset_members
from csilink.errors import MalformedReportError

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
class Layout:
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

    def widths(self, count: int) -> list[list[int]]:
        """The fields of a report with `count` coefficients, in the order that they are sent."""
        rank, early = self.rank, max(0, -(-count // 2) - self.rank)
        late = count - rank - early
        return [
            [field_width(self.limit)],
            [field_width(self.rotations)],
            [field_width(math.comb(self.elements, self.beams))],
            [field_width(count if rank == 1 else self.bins * self.rows)] * rank,
            [4 * (self.polarisations - 1)] * rank,
            [field_width(math.comb(self.subbands - 1, self.taps - 1))] * rank,
            [field_width(max(self.periods - 1, 1))] * rank,
            [3] * early,
            [4] * early,
            [1] * (rank * self.rows * self.slots - count // 2),
            [3] * late,
            [4] * late,
            [1] * (count // 2),
        ]

    def bits(self, count: int) -> int:
        return _bits(self, count)

    def count(self, report: str) -> int:
        """What a report's K indicator says."""
        return int(report[: field_width(self.limit)] or "0", 2) + 1


@lru_cache(maxsize=4096)
def _bits(layout: Layout, count: int) -> int:
    return sum(map(sum, layout.widths(count)))


def write(layout: Layout, indices: Indices) -> list[str]:
    counts = (indices.amplitude != ABSENT).sum(axis=(1, 2, 3))
    reports = np.empty(len(counts), object)
    for count in np.unique(counts).tolist():
        alike = Indices(*(field[counts == count] for field in indices))
        reports[counts == count] = _write_alike(layout, alike, count)
    return list(reports)


def read(layout: Layout, reports: Sequence[str]) -> Indices:
    """Parse reports of one length, and so of one count of coefficients."""
    rank, length = layout.rank, len(reports[0])
    counts = [layout.count(report) for report in reports]
    for row, count in enumerate(counts):
        if not rank <= count <= layout.limit:
            raise MalformedReportError(row, f"counts {count} coefficients, which is reserved")
        if (row == 0 or count != counts[0]) and layout.bits(count) != length:
            cause = f"{length} bits, where its {count} coefficients take {layout.bits(count)}"
            raise MalformedReportError(row, f"has the wrong length: {cause}")
    widths = layout.widths(counts[0])
    fields = unpack(from_text(reports), np.concatenate(widths).astype(int))
    _, rotation, beam_set, pointer, reference, tap_sets, doppler, *lists = np.split(
        fields, np.cumsum([len(group) for group in widths[:-1]]), axis=1
    )
    amplitudes, phases, bitmap = (np.hstack(lists[kind::3]) for kind in range(3))

    _require(beam_set < math.comb(layout.elements, layout.beams), "a reserved i1,2")
    _require(tap_sets < math.comb(layout.subbands - 1, layout.taps - 1), "a reserved i1,6")
    _require(doppler < max(layout.periods - 1, 1), "a reserved i1,10")
    _require((reference > 0) | (layout.polarisations == 1), "the reserved reference amplitude 0")
    _require(bitmap.sum(axis=1) == counts[0], "a bitmap that disagrees with its K indicator")
    later_taps = subset_members(tap_sets, layout.subbands - 1, layout.taps - 1) + 1
    taps = np.pad(later_taps, [(0, 0), (0, 0), (1, 0)])
    order = _priority_order(layout, taps)
    shape = len(reports), rank, layout.rows, layout.slots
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
    amplitude[listed], phase[listed] = amplitudes.ravel(), phases.ravel()
    amplitude = np.where(present, _scatter(amplitude, order).reshape(shape), ABSENT)
    beams = subset_members(beam_set[:, 0], layout.elements, layout.beams)
    phase = _scatter(phase, order).reshape(shape)
    doppler = doppler + layout.bins - 1
    return Indices(rotation[:, 0], beams, taps, doppler, strongest, reference, amplitude, phase)


def _write_alike(layout: Layout, indices: Indices, count: int) -> list[str]:
    reports, widths = len(indices.rotation), layout.widths(count)
    present, order = indices.amplitude != ABSENT, _priority_order(layout, indices.taps)
    listed = _gather(_listed(layout, present, indices.strongest), order)
    amplitudes = _gather(indices.amplitude, order)[listed].reshape(reports, -1)
    phases = _gather(indices.phase, order)[listed].reshape(reports, -1)
    lists = amplitudes, phases, _gather(present, order)
    cuts = [len(group) for group in widths[7:10]]
    pointer = indices.strongest
    if layout.rank == 1:
        leading = _first_tap(layout, present)
        pointer = (leading & (np.arange(leading.shape[2]) < pointer[..., None])).sum(axis=2)
    fields = np.column_stack([
        np.full(reports, count - 1),
        indices.rotation,
        subset_index(indices.beams, layout.elements),
        pointer,
        indices.reference,
        subset_index(indices.taps[..., 1:] - 1, layout.subbands - 1),
        indices.doppler - (layout.bins - 1),
        *(values[:, :cut] for values, cut in zip(lists, cuts, strict=True)),
        *(values[:, cut:] for values, cut in zip(lists, cuts, strict=True)),
    ])  # fmt: skip
    return to_text(pack(fields, np.concatenate(widths).astype(int)))


def _priority_order(layout: Layout, taps: np.ndarray) -> np.ndarray:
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


def _first_tap(layout: Layout, present: np.ndarray) -> np.ndarray:
    """Tap 0 of the bitmap: (report, layer, 2L·τ + row)."""
    return present[..., :: layout.taps].mT.reshape(*present.shape[:2], -1)


def _listed(layout: Layout, present: np.ndarray, strongest: np.ndarray) -> np.ndarray:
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
