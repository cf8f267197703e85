"""eType II (TS 38.214, 5.2.2.2.5 and 5a), and a form of it adapted to one polarisation."""

import math
from typing import NamedTuple

import numpy as np

from csilink.bits import Bits
from csilink.codecs.base import Budget
from csilink.codecs.codebooks import etype2_fields as fields
from csilink.codecs.codebooks.base import Codebook, codebook_name, standard_panel, standard_ports
from csilink.codecs.codebooks.etype2_fields import FieldLayout, Indices
from csilink.codecs.codebooks.etype2_fit import Search, fit
from csilink.codecs.codebooks.etype2_levels import Layers, Waves, reconstruct_all
from csilink.codecs.columns import unit
from csilink.kernels.lanes import interleaved, padded, planar
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid

# Table 5.2.2.2.5-1, in the fields of `Combination`.
COMBINATIONS = {
    1: (2, 4, 8, 1), 2: (2, 4, 8, 2), 3: (4, 4, 8, 1), 4: (4, 4, 8, 2),
    5: (4, 4, 4, 3), 6: (4, 2, 4, 2), 7: (6, 4, 0, 2), 8: (6, 4, 0, 3),
}  # fmt: skip
# Sets that span whole columns hold the same energy in every rotation, and rounding must not choose
# among them. The one with most in a single beam needs the fewest coefficients, so that counts too.
_TIE_BREAK = 0.01


class Effort(NamedTuple):
    """How many beam sets get a quick fit, and how many of those go on to the thorough `search`."""

    sets: int
    finalists: int
    search: Search


QUICK = Search(starts=1, rounds=3, sweeps=0)
EFFORTS = (
    Effort(sets=1, finalists=1, search=QUICK),
    Effort(sets=8, finalists=2, search=Search(starts=4, rounds=4, sweeps=4)),
    Effort(sets=64, finalists=6, search=Search(starts=16, rounds=5, sweeps=4)),
)


def combinations(ports: int) -> range:
    return range(1, 3 if ports <= 4 else 9 if ports >= 32 else 7)


class Combination(NamedTuple):
    """L; 1/p at ranks 1-2 and at ranks 3-4, 0 where those are not allowed; 4β."""

    beams: int
    low: int
    high: int
    quarters: int


