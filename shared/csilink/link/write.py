"""From what UEs observe to their reports. A single report is a stream's step with no past."""

from collections.abc import Sequence

import numpy as np

from csilink.adaptation.cqi import cqi
from csilink.channel.observation import Observation
from csilink.codecs.base import Codec, Coded
from csilink.cores import stop_if_abandoned
from csilink.formats.header import Fields, Header
from csilink.groups import take
from csilink.link.past import Outcome, Recall, alike_rows, outcomes, stacked
from csilink.link.rank import KeptRank, leaders
from csilink.link.request import Request
from csilink.metrics import layer_sgcs, mean_present

# By effort, the entries of vectors in one call: few enough that an interrupted search ends soon.
_AT_ONCE = 1 << 19, 1 << 16, 1 << 14


def write(
    codec: Codec,
    seen: Observation,
    request: Request,
    noise: np.ndarray | None = None,
    recalls: Sequence[Recall] | None = None,
    kept: Sequence[KeptRank] | None = None,
) -> tuple[list[str], dict[int, Outcome]]:
    """One report for each channel, header and all; the empty one where it is all zero.

    `seen` has as many layers as the request's largest rank. A CQI needs the `noise`, (report,).
    """
    (count, layers, spanned, ports), subbands = seen.vectors.shape, len(seen.edges) - 1
    header = request.header._replace(check=True) if recalls else request.header
    found: dict[int, Outcome] = {}
    reports, live = [""] * count, None
    if np.count_nonzero(seen.values) < seen.values.size:
        live = seen.values[:, 0].any(axis=1).tolist()
    at_once = _AT_ONCE[request.effort] // (layers * spanned * ports) or 1
    correction = seen.correction
    ideal = correction.removed(seen.vectors) if correction else seen.vectors

    def offer(rows: list[int], rank: int, bits: int) -> Coded:
        stop_if_abandoned()
        vectors = np.ascontiguousarray(take(ideal[:, :rank], rows))
        decode = header.monitor or noise is not None
        coded = codec.write(vectors, bits, request.effort, stacked(recalls, rows), decode)
        if correction and coded.columns is not None:
            return coded._replace(columns=correction.restored(coded.columns))
        return coded

    for (budget, cap, *_), alike in alike_rows(request.pairs, recalls, live, at_once):
        width = header.width(cap, subbands)
        budgets = request.choices(codec, header, budget - width, cap) if width else {cap: budget}
        tried = leaders(seen, noise, alike, budgets, offer, codec.nested, kept)
        for rank, rows, coded, sinr in tried:
            own, bits = outcomes(recalls, rows, rank, coded), coded.bits
            if width:
                fields = _fields(header, seen, rank, rows, coded, sinr, own)
                bits = bits.behind(header.write(cap, subbands, fields))
            found |= own
            for row, report in zip(rows, bits.text(), strict=True):
                reports[row] = report
    return reports, found


def rehearse(codec: Codec, bits: int, vectors: np.ndarray) -> np.ndarray:
    """The columns that a report of these eigenvectors would give, at the nearest budget."""
    least, _, most = codec.budget(vectors.shape[1])
    coded = codec.write(np.ascontiguousarray(vectors), min(max(bits, least), most), 0, None, True)
    assert coded.columns is not None
    return coded.columns


def _fields(
    header: Header,
    seen: Observation,
    rank: int,
    rows: list[int],
    coded: Coded,
    sinr: np.ndarray | None,
    outcomes: dict[int, Outcome],
) -> Fields:
    wideband = by_subband = quality = None
    if sinr is not None:
        wideband = cqi(sinr, (0, seen.edges[-1]))[:, 0]
        by_subband = cqi(sinr, seen.edges) if header.cqi == "subband" else None
    if header.monitor and coded.columns is not None:
        quality = mean_present(layer_sgcs(seen.vectors[rows, :rank], coded.columns), axis=1)
    checks = np.array([outcome.check for outcome in outcomes.values()]) if header.check else None
    return Fields(np.array([rank] * len(rows)), wideband, by_subband, quality, checks)
