"""Run every scheme on one drop, slot by slot and side by side."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from csilink.channel.eigen import MAX_RANK
from csilink.channel.observation import Geometry
from csilink.kernels.lanes import padded, planar
from csilink.link.csi import Csi
from csilink_sim.air import Air
from csilink_sim.drop import Drop
from csilink_sim.feedback import Cohort, Feedback, Ideal, Reporter
from csilink_sim.settings import TDD_SLOTS, RunSettings
from csilink_sim.stations import Stations


class Window(NamedTuple):
    """A drop's times, in ms. Files that arrive from `warm_up` until `last_file` are scored."""

    warm_up: int
    last_file: int
    end: int


@dataclass
class Counts:
    """One scheme's sums over one drop, after the warm-up. `user_mbps` is of each scored UE or file.

    cell_slots, busy_slots: all cells' downlink slots, and those in use. blocks: first tries.
    ranks: for how many periods a UE with data had each rank as its newest, from 0.
    """

    user_mbps: np.ndarray = field(default_factory=lambda: np.zeros(0))
    bits: float = 0
    cell_slots: int = 0
    busy_slots: int = 0
    layers: int = 0
    blocks: int = 0
    lost_blocks: int = 0
    uplink_bits: float = 0
    ranks: np.ndarray = field(default_factory=lambda: np.zeros(1 + MAX_RANK))

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From JSON."""
        return cls(
            **{**stored, **{name: np.array(stored[name]) for name in ("user_mbps", "ranks")}}
        )


class Contender:
    """One scheme in one drop. `finished_ms` is when each UE had its whole file, or infinity."""

    def __init__(self, scheme: Feedback, stations: Stations) -> None:
        self.scheme, self.stations, self.counts = scheme, stations, Counts()
        self.instant = isinstance(scheme, Ideal) and scheme.instant
        self.reporters: dict[Cohort, Reporter] = {}
        self.on_the_way: deque[tuple[int, slice, Csi]] = deque()
        self.finished_ms = np.full(len(stations.rank), np.inf)


class DropRun:
    """The state of one drop. UEs join in the order of their numbers."""

    def __init__(
        self,
        drop: Drop,
        schemes: Sequence[Feedback],
        geometry: Geometry,
        settings: RunSettings,
        steps: int,
    ) -> None:
        self._drop, self._geometry, self._settings, self._steps = drop, geometry, settings, steps
        *_, frequencies, rx, tx = drop.read(range(1), range(1)).shape
        channels = np.zeros((*drop.cells.shape, rx, tx, 2, padded(frequencies)), np.float32)
        self._air = Air(np.ascontiguousarray(drop.cells), channels, drop.without(np.s_[:]))
        self._others, cap = drop.without(np.s_[:1]), min(settings.max_rank, rx, tx)
        self._rng = np.random.default_rng([settings.seed, drop.number, *b"blocks"])
        self._size = 8000 * settings.file_kb if settings.files else np.inf
        self.joined = 0
        self.contenders = [
            Contender(scheme, Stations(self._air, geometry.edges, cap, settings))
            for scheme in schemes
        ]

    def admit(self, count: int, step: int) -> None:
        """So many more UEs join, at a step that has estimates."""
        if not count:
            return
        ues, self.joined = slice(self.joined, self.joined + count), self.joined + count
        cohort = Cohort(self._drop, ues, range(step, self._steps), self._geometry, self._settings)
        for ue in range(ues.start, ues.stop) if self._drop.cells.shape[1] > 1 else ():
            self._air.channels[ue, 1:] = _conjugates(self._drop.neighbours(ue))
        for one in self.contenders:
            one.reporters[cohort] = cohort.reporter(one.scheme)
            one.stations.queues.unsent[ues] = self._size

    def step(self, step: int) -> None:
        """New channels, the reports that are due, and all slots until the next step."""
        settings = self._settings
        for cohort in {cohort for one in self.contenders for cohort in one.reporters}:
            cohort.advance(step)
            self._air.channels[cohort.ues, 0] = _conjugates(cohort.true)
        slots = round(settings.step_ms / settings.slot_ms)
        draws = self._rng.random((slots, len(self._others)))
        for one in self.contenders:
            self._feed_back(one, step * settings.step_ms)
            for slot, own in enumerate(draws, step * slots):
                if not settings.tdd or (slot + 1) % TDD_SLOTS:
                    self._transmit(one, slot, own)

    def restart_counts(self) -> None:
        for one in self.contenders:
            one.counts = Counts()

    def _feed_back(self, one: Contender, now_ms: int) -> None:
        settings, stations = self._settings, one.stations
        if one.instant or not now_ms % settings.period_ms:
            noise = (1 + self._others @ stations.activity) * settings.sharing
            waiting = np.isinf(one.finished_ms)
            for cohort, report in list(one.reporters.items()):
                if not (own := waiting[cohort.ues]).any():
                    del one.reporters[cohort]
                    continue
                csi, bits = report(noise[cohort.ues])
                arrival_ms = now_ms + (0 if one.instant else settings.delay_ms)
                one.on_the_way.append((arrival_ms, cohort.ues, csi))
                one.counts.uplink_bits += bits[own].sum()
            ranks = stations.rank[: self.joined][waiting[: self.joined]]
            one.counts.ranks += np.bincount(ranks, minlength=1 + MAX_RANK)
        while one.on_the_way and one.on_the_way[0][0] <= now_ms:
            stations.learn(*one.on_the_way.popleft()[1:])

    def _transmit(self, one: Contender, slot: int, draws: np.ndarray) -> None:
        stations, counts, delivered = one.stations, one.counts, one.stations.queues.delivered
        before, lost = delivered.sum(), stations.transmit(slot, draws)
        done = (delivered >= self._size) & np.isinf(one.finished_ms)
        one.finished_ms[done] = (slot + 1) * self._settings.slot_ms
        counts.bits += delivered.sum() - before
        counts.cell_slots += len(stations.activity)
        counts.busy_slots += int(np.count_nonzero(stations.grants.counts))
        counts.layers += stations.grants.counts.sum()
        counts.blocks += len(lost)
        counts.lost_blocks += lost.sum()


def play(
    run: DropRun,
    arrivals_ms: np.ndarray,
    settings: RunSettings,
    window: Window,
    tick: Callable[[int], object],
) -> list[Counts]:
    """Each scheme's counts. `tick` hears of the milliseconds that are done.

    A file's throughput is its bits over the time from its arrival to its end, or to the drop's.
    """
    for step, now_ms in enumerate(range(0, window.end, settings.step_ms)):
        if now_ms == window.warm_up:
            run.restart_counts()
            before = [one.stations.queues.delivered.copy() for one in run.contenders]
        if not now_ms % settings.period_ms:
            run.admit(int(arrivals_ms.searchsorted(now_ms, "right")) - run.joined, step)
        run.step(step)
        tick(settings.step_ms)
    scored = (arrivals_ms >= window.warm_up) & (arrivals_ms < window.last_file)
    for one, earlier in zip(run.contenders, before, strict=True):
        bits = one.stations.queues.delivered - earlier
        taken_ms = one.finished_ms.clip(max=window.end) - arrivals_ms.clip(min=window.warm_up)
        own = scored if settings.files else np.s_[:]
        one.counts.user_mbps = bits[own] / taken_ms[own] / 1000
    return [one.counts for one in run.contenders]


def _conjugates(channels: np.ndarray) -> np.ndarray:
    """(link, frequency, rx, tx) as `Air` holds them."""
    return planar(channels.conj().transpose(0, 2, 3, 1))
