"""Rel-16 eType II (TS 38.214, 5.2.2.2.5), and a form of it adapted to one polarisation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csilink.codecs.base import Budget
from csilink.codecs.codebooks import etype2_fields as fields
from csilink.codecs.codebooks.base import Codebook, codebook_name, standard_panel, standard_ports
from csilink.codecs.codebooks.etype2_fields import Indices, Layout
from csilink.codecs.codebooks.etype2_fit import fit, rebuild
from csilink.codecs.columns import unit
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid

# Table 5.2.2.2.5-1: L; 1/p at ranks 1-2 and at ranks 3-4, 0 where those are not allowed; 4β.
COMBINATIONS = {
    1: (2, 4, 8, 1), 2: (2, 4, 8, 2), 3: (4, 4, 8, 1), 4: (4, 4, 8, 2),
    5: (4, 4, 4, 3), 6: (4, 2, 4, 2), 7: (6, 4, 0, 2), 8: (6, 4, 0, 3),
}  # fmt: skip
_TIE_BREAK = 0.01


class Search(NamedTuple):
    """How many beam sets are tried, and how many of those go on to be fitted thoroughly."""

    sets: int
    finalists: int
    starts: int
    rounds: int


QUICK = Search(1, 1, 1, 3)
SEARCHES = (QUICK, Search(8, 2, 4, 4), Search(64, 6, 16, 5))


def combinations(ports: int) -> range:
    return range(1, 3 if ports <= 4 else 9 if ports >= 32 else 7)


class ETypeII(Codebook):
    """`adapted` is not standard: its beams span a whole single-polarised panel."""

    def __init__(self, combination: int, panel: Panel, subbands: int, adapted: bool) -> None:
        self._kind = "adapted-etype2" if adapted else "etype2"
        super().__init__(f"{self._kind}-c{combination}", panel, subbands)
        if not adapted:
            self.baseline, self.combination = True, combination
        array = panel if adapted else standard_panel(panel)
        assert array is not None
        self._ports = np.arange(panel.ports) if adapted else standard_ports(panel)
        self._grid = BeamGrid(array)
        # The grid's number for beam N1·n2 + n1 of rotation O2·q1 + q2.
        o1, o2 = self._grid.oversampling
        numbers = np.arange(len(self._grid)).reshape(array.columns, o1, array.rows, o2)
        self._numbers = numbers.transpose(1, 3, 2, 0).reshape(o1 * o2, -1)
        turns = np.outer(np.arange(subbands), np.arange(subbands)) / subbands
        self._waves = np.exp(2j * np.pi * turns).astype(np.complex64)

        beams, low, high, quarters = COMBINATIONS[combination]
        limit = math.ceil(quarters * array.polarisations * beams * math.ceil(subbands / low) / 4)
        self.max_rank = min(4 if high else 2, 2 * limit)
        sizes = o1 * o2, array.elements, array.polarisations, subbands, beams
        self.layouts = {
            rank: Layout(rank, *sizes, math.ceil(subbands / (low if rank <= 2 else high)), limit)
            for rank in range(1, self.max_rank + 1)
        }

    @property
    def family(self) -> str:
        return codebook_name(self._kind, self.panel, self.subbands)

    @property
    def merit(self) -> tuple[int, int, int]:
        layout = self.layouts[1]
        return layout.beams, 2 * layout.layer_limit // layout.polarisations, self.budget(1).most

    def budget(self, rank: int) -> Budget:
        layout = self.layouts[rank]
        return Budget(layout.bits(rank), layout.bits(layout.limit), layout.bits(layout.limit))

    def report_length(self, padded: str, rank: int) -> int:
        return self.layouts[rank].bits(self.layouts[rank].count(padded))

    def example(self, bits: int) -> str:
        layout, zero = self.layouts[1], np.zeros((1, 1), np.int64)
        amplitude = np.full((1, 1, layout.rows, layout.taps), fields.ABSENT)
        amplitude[0, 0, 0, 0] = fields.TOP_AMPLITUDE
        beams, taps = np.arange(layout.beams)[None], np.arange(layout.taps)[None, None]
        return fields.write(
            layout, Indices(zero[0], beams, taps, zero, zero + 1, amplitude, amplitude)
        )[0]

    def encode(self, vectors: np.ndarray, bits: int, effort: int) -> list[str]:
        layout, search = self.layouts[vectors.shape[1]], SEARCHES[effort]
        count = next(k for k in range(layout.limit, 0, -1) if layout.bits(k) <= bits)
        vectors = np.ascontiguousarray(vectors[..., self._ports])
        reports = np.arange(len(vectors))
        rotations, beams = self._beam_sets(vectors, layout, search.sets)

        def fit_sets(sets: np.ndarray, search: Search) -> tuple[np.ndarray, np.ndarray]:
            chosen = (self._beams(rotations[reports, s], beams[reports, s]) for s in sets.T)
            fits = [self._fit(vectors, basis, layout, count, search) for basis in chosen]
            return np.stack([f[0] for f in fits], axis=1), np.stack([f[1] for f in fits], axis=1)

        sets = np.indices(rotations.shape)[1]
        if effort:
            sets = np.argsort(-fit_sets(sets, QUICK)[1], kind="stable")[:, : search.finalists]
        results, scores = fit_sets(sets, search)
        winner = reports, scores.argmax(axis=1)
        head, taps, grids = np.split(results[winner], [2, 2 + layout.taps], axis=2)
        grids = grids.reshape(*grids.shape[:2], 2, layout.rows, layout.taps)
        wideband = rotations[reports, sets[winner]], beams[reports, sets[winner]]
        indices = Indices(
            *wideband, taps, head[..., 0], head[..., 1], grids[:, :, 0], grids[:, :, 1]
        )
        return fields.write(layout, indices)

    def decode(self, reports: Sequence[str], rank: int) -> np.ndarray:
        layout = self.layouts[rank]
        indices = fields.read(layout, reports)
        parts = indices.strongest, indices.reference, indices.taps, indices.amplitude, indices.phase
        results = np.hstack([part.reshape(len(reports) * rank, -1) for part in parts])
        weights = np.empty((len(results), self.subbands, layout.rows), np.complex64)
        rebuild(np.ascontiguousarray(results), self._waves, layout.beams, weights)
        beams = self._beams(indices.rotation, indices.beams)
        columns = weights.reshape(len(reports), -1, layout.beams) @ beams
        return unit(
            columns.reshape(len(reports), rank, self.subbands, -1)[..., self._ports.argsort()]
        )

    def _beams(self, rotation: np.ndarray, beams: np.ndarray) -> np.ndarray:
        """Unit vectors (report, L, element)."""
        chosen: np.ndarray = self._grid.beams[self._numbers[rotation[:, None], beams]]
        return chosen * np.float32(chosen.shape[-1] ** -0.5)

    def _beam_sets(
        self, vectors: np.ndarray, layout: Layout, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rotations (report, set) and beams (report, set, L) that hold the most energy.

        A rotation offers its L best beams, and those with one of the last two swapped for one of
        the next two.
        """
        power, best = self._grid.power(vectors)[:, self._numbers], range(layout.beams)
        swaps = [
            [*best[:out], *best[out + 1 :], new]
            for new in range(layout.beams, min(layout.beams + 2, layout.elements))
            for out in best[-2:]
        ]
        offers = np.argsort(-power, kind="stable")[..., [list(best), *swaps * (count > 1)]]
        energies = np.take_along_axis(power[:, :, None], offers, axis=3)
        # Sets that span whole columns hold the same energy in every rotation, and rounding must
        # not choose among them: the one with most in a single beam needs the fewest coefficients.
        held = energies.sum(axis=3) + _TIE_BREAK * energies.max(axis=3)
        order = np.argsort(-held.reshape(len(held), -1), kind="stable")[:, :count]
        rotations, offer = np.divmod(order, offers.shape[2])
        return rotations, np.sort(offers[np.arange(len(held))[:, None], rotations, offer])

    def _fit(
        self, vectors: np.ndarray, beams: np.ndarray, layout: Layout, count: int, search: Search
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each layer's `Layer` vector on these beams, and the sum of their SGCS."""
        reports, rank = vectors.shape[:2]
        truths = vectors.reshape(reports, -1, layout.elements) @ beams.conj().mT
        truths = truths.reshape(reports * rank, self.subbands, layout.rows)
        results = np.empty((len(truths), 2 + layout.taps * (1 + 2 * layout.rows)), np.int64)
        scores, counts = np.empty(len(truths)), self._share_out(truths, layout, count)
        fit(
            truths, counts, self._waves, layout.beams, *search[2:], search != QUICK, results, scores
        )
        return results.reshape(reports, rank, -1), scores.reshape(reports, rank).sum(axis=1)

    def _share_out(self, truths: np.ndarray, layout: Layout, count: int) -> np.ndarray:
        """How many of `count` coefficients each layer gets: its strongest, then the largest."""
        most = min(layout.layer_limit, layout.rows * layout.taps)
        if count >= layout.rank * most or layout.rank == 1:
            return np.full(len(truths), min(count, most))
        strongest = (abs(truths) ** 2).sum(axis=1).argmax(axis=1)
        phases = np.sign(truths[np.arange(len(truths)), :, strongest]).conj()
        energy = abs(self._waves.conj() @ (truths * phases[..., None])) ** 2
        taps = np.argsort(-energy.sum(axis=2))[:, : layout.taps, None]
        energy = np.take_along_axis(energy, taps, axis=1).reshape(len(truths), -1)
        energy = -np.sort(-energy)
        # Against its layer's strongest, or weak layers would be left with next to nothing.
        offers = (energy[:, 1:most] / (energy[:, :1] + 1e-9)).reshape(
            len(truths) // layout.rank, -1
        )
        taken = np.argsort(-offers, kind="stable").argsort() < count - layout.rank
        counts: np.ndarray = 1 + taken.reshape(len(truths), -1).sum(axis=1)
        return counts
