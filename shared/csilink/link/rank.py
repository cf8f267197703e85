"""Try the ranks that might win, and keep the one with the most rate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from csilink.adaptation.rate import nested_rates, perfect_rates
from csilink.adaptation.sinr import nested_sinr
from csilink.channel.observation import Observation
from csilink.codecs.base import Coded
from csilink.groups import take

# The search starts at the rank that would be best if columns gathered this share of their
# eigenvalues. Lower ranks win where they gather less, and higher ones hardly ever.
_HOPEFUL_GAIN = 0.6
# A stream keeps its rank for so many reports, unless that best rate changes by this factor.
_KEPT_REPORTS, _KEPT_FACTOR = 8, 1.15
# There a lower rank must lead by this share, since a layer that is left out grows stale.
_LOWER_LEAD = 0.02


@dataclass(slots=True)
class KeptRank:
    """A UE's last rank, the rate that it hoped for at its last search, and its reports since."""

    rank: int = 0
    hoped: float = 0.0
    reports: int = 0

    def holds(self, ranks: list[int], hoped: float) -> bool:
        """For the next report. Otherwise that one is searched."""
        steady = self.hoped / _KEPT_FACTOR < hoped < self.hoped * _KEPT_FACTOR
        self.reports += 1
        if not (steady and self.rank in ranks and self.reports < _KEPT_REPORTS):
            self.hoped, self.reports = hoped, 0
        return self.reports > 0


@dataclass(slots=True)
class _RankSearch:
    """One report's: the rank to try next, and the best rate so far.

    `ideal` has the rates of perfect feedback from rank 1 up, unless a last rank is being kept.
    """

    rank: int
    ideal: list[float] | None = None
    best: float = -1.0

    def go_on(self, rates: list[float], lower: list[int], nested: bool) -> None:
        """`rates` are those of the first columns of the rank that was tried."""
        self.rank, most = 0, self.best
        for rank in lower:
            hope, share = rates[rank - 1], 1 - rank / len(rates) if nested else 1
            if self.ideal:
                hope += (self.ideal[rank - 1] - hope) * share
            if hope > most:
                self.rank, most = rank, hope


def leaders(
    seen: Observation,
    noise: np.ndarray | None,
    rows: list[int],
    budgets: dict[int, int],
    offer: Callable[[list[int], int, int], Coded],
    nested: bool,
    kept: Sequence[KeptRank] | None,
) -> Iterator[tuple[int, list[int], Coded, np.ndarray | None]]:
    """Each rank that beats those tried before it, with its rows, their reports and their SINRs.

    `offer` writes some rows at a rank and its budget. Without a noise there is only one rank.

    The search goes downward. A lower rank r gets about the rate of the first r of R columns, and
    from its spare bits at most the share 1 − r/R of what that lacks of perfect feedback; all of
    it, if the codec is not `nested`. A rank that cannot win even so is never encoded. A UE that
    has `kept` its last rank tries a lower one only where those first columns win as they are.
    """
    if noise is None:
        ((rank, bits),) = budgets.items()
        yield rank, rows, offer(rows, rank, bits), None
        return
    ranks = [rank for rank in budgets if rank <= seen.channels.shape[2] or len(budgets) == 1]
    searches = dict(zip(rows, _searches(seen, noise, rows, ranks, kept), strict=True))
    for index, rank in reversed(list(enumerate(ranks))):
        if not (tried := [row for row in rows if searches[row].rank == rank]):
            continue
        coded = offer(tried, rank, budgets[rank])
        assert coded.columns is not None
        # A report of several periods has the rank and the CQI of its first.
        first = coded.columns[:, :, : len(seen.edges) - 1]
        sinr, wins = (
            nested_sinr(take(seen.channels, tried), seen.edges, first, take(noise, tried)),
            [],
        )
        for own, rates in enumerate(nested_rates(sinr).tolist()):
            search = searches[tried[own]]
            if rates[-1] > search.best:
                search.best = rates[-1] * (1 + _LOWER_LEAD if kept else 1)
                wins.append(own)
                if kept:
                    kept[tried[own]].rank = rank
            search.go_on(rates, ranks[:index], nested)
        if wins:
            yield rank, [tried[own] for own in wins], coded.take(wins), take(sinr[:, -1], wins)


def _searches(
    seen: Observation,
    noise: np.ndarray,
    rows: list[int],
    ranks: list[int],
    kept: Sequence[KeptRank] | None,
) -> list[_RankSearch]:
    if len(ranks) == 1:
        return [_RankSearch(ranks[0]) for _ in rows]
    searches = []
    found = perfect_rates(seen, noise, rows, ranks[-1], (_HOPEFUL_GAIN, 1.0)).tolist()
    for row, (hopeful, ideal) in zip(rows, found, strict=True):
        start = max(ranks, key=[0, *hopeful].__getitem__)
        holds = kept and kept[row].holds(ranks, hopeful[start - 1])
        searches.append(
            _RankSearch(kept[row].rank) if kept and holds else _RankSearch(start, ideal)
        )
    return searches
