"""Run every scheme, slot by slot, on the same few cells."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from csilink.channel.eigen import MAX_RANK
from csilink.channel.observation import observe
from csilink.channel.subbands import Edges
from csilink.evaluation.schemes import CodecScheme
from csilink.link.csi import Csi
from csilink.link.loopback import Outlook
from csilink_sim.air import heard_sinr, zero_forcing
from csilink_sim.blocks import Blocks
from csilink_sim.counts import Counts
from csilink_sim.feedback import Ideal, reporter
from csilink_sim.links import Links
from csilink_sim.scheduler import Scheduler
from csilink_sim.settings import RunSettings

# The outer loop's step after a NACK falls from the first to the last while the cell warms up.
_FIRST_STEP_DB, _LAST_STEP_DB = 4.0, 0.5
_READ_STEPS = 10
_MOST_PILOT_SNR_DB = 100


@dataclass
class Drops:
    """Some drops, each of `ues` links in turn. `scale` brings channels to unit noise."""

    links: Links
    numbers: range
    settings: RunSettings
    scale: float
    snr: np.ndarray

    def __post_init__(self) -> None:
        ues, seed = self.settings.ues, self.settings.seed
        self._rngs = [np.random.default_rng([seed, number]) for number in self.numbers]
        self._own = range(self.numbers.start * ues, self.numbers.stop * ues)
        snr_db = 10 * np.log10(self.snr[self._own].clip(min=1e-30)) + self.settings.pilot_db
        self._pilot_snr_db = snr_db.clip(-_MOST_PILOT_SNR_DB, _MOST_PILOT_SNR_DB)
        shape = len(self._own), *self.links.read(range(1), range(1)).shape[2:]
        self.rank = min(self.settings.max_rank, shape[3])
        self.outlook = Outlook(shape, self.links.geometry, self.rank)

    def slots(self) -> Iterator[np.ndarray]:
        """Each slot's channels (link, frequency, rx, tx)."""
        for start in range(0, self.links.steps, _READ_STEPS):
            steps = range(start, min(start + _READ_STEPS, self.links.steps))
            block = self.links.read(self._own, steps)
            for step in range(len(steps)):
                channels = (block[:, step] * self.scale).astype(np.complex64)
                yield from repeat(channels, self.settings.step_ms)

    def draws(self) -> np.ndarray:
        """Uniform, one a link. A drop's numbers do not depend on which others run beside it."""
        return np.concatenate([rng.random(self.settings.ues) for rng in self._rngs])

    def estimate(self, true: np.ndarray) -> None:
        """Give the UEs noisy estimates. One track of each serves every scheme."""
        shape = self.settings.ues, *true.shape[1:], 2
        noise = np.concatenate([rng.standard_normal(shape, np.float32) for rng in self._rngs])
        deviation = np.sqrt(self.snr[self._own] * 10 ** (-self._pilot_snr_db / 10) / 2)
        noise *= (deviation * true.any(axis=(1, 2, 3))).astype(np.float32).reshape(-1, 1, 1, 1, 1)
        self.outlook.update(true + noise.view(np.complex64)[..., 0], self._pilot_snr_db)


def run(
    drops: Drops,
    schemes: Sequence[CodecScheme | Ideal],
    warm_up_ms: int,
    tick: Callable[[int], object],
) -> Counts:
    """`tick` hears of the slots of drops that are done."""
    settings, geometry, cells = drops.settings, drops.links.geometry, len(drops.numbers)
    ues, counts = settings.ues, Counts.zeros(len(schemes), cells, settings.ues)
    reporters = [reporter(scheme, drops.outlook, settings) for scheme in schemes]
    schedulers = [Scheduler(ues, settings.mode == "mu") for _ in range(len(schemes) * cells)]
    blocks = Blocks(len(schedulers), ues, geometry.subbands * settings.subband_khz)
    on_the_way: list[deque[tuple[int, Csi]]] = [deque() for _ in schemes]
    ranks = np.zeros((len(schemes), cells, ues), np.int64)

    for slot, true in enumerate(drops.slots()):
        counted, due = slot >= warm_up_ms, slot % settings.period_ms == 0
        seen, unheard = observe(true, geometry, drops.rank), np.zeros(len(true), bool)
        if due:
            drops.estimate(true)
            unheard = drops.draws() < settings.loss
        for row, (scheme, report) in enumerate(zip(schemes, reporters, strict=True)):
            instant = isinstance(scheme, Ideal) and scheme.instant
            if slot % (settings.step_ms if instant else settings.period_ms) == 0:
                csi, bits = report(seen, unheard)
                on_the_way[row].append((slot + (0 if instant else settings.delay_ms), csi))
                if counted:
                    counts.uplink_bits[row] += bits.reshape(cells, ues).mean(axis=1)
                    counts.reports[row] += 1
            if on_the_way[row] and on_the_way[row][0][0] == slot:
                csi = on_the_way[row].popleft()[1]
                ranks[row] = csi.rank.reshape(cells, ues)
                for cell in range(cells):
                    schedulers[row * cells + cell].hear(csi[cell * ues : (cell + 1) * ues])

        by_cell = list(true.reshape(cells, ues, *true.shape[1:])) * len(schemes)
        likely, sinr, layers = _transmit(schedulers, by_cell, geometry.edges, blocks.offset_db)
        step_db = np.interp(slot, [0, warm_up_ms], [_FIRST_STEP_DB, _LAST_STEP_DB])
        draws = np.tile(drops.draws().reshape(cells, ues), (len(schemes), 1))
        delivered, lost = blocks.send(likely, sinr, layers, draws, float(step_db))
        if counted:
            totals = counts.bits, counts.blocks, counts.lost_blocks, counts.layers
            for total, now in zip(totals, (delivered, layers > 0, lost, layers), strict=True):
                total += now.reshape(*total.shape, -1).sum(axis=-1)
            counts.ranks[:] += (ranks[..., None] == np.arange(1 + MAX_RANK)).sum(axis=2)
        tick(cells)
    return counts


def _transmit(
    schedulers: list[Scheduler], channels: list[np.ndarray], edges: Edges, offset_db: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cell and UE: the SINR that the BS expects, the true ones, and how many layers."""
    likely, layers = np.zeros(offset_db.shape), np.zeros(offset_db.shape, np.int64)
    cells, ues = offset_db.shape
    sinr = np.zeros((cells, edges[-1], ues, MAX_RANK))
    for cell, scheduler in enumerate(schedulers):
        grant = scheduler.grant(offset_db[cell])
        if not len(grant.ues):
            continue
        beams = scheduler.precoders[grant.ues, :, :, grant.layers].transpose(1, 2, 0)
        if scheduler.together:
            beams = zero_forcing(beams)
        heard = heard_sinr(channels[cell][grant.ues], edges, beams)
        sinr[cell][:, grant.ues, grant.layers] = heard
        layers[cell] = np.bincount(grant.ues, minlength=ues)
        logs = np.bincount(grant.ues, np.log(grant.sinr), ues)
        likely[cell] = np.exp(logs / np.maximum(layers[cell], 1)) * (layers[cell] > 0)
    return likely, sinr, layers
