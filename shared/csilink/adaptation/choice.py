"""Write whole reports: try the ranks that might win, and keep the one with the most rate."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress

import numpy as np

from csilink.adaptation.cqi import cqi
from csilink.adaptation.header import Header
from csilink.adaptation.rate import rate
from csilink.adaptation.sinr import nested_sinr
from csilink.channel.observation import Observation
from csilink.codecs.base import Codec
from csilink.codecs.batches import Request, encode, read
from csilink.formats.per_report import each

# Given positions in the batch, a rank and the codec's own budget: their reports, and the columns
# (report, layer, subband, tx) that the BS will make of them. It sees a position once a rank.
Offer = Callable[[np.ndarray, int, int], tuple[list[str], np.ndarray]]

# The search starts at the rank that would be best if columns gathered this share of their
# eigenvalues. Lower ranks win where they gather less, and higher ones hardly ever.
_HOPEFUL_GAIN = 0.6


def write_whole(
    codec: Codec,
    seen: Observation,
    request: Request,
    header: Header,
    noise: np.ndarray,
    offer: Offer | None = None,
) -> tuple[list[str], np.ndarray]:
    """One report for each channel, header and all, and its rank. All-zero ones get "" and 0.

    `seen` has as many layers as the request's largest rank, and `noise` is (report,).
    """
    count, groups = len(noise), defaultdict(list)
    offer = offer or partial(_single_reports, codec, seen.vectors, request.effort)
    live = seen.values[:, 0].max(axis=1).tolist()
    for position, options in enumerate(
        zip(each(request.bits, count), each(request.rank, count), strict=True)
    ):
        if live[position]:
            groups[options].append(position)
    reports, ranks = [""] * count, np.zeros(count, np.int64)
    for (bits, most), alike in groups.items():
        choices = header.choices(codec, bits, most)
        if header.auto:
            choices = {rank: own for rank, own in choices.items() if rank <= seen.channels.shape[2]}
        for rank, positions, bodies, sinr in _leaders(
            seen, noise, np.array(alike), choices, offer, codec.nested
        ):
            wideband = cqi(sinr, (0, seen.edges[-1]))[:, 0]
            by_subband = cqi(sinr, seen.edges) if header.cqi == "subband" else None
            headers = header.write(most, rank, wideband, by_subband)
            for position, head, body in zip(positions.tolist(), headers, bodies, strict=True):
                reports[position] = head + body
            ranks[positions] = rank
    return reports, ranks


def _leaders(
    seen: Observation,
    noise: np.ndarray,
    positions: np.ndarray,
    choices: dict[int, int],
    offer: Offer,
    nested: bool,
) -> Iterator[tuple[int, np.ndarray, list[str], np.ndarray]]:
    """Each rank that beats those tried before it, with its positions, reports and SINRs.

    The search goes downward. A lower rank r gets about the rate of the first r of R columns, and
    from its spare bits at most the share 1 − r/R of what that lacks of perfect feedback; all of
    it, if the codec is not `nested`. A rank that cannot win even so is never encoded.
    """
    ranks, best = np.array(list(choices)), np.full(len(positions), -1.0)
    snr = seen.values[positions].mT / noise[positions, None, None]
    following = np.zeros(len(positions), np.int64)
    if len(ranks) > 1:
        perfect = snr[:, None] / ranks[:, None, None]
        following, ideal = rate(_HOPEFUL_GAIN * perfect, ranks).argmax(axis=1), rate(perfect, ranks)
    for index, rank in reversed(list(enumerate(choices))):
        if not len(rows := np.flatnonzero(following == index)):
            continue
        some = positions[rows]
        bodies, columns = offer(some, rank, choices[rank])
        channels = seen.channels if len(some) == len(noise) else seen.channels[some]
        sinr = nested_sinr(channels, seen.edges, columns, noise[some])
        rates = rate(sinr[:, ranks[: index + 1] - 1], ranks[: index + 1])
        if (wins := rates[:, -1] > best[rows]).any():
            best[rows[wins]] = rates[wins, -1]
            yield rank, some[wins], list(compress(bodies, wins)), sinr[wins, -1]
        if index:
            lower, cut = ranks[:index], rates[:, :-1]
            hope = cut + (ideal[rows, :index] - cut) * (1 - lower / rank if nested else 1)
            following[rows] = np.where(hope.max(axis=1) > best[rows], hope.argmax(axis=1), index)


def _single_reports(
    codec: Codec, vectors: np.ndarray, effort: int, positions: np.ndarray, rank: int, bits: int
) -> tuple[list[str], np.ndarray]:
    reports = encode(codec, vectors[positions, :rank], bits, effort)
    return reports, read(codec, reports, rank)
