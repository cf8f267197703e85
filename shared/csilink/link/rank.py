"""Try the ranks that might win, and keep the one with the most rate."""

from collections.abc import Callable, Iterator

import numpy as np

from csilink.adaptation.rate import rate
from csilink.adaptation.sinr import nested_sinr, perfect_sinr
from csilink.channel.observation import Observation
from csilink.codecs.base import Coded

# The search starts at the rank that would be best if columns gathered this share of their
# eigenvalues. Lower ranks win where they gather less, and higher ones hardly ever.
_HOPEFUL_GAIN = 0.6


def leaders(
    seen: Observation,
    noise: np.ndarray | None,
    rows: list[int],
    budgets: dict[int, int],
    offer: Callable[[list[int], int, int], Coded],
    nested: bool,
) -> Iterator[tuple[int, list[int], Coded, np.ndarray | None]]:
    """Each rank that beats those tried before it, with its rows, their reports and their SINRs.

    `offer` writes some rows at a rank and its budget. Without a noise there is only one rank.

    The search goes downward. A lower rank r gets about the rate of the first r of R columns, and
    from its spare bits at most the share 1 − r/R of what that lacks of perfect feedback; all of
    it, if the codec is not `nested`. A rank that cannot win even so is never encoded.
    """
    if noise is None:
        ((rank, bits),) = budgets.items()
        yield rank, rows, offer(rows, rank, bits), None
        return
    if len(budgets) > 1:
        budgets = {rank: bits for rank, bits in budgets.items() if rank <= seen.channels.shape[2]}
    positions, ranks, best = np.array(rows), np.array(list(budgets)), np.full(len(rows), -1.0)
    following = np.zeros(len(rows), np.int64)
    if len(ranks) > 1:
        perfect = perfect_sinr(seen, positions, noise, ranks)
        following, ideal = rate(_HOPEFUL_GAIN * perfect, ranks).argmax(axis=1), rate(perfect, ranks)
    for index, rank in reversed(list(enumerate(budgets))):
        if not len(tried := np.flatnonzero(following == index)):
            continue
        some = positions[tried]
        coded = offer(some.tolist(), rank, budgets[rank])
        assert coded.columns is not None
        channels = seen.channels if len(some) == len(noise) else seen.channels[some]
        # A report of several periods has the rank and the CQI of its first.
        first = coded.columns[:, :, : len(seen.edges) - 1]
        sinr = nested_sinr(channels, seen.edges, first, noise[some])
        rates = rate(sinr[:, ranks[: index + 1] - 1], ranks[: index + 1])
        if wins := np.flatnonzero(rates[:, -1] > best[tried]).tolist():
            best[tried[wins]] = rates[wins, -1]
            yield rank, some[wins].tolist(), coded.take(wins), sinr[wins, -1]
        if index:
            lower, cut = ranks[:index], rates[:, :-1]
            hope = cut + (ideal[tried, :index] - cut) * (1 - lower / rank if nested else 1)
            following[tried] = np.where(hope.max(axis=1) > best[tried], hope.argmax(axis=1), index)
