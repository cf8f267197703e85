"""From what UEs observe to their reports. A single report is a stream's step with no past."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat

import numpy as np

from csilink.adaptation.cqi import cqi
from csilink.channel.observation import Observation
from csilink.codecs.base import Codec, Coded
from csilink.cores import stop_if_abandoned
from csilink.formats.header import Fields
from csilink.groups import groups
from csilink.link.past import After, Recall, stacked
from csilink.link.rank import leaders
from csilink.link.request import Request, choices

# By effort, the entries of vectors in one call: few enough that an interrupted search ends soon.
_AT_ONCE = 1 << 19, 1 << 16, 1 << 14


def write(
    codec: Codec,
    seen: Observation,
    request: Request,
    noise: np.ndarray | None = None,
    recalls: Sequence[Recall] | None = None,
) -> tuple[list[str], After]:
    """One report for each channel, header and all; the empty one where it is all zero.

    `seen` has as many layers as the request's largest rank. A CQI needs the `noise`, (report,).
    """
    (count, layers, spanned, ports), header = seen.vectors.shape, request.header
    subbands, reports, after = len(seen.edges) - 1, [""] * count, After.none(count)
    live = np.maximum.reduce(seen.values[:, 0], axis=1).tolist()
    kinds = (recall.kind for recall in recalls) if recalls else repeat(None)
    at_once = _AT_ONCE[request.effort] // (layers * spanned * ports) or 1

    def offer(rows: list[int], rank: int, bits: int, decode: bool) -> Coded:
        stop_if_abandoned()
        whole = (len(rows), rank) == (count, layers)
        vectors = seen.vectors if whole else np.ascontiguousarray(seen.vectors[rows, :rank])
        return codec.write(vectors, bits, request.effort, stacked(recalls, rows), decode)

    def keep(rows: list[int], coded: Coded) -> None:
        after.keep(rows, coded)
        for row, report in zip(rows, coded.bits.text(), strict=True):
            reports[row] = report

    for ((bits, cap), _), rows in groups(zip(request.pairs, kinds, strict=False), live, at_once):
        if noise is None:
            keep(rows, offer(rows, cap, bits, False))
            continue
        budgets = choices(codec, header, bits - header.width(cap, subbands), cap)
        if header.auto:
            budgets = {rank: own for rank, own in budgets.items() if rank <= seen.channels.shape[2]}
        tried = leaders(seen, noise, rows, budgets, partial(offer, decode=True), codec.nested)
        for rank, winners, coded, sinr in tried:
            by_subband = cqi(sinr, seen.edges) if header.cqi == "subband" else None
            wideband = cqi(sinr, (0, seen.edges[-1]))[:, 0]
            fields = Fields(np.full(len(winners), rank), wideband, by_subband)
            whole = coded.bits.behind(header.write(cap, subbands, fields))
            keep(winners, coded._replace(bits=whole))
    return reports, after
