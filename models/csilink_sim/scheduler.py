"""Each cell's proportional-fair scheduler and its precoder. They know reports, and no channel.

Among L layers of equal power, one whose UE would have the SINR g alone on one layer is disturbed by
    D = L / g + ε · (the layers of other UEs),
where ε is the share of another layer that leaks past an imperfect precoder. With the reported
columns W and A = WᴴW + diag(D), the beams are the columns of W·A⁻¹: regularised zero-forcing.
"""

from typing import NamedTuple

import numpy as np

from csilink.adaptation.rate import layer_rate
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, conj, load, power, real, spread, sqrt, store, total
from csilink_sim.matrices import inner, invert

# Orthogonal DM-RS ports in NR.
MOST_LAYERS = 12
# Keeps A's inverse sound in single precision, for UEs that report the same beam.
_LEAST_DISTURBANCE = 1e-4


class Known(NamedTuple):
    """What the BSs know of each UE. One with nothing to be sent has the rank 0.

    columns: planar (ue, layer, tx, 2, frequency). shares: each frequency's share of the band.
    gain, leakage: g and ε. backoff: (ue, layers − 1), the outer loop's factor on a likely SINR.
    """

    cell: np.ndarray
    columns: np.ndarray
    shares: np.ndarray
    rank: np.ndarray
    gain: np.ndarray
    leakage: float
    backoff: np.ndarray
    weight: np.ndarray


class Grants(NamedTuple):
    """What all cells send in one slot.

    counts: each cell's layers. owners, places: (cell, layer), its UE and its place in that report.
    beams: planar (cell, layer, tx, 2, frequency), of unit power in all.
    layers: each UE's. likely_db: their mean SINR as the BS expects it, before the backoff.
    """

    counts: np.ndarray
    owners: np.ndarray
    places: np.ndarray
    beams: np.ndarray
    layers: np.ndarray
    likely_db: np.ndarray

    @classmethod
    def empty(cls, cells: int, columns: np.ndarray) -> "Grants":
        owners, places = np.zeros((2, cells, MOST_LAYERS), np.int64)
        beams = np.zeros((cells, MOST_LAYERS, *columns.shape[2:]), np.float32)
        layers, likely_db = np.zeros(len(columns), np.int64), np.zeros(len(columns))
        return cls(np.zeros(cells, np.int64), owners, places, beams, layers, likely_db)


@kernel
def schedule(known: Known, together: bool, grants: Grants) -> None:
    """Fill `grants`. A cell gives the whole band to one UE, or with `together` to several."""
    ues, cap, _, _, width = known.columns.shape
    members = np.empty(ues, np.int64)
    matrix = np.empty((MOST_LAYERS + 1, MOST_LAYERS, 2, width), np.float32)
    overlaps = np.empty((ues, cap, MOST_LAYERS, 2, width), np.float32)
    sums = np.empty(MOST_LAYERS)
    for cell in range(len(grants.counts)):
        count = grants.counts[cell] = 0
        for ue in range(ues):
            if known.cell[ue] == cell:
                grants.layers[ue], grants.likely_db[ue], members[count] = 0, 0, ue
                count += known.rank[ue] > 0
        if count:
            _choose(known, members[:count], together, grants, cell, overlaps, matrix, sums)
            _precode(known, grants, cell, overlaps, matrix, sums)


