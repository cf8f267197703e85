"""`simulate`: what `csilink simulate` runs."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csilink.channel.observation import Geometry
from csilink.codecs.base import Codec, Model
from csilink.errors import ChannelError, OptionError, counted, require_whole
from csilink.registry import ModelLike, load_model
from csilink_sim import traffic
from csilink_sim.assumptions import cell_assumptions, network_assumptions
from csilink_sim.drop import Drop, RaySum
from csilink_sim.lineup import PERIODS, CellRow, Contest, load_reference
from csilink_sim.links import Links
from csilink_sim.network import Network
from csilink_sim.play import Counts, DropRun, Window, play
from csilink_sim.results import Simulation
from csilink_sim.settings import CellSettings, RunSettings
from csilink_sim.srs import srs_snr_db
from csilink_sim.store import Store
from csilink_sim.summary import shortlist, summarise
from csilink_sim.workers import Tick, run_all

# Each holds its channels until the drop ends.
_MOST_UES = 8000
# A drop by its number, and when each of its UEs arrives.
Make = Callable[[int], tuple[Drop, np.ndarray]]
Job = Callable[[Tick], list[Counts]]


class Experiment(NamedTuple):
    """All that a process needs beside a drop."""

    channels: str
    models: Sequence[ModelLike | None]
    contest: Contest
    geometry: Geometry
    settings: RunSettings
    window: Window
    folder: Path | None

    def rows(self) -> list[CellRow]:
        return self.contest.rows(list(map(load_model, self.models)), self.geometry, self.settings)

    def store(self, drop: Drop) -> Store:
        panel, edges, _, correction = self.geometry
        setup = self.channels, panel, edges, correction and correction.id, self.settings
        return Store(self.folder, drop, self.steps, (setup, self.window))

    @property
    def steps(self) -> int:
        return self.window.end // self.settings.step_ms

    def play(
        self, drop: Drop, arrivals_ms: np.ndarray, rows: Sequence[int], tick: Tick
    ) -> list[Counts]:
        """The counts of these rows, which are the same whichever others run beside them."""
        every, played = self.rows(), 0
        schemes = [every[row].scheme for row in rows]

        def work(missing: list[int]) -> list[Counts]:
            nonlocal played
            some, played = [schemes[one] for one in missing], self.window.end
            run = DropRun(drop, some, self.geometry, self.settings, self.steps)
            return play(run, arrivals_ms, self.settings, self.window, tick)

        stored = self.store(drop).get([one.key for one in schemes], work)
        tick(self.window.end - played)
        return [Counts.of(one) for one in stored]


def simulate(
    links: Links | Network,
    cell: CellSettings | None = None,
    models: Sequence[ModelLike | None] = (None,),
    bits: Sequence[int] = (),
    baselines: bool = True,
    *,
    search: bool = False,
    every: int | None = None,
    workers: int = 1,
    resume: str | os.PathLike[str] | None = None,
) -> Simulation:
    """Run each model at each of `bits` a period, beside the codebooks and the bounds.

    Each run of `cell.ues` links is a drop. The first third of the time is a warm-up.

    search: try every model at each period, and every codebook at each combination too. A network
        does so in its first drop, and goes on with the best quarter of each family.
    every: the models report so many times the bits, at every so many periods.
    workers: processes, which import the calling script. Files, and models that are given as
        objects, take one.
    resume: a folder that keeps each finished drop, and from which later runs take it.
    """
    require_whole(1, workers=workers)
    network = links if isinstance(links, Network) else None
    settings = RunSettings.of(
        cell or CellSettings.checked(), links.step_ms, links.subband_khz, bool(network)
    )
    if settings.elements(links.geometry.subbands, links.geometry.panel.ports) <= 0:
        raise OptionError("CSI-RS would leave no room for data. Give a longer period.")
    window, periods = _timing(links.steps * links.step_ms, settings)
    contest = Contest(bits, baselines, search, every, periods, not network)
    folder = None if resume is None else Path(resume)
    experiment = Experiment(links.name, models, contest, links.geometry, settings, window, folder)
    rows = experiment.rows()
    if folder:
        folder.mkdir(exist_ok=True)
    if isinstance(links, Network):
        if settings.load:
            trial = links.drop(traffic.TRIAL_DROP, traffic.TRIAL_FILES * links.cells)
            scheme = load_reference(links.geometry, settings)
            find = partial(traffic.rate_for_load, trial, scheme, links.geometry, settings)
            (rate,) = experiment.store(trial).get(["rate"], lambda _: [find()])
            settings = settings.model_copy(update={"files_per_s": rate})
            experiment = experiment._replace(settings=settings)
        drops, make = links.drops, _network_drops(links, settings, window)
        assumed = network_assumptions(links, settings)
    else:
        drops, make, assumed = _cell_drops(links, settings)
        workers = workers if isinstance(links.read, RaySum) else 1
    if any(isinstance(model, Model | Codec) for model in models):
        workers = 1
    sinrs = []

    def jobs(numbers: range, parts: Sequence[Sequence[int]]) -> Iterator[Job]:
        for drop, arrivals_ms in map(make, numbers):
            sinrs.append(drop.sinr[drop.sinr > 0])
            yield from (partial(experiment.play, drop, arrivals_ms, part) for part in parts)

    def run(numbers: range, parts: Sequence[Sequence[int]], title: str) -> list[list[Counts]]:
        count = len(numbers) * len(parts)
        return run_all(jobs(numbers, parts), count * window.end, min(workers, count), title)

    chosen, by_drop = list(range(len(rows))), []
    if search and network:
        parts = [chosen[first::workers] for first in chosen[:workers]]
        found = dict(zip(chain(*parts), chain(*run(range(1), parts, "Searching")), strict=True))
        chosen = shortlist(rows, [found[row] for row in chosen], settings)
        by_drop.append([found[row] for row in chosen])
    by_drop += run(range(len(by_drop), drops), [chosen], "Simulating")
    if not any(len(counts[0].user_mbps) for counts in by_drop):
        raise OptionError("No file arrived in the time that is scored. Give more --ms.")
    results, gains, matches, reference = summarise([rows[row] for row in chosen], by_drop, settings)
    return Simulation(
        channels=links.name,
        panel=str(links.geometry.panel),
        subbands=links.geometry.subbands,
        drops=drops,
        median_snr_db=10 * np.log10(np.median(np.concatenate(sinrs))),
        warm_up_ms=window.warm_up,
        counted_ms=window.end - window.warm_up,
        settings=settings,
        assumed=assumed,
        results=results,
        gains=gains,
        matches=matches,
        cells=network.cells if network else 1,
        searched=search,
        reference=reference,
    )


def _timing(ms: int, settings: RunSettings) -> tuple[Window, list[int]]:
    """A drop's times, and the reporting periods that fit four times in what is counted.

    The counted time holds each of those a whole number of times, so all their bits are paid for.
    """
    total = ms // settings.period_ms
    if total // 3 * settings.period_ms <= settings.delay_ms:
        raise OptionError(
            f"{ms} ms are too short: no report would arrive in the first third, which is "
            f"the warm-up. Give at least {3 * (settings.late_periods + 1) * settings.period_ms} ms."
        )
    counted = total - total // 3
    periods = [every for every in PERIODS if 4 * every <= counted or every == 1]
    counted -= counted % periods[-1]
    marks = total - counted, total - counted // 4, total
    return Window(*(mark * settings.period_ms for mark in marks)), periods


def _network_drops(network: Network, settings: RunSettings, window: Window) -> Make:
    rate = (settings.files_per_s or 0) * network.cells
    if (ues := round(rate * window.end / 1000) or settings.ues * network.cells) > _MOST_UES:
        raise OptionError(
            f"A drop would have {ues:,} UEs, and {_MOST_UES:,} is the most. Give more drops, with "
            "fewer --ms or --ues."
        )

    def make(number: int) -> tuple[Drop, np.ndarray]:
        times = traffic.arrivals(number, rate, window.end, settings.seed) if rate else np.zeros(ues)
        drop = network.drop(number, len(times))
        if settings.tdd:
            drop = drop._replace(srs_snr_db=srs_snr_db(drop, network.power_dbm, settings))
        return drop, times

    return make


def _cell_drops(links: Links, settings: RunSettings) -> tuple[int, Make, list[str]]:
    """How many drops a lone cell's links make, each by its number, and what was assumed of them."""
    ues = settings.ues
    if (drops := links.ues // ues) < 2:
        raise OptionError(
            f"An interval needs two drops of {counted(ues, 'UE')}, and the channels have "
            f"{counted(links.ues, 'link')}. Give fewer UEs a drop (--ues)."
        )
    powers = links.powers()[: drops * ues]
    if not powers.any():
        raise ChannelError("Every channel is all zero, so there is nothing to send.")
    noise = settings.noise_power or np.median(powers[powers > 0]) / 10 ** (settings.snr_db / 10)
    gains, cells = powers.reshape(drops, ues, 1) / noise, np.zeros((ues, 1), np.int64)

    def make(number: int) -> tuple[Drop, np.ndarray]:
        reads = links.read, links.estimates
        return Drop(number, gains[number], cells, *reads, number * ues, noise**-0.5), np.zeros(ues)

    return drops, make, cell_assumptions(links, settings, powers)