class BeamsAndTaps(Codebook):
    """Sums of beams over taps, and over Doppler bins if its vectors hold several periods."""

    mixed_lengths = True

    def __init__(
        self,
        kind: str,
        number: int,
        combination: Combination,
        panel: Panel,
        subbands: int,
        adapted: bool = False,
        periods: int = 1,
    ) -> None:
        super().__init__(f"{kind}-c{number}", panel, subbands)
        self._family, self.subbands = codebook_name(kind, panel, subbands), periods * subbands
        array = panel if adapted else standard_panel(panel)
        assert array is not None
        self._ports = np.arange(panel.ports) if adapted else standard_ports(panel)
        self._grid = BeamGrid(array)
        # The grid's number for beam N1·n2 + n1 of rotation O2·q1 + q2.
        o1, o2 = self._grid.oversampling
        numbers = np.arange(len(self._grid)).reshape(array.columns, o1, array.rows, o2)
        self._numbers = numbers.transpose(1, 3, 2, 0).reshape(o1 * o2, -1)
        self._waves = Waves.of(subbands, periods)

        beams, low, high, quarters = combination
        places = array.polarisations * beams * math.ceil(subbands / low) * min(periods, 2)
        limit = math.ceil(quarters * places / 4)
        self.max_rank = min(4 if high else 2, 2 * limit)
        sizes = o1 * o2, array.elements, array.polarisations, subbands, beams
        self.layouts = {
            rank: FieldLayout(
                rank, *sizes, math.ceil(subbands / (low if rank <= 2 else high)), limit, periods
            )
            for rank in range(1, self.max_rank + 1)
        }

    @property
    def family(self) -> str:
        return self._family

    @property
    def merit(self) -> tuple[int, int, int]:
        layout = self.layouts[1]
        return layout.beams, 2 * layout.layer_limit // layout.polarisations, self.budget(1).most

    def budget(self, rank: int) -> Budget:
        layout = self.layouts[rank]
        return Budget(layout.bits(rank), layout.bits(layout.limit), layout.bits(layout.limit))

    def report_length(self, padded: str, rank: int) -> int:
        return self.layouts[rank].bits(self.layouts[rank].count(padded))

    def choose(self, vectors: np.ndarray, bits: int, effort: int) -> Bits:
        layout, plan = self.layouts[vectors.shape[1]], EFFORTS[effort]
        count = next(k for k in range(layout.limit, 0, -1) if layout.bits(k) <= bits)
        vectors = np.ascontiguousarray(vectors[..., self._ports])
        reports = np.arange(len(vectors))
        rotations, beams = self._beam_sets(vectors, layout, plan.sets)

        def fit_set(chosen: np.ndarray, search: Search) -> tuple[Indices, np.ndarray]:
            wideband = rotations[reports, chosen], beams[reports, chosen]
            return self._fit(vectors, *wideband, count, search)

        sets = np.indices(rotations.shape)[1]
        if effort:
            quick = np.stack([fit_set(chosen, QUICK)[1] for chosen in sets.T], axis=1)
            sets = np.argsort(-quick, kind="stable")[:, : plan.finalists]
        best, best_scores = fit_set(sets[:, 0], plan.search)
        for chosen in sets.T[1:]:
            indices, scores = fit_set(chosen, plan.search)
            better = scores > best_scores
            for kept, new in zip([*best, best_scores], [*indices, scores], strict=True):
                kept[better] = new[better]
        return fields.write(layout, best)

    def columns(self, bits: Bits, rank: int) -> np.ndarray:
        layout, reports = self.layouts[rank], len(bits.lengths)
        indices, count = fields.read(layout, bits), reports * rank
        own = (getattr(indices, name) for name in Layers._fields)
        layers = Layers._make(np.ascontiguousarray(f).reshape(count, *f.shape[2:]) for f in own)
        grid = np.empty((count, layout.rows, 2, padded(self.subbands)), np.float32)
        reconstruct_all(layers, self._waves, layout.beams, grid)
        weights = interleaved(grid, self.subbands).mT
        beams = self._beams(indices.rotation, indices.beams)
        columns = weights.reshape(reports, -1, layout.beams) @ beams
        columns = columns.reshape(reports, rank, self.subbands, -1)
        return unit(columns.take(self._ports.argsort(), axis=3))

    def _beams(self, rotation: np.ndarray, beams: np.ndarray) -> np.ndarray:
        """Unit vectors (report, L, element)."""
        chosen: np.ndarray = self._grid.beams[self._numbers[rotation[:, None], beams]]
        return chosen * np.float32(chosen.shape[-1] ** -0.5)

    def _beam_sets(
        self, vectors: np.ndarray, layout: FieldLayout, count: int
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
        ranks = [list(best), *swaps] if count > 1 else [list(best)]
        offers = np.argsort(-power, kind="stable")[..., ranks]
        energies = np.take_along_axis(power[:, :, None], offers, axis=3)
        held = energies.sum(axis=3) + _TIE_BREAK * energies.max(axis=3)
        order = np.argsort(-held.reshape(len(held), -1), kind="stable")[:, :count]
        rotations, offer = np.divmod(order, offers.shape[2])
        return rotations, np.sort(offers[np.arange(len(held))[:, None], rotations, offer])

    def _fit(
        self,
        vectors: np.ndarray,
        rotation: np.ndarray,
        beams: np.ndarray,
        count: int,
        search: Search,
    ) -> tuple[Indices, np.ndarray]:
        """The reports of `count` coefficients on these beams, and the sum of their layers' SGCS."""
        reports, rank = vectors.shape[:2]
        layout, basis = self.layouts[rank], self._beams(rotation, beams)
        truths = vectors.reshape(reports, -1, layout.elements) @ basis.conj().mT
        truths = truths.reshape(reports * rank, self.subbands, layout.rows)
        counts = self._share_out(truths, layout, count)
        layers = Layers.zeros(len(truths) + 1, layout)
        scores = fit(planar(truths.mT), counts, self._waves, layout.beams, search, layers)
        own = (field[:-1].reshape(reports, rank, *field.shape[1:]) for field in layers)
        return Indices(rotation, beams, *own), scores.reshape(reports, rank).sum(axis=1)

    def _share_out(self, truths: np.ndarray, layout: FieldLayout, count: int) -> np.ndarray:
        """How many of `count` coefficients each layer gets: its strongest, then the largest."""
        most = min(layout.layer_limit, layout.rows * layout.slots)
        if count >= layout.rank * most or layout.rank == 1:
            return np.full(len(truths), min(count, most))
        strongest = (abs(truths) ** 2).sum(axis=1).argmax(axis=1)
        phases = np.sign(truths[np.arange(len(truths)), :, strongest]).conj()
        energy = abs(self._waves.table.conj() @ (truths * phases[..., None])) ** 2
        taps = np.argsort(-energy.sum(axis=2))[:, : layout.slots, None]
        energy = np.take_along_axis(energy, taps, axis=1).reshape(len(truths), -1)
        energy = -np.sort(-energy)
        # Against its layer's strongest, or weak layers would be left with next to nothing.
        offers = energy[:, 1:most] / (energy[:, :1] + 1e-9)
        offers = offers.reshape(len(truths) // layout.rank, -1)
        taken = np.argsort(-offers, kind="stable").argsort() < count - layout.rank
        counts: np.ndarray = 1 + taken.reshape(len(truths), -1).sum(axis=1)
        return counts


class ETypeII(BeamsAndTaps):
    """`adapted` is not standard: its beams span a whole single-polarised panel."""

    thread_safe = True

    def __init__(self, number: int, panel: Panel, subbands: int, adapted: bool) -> None:
        kind = "adapted-etype2" if adapted else "etype2"
        super().__init__(kind, number, Combination(*COMBINATIONS[number]), panel, subbands, adapted)
        if not adapted:
            self.baseline, self.combination = True, number