@subroutine
def _choose(
    known: Known,
    members: np.ndarray,
    together: bool,
    grants: Grants,
    cell: int,
    overlaps: np.ndarray,
    matrix: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Start with the UE that is best alone. Add the layer that raises Σ weight · rate most.

    overlaps[ue, place, k] becomes the product of the kth chosen column with that one.
    """
    winner, best = members[0], 0.0
    for ue in members:
        rank = known.rank[ue]
        merit = rank * _merit(known, ue, rank, known.gain[ue] / rank)
        if merit > best:
            winner, best = ue, merit
    first, best = winner, _merit(known, winner, 1, known.gain[winner])
    while winner >= 0:
        count, place = grants.counts[cell], grants.layers[winner]
        grants.owners[cell, count], grants.places[cell, count] = winner, place
        grants.counts[cell], grants.layers[winner] = count + 1, place + 1
        for ue in members:
            for other in range(known.rank[ue]):
                for at in range(0, len(known.shares), LANES):
                    both = inner(known.columns[winner, place], known.columns[ue, other], at)
                    store(both, overlaps, ue, other, count, at)
        if count + 1 == MOST_LAYERS:
            return
        _inverse(known, grants, cell, count + 2, overlaps, matrix)
        winner = -1
        for ue in members:
            if grants.layers[ue] < known.rank[ue] and (together or ue == first):
                merit = _trial(known, grants, cell, ue, overlaps, matrix, sums)
                if merit > best:
                    winner, best = ue, merit


@subroutine
def _trial(
    known: Known,
    grants: Grants,
    cell: int,
    ue: int,
    overlaps: np.ndarray,
    inverse: np.ndarray,
    sums: np.ndarray,
) -> float:
    """The merit with one more layer of a UE, where SINRₖ = 1 / (Dₖ · [A⁻¹]ₖₖ) − 1.

    With its overlaps o, u = A⁻¹o and d = 1 + D − oᴴu, it raises [A⁻¹]ₖₖ by |uₖ|² / d, and its own
    is 1 / d. The last row of `inverse` holds u.
    """
    count, place = grants.counts[cell], grants.layers[ue]
    own = _disturbance(known, ue, count + 1, place + 1)
    for layer in range(count + 1):
        sums[layer] = 0
    for at in range(0, len(known.shares), LANES):
        residual, share = spread(1 + own), load(known.shares, at)
        for layer in range(count):
            u = spread(0j)
            for other in range(count):
                u += load(inverse, layer, other, at) * load(overlaps, ue, place, other, at)
            residual -= real(conj(load(overlaps, ue, place, layer, at)) * u)
            store(u, inverse, MOST_LAYERS, layer, at)
        residual = max(residual, own)
        for layer in range(count):
            added = power(load(inverse, MOST_LAYERS, layer, at)) / residual
            sums[layer] += total(share / (real(load(inverse, layer, layer, at)) + added))
        sums[count] += total(share * residual)
    merit = _merit(known, ue, place + 1, sums[count] / own - 1)
    for layer in range(count):
        owner = grants.owners[cell, layer]
        sinr = sums[layer] / _disturbance(known, owner, count + 1, grants.layers[owner]) - 1
        merit += _merit(known, owner, grants.layers[owner] + (owner == ue), sinr)
    return merit


@subroutine
def _precode(
    known: Known,
    grants: Grants,
    cell: int,
    overlaps: np.ndarray,
    inverse: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The beams B = W·A⁻¹, scaled; and the likely SINRs, from WᴴB = I − diag(D)·A⁻¹.

    The last row of `inverse` holds 1 / |bₖ|².
    """
    count, owners, beams = grants.counts[cell], grants.owners[cell], grants.beams[cell]
    _inverse(known, grants, cell, count, overlaps, inverse)
    for layer in range(count):
        sums[layer] = 0
    for at in range(0, len(known.shares), LANES):
        for layer in range(count):
            norm = spread(1e-20)
            for port in range(beams.shape[1]):
                entry = spread(0j)
                for other in range(count):
                    column = load(
                        known.columns, owners[other], grants.places[cell, other], port, at
                    )
                    entry += column * load(inverse, other, layer, at)
                store(entry, beams, layer, port, at)
                norm += power(entry)
            store(1 / norm, inverse, MOST_LAYERS, layer, 0, at)
            scale = 1 / sqrt(norm * count)
            for port in range(beams.shape[1]):
                store(load(beams, layer, port, at) * scale, beams, layer, port, at)
        for layer in range(count):
            own = _disturbance(known, owners[layer], count, grants.layers[owners[layer]])
            signal = power(1 - own * load(inverse, layer, layer, at))
            signal, rest = signal * load(inverse, MOST_LAYERS, layer, 0, at), spread(own)
            for other in range(count):
                if owners[other] != owners[layer]:
                    crossing = power(own * load(inverse, layer, other, at))
                    rest += crossing * load(inverse, MOST_LAYERS, other, 0, at)
            sums[layer] += total(load(known.shares, at) * signal / rest)
    for layer in range(count):
        ue = owners[layer]
        grants.likely_db[ue] += 10 * np.log10(sums[layer] + 1e-9) / grants.layers[ue]


@subroutine
def _inverse(
    known: Known, grants: Grants, cell: int, among: int, overlaps: np.ndarray, matrix: np.ndarray
) -> None:
    """A⁻¹ of the chosen layers, with the D that they have `among` so many."""
    count = grants.counts[cell]
    for at in range(0, len(known.shares), LANES):
        for column in range(count):
            ue, place = grants.owners[cell, column], grants.places[cell, column]
            for row in range(count):
                own = _disturbance(known, ue, among, grants.layers[ue]) if row == column else 0.0
                store(load(overlaps, ue, place, row, at) + own, matrix, row, column, at)
        invert(matrix, count, at)


@kernel
def _disturbance(known: Known, ue: int, among: int, own: int) -> float:
    return among / known.gain[ue] + known.leakage * (among - own) + _LEAST_DISTURBANCE


@kernel
def _merit(known: Known, ue: int, layers: int, sinr: float) -> float:
    return known.weight[ue] * layer_rate(max(sinr, 0.0) * known.backoff[ue, layers - 1])
