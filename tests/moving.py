"""UEs that move, and a small codec with memory that notices any state which is not its own."""

from functools import cache

import numpy as np

from csilink.bits import from_text, pack, to_text, unpack
from csilink.codecs.base import Budget, Codec, pairing_id
from csilink.codecs.memory import Memory
from csilink.panel import Panel
from csilink_data.paths import centres
from csilink_data.rays import Antennas, Rays, wavelengths
from csilink_data.sets import stored

PANEL = "8x2-dualpol"


@cache
def _rays():
    return Rays.from_paths(stored("sample"), np.random.default_rng(0))


def moving(times, kmh=3, ues=8, period_ms=5, panel=PANEL, subbands=13):
    """(ue, time, subband, rx, tx) of unit mean power, at these periods or so many."""
    times = np.arange(times) if np.ndim(times) == 0 else np.asarray(times)
    travelled = wavelengths(kmh, times * period_ms * 1e-3, 2e9)
    rays = _rays()[:: len(_rays()) // ues][:ues]
    channels = rays.sum(Antennas.usual(Panel.of(panel)), centres(subbands), travelled)
    return channels / np.sqrt((abs(channels) ** 2).mean(axis=(1, 2, 3, 4), keepdims=True))


class Chain(Memory):
    """A state is a hash of all reports so far, and a report carries that of the state it needs."""

    pairing_id, max_age = pairing_id("chained ports"), 18

    def blank(self, ues, layers):
        return np.zeros((ues, layers), np.int64)

    def write(self, vectors, bits, effort, states, ages):
        known = np.where(ages > 0, states[:, 0], 0)
        fields = np.column_stack([ages, known, abs(vectors).sum(axis=2).argmax(axis=2)])
        reports = to_text(pack(fields, self._widths(vectors.shape[1])))
        reports = [report.ljust(bits, "0") for report in reports]
        return reports, self.read(reports, vectors.shape[1], states)[1]

    def restart(self, vectors, bits, effort, layers):
        blank = self.blank(len(vectors), layers)
        return self.write(vectors, bits, effort, blank, blank[:, 0])

    def ages(self, reports):
        return unpack(from_text(reports), [5])[:, 0]

    def read(self, reports, rank, states):
        ages, known, *ports = unpack(from_text(reports), self._widths(rank)).T
        assert np.array_equal(known, np.where(ages > 0, states[:, 0], 0)), "the wrong state"
        after = (known * 31 + sum(ports) + 7 * ages + rank) % 65521
        columns = np.eye(32, dtype=np.complex64)[np.transpose(ports)][:, :, None].repeat(13, axis=2)
        return columns, after[:, None].repeat(states.shape[1], axis=1)

    def read_restart(self, reports, rank, layers):
        return self.read(reports, rank, self.blank(len(reports), layers))

    def _widths(self, rank):
        return [5, 16] + [5] * rank


class Chained(Codec):
    """Each layer's best port."""

    name, pairing_id = "chained", pairing_id("best ports")
    panel, subbands, max_rank, memory = Panel.of(PANEL), 13, 2, Chain()

    def budget(self, rank):
        return Budget(21 + 5 * rank, 32, 64)

    def encode(self, vectors, bits, effort):
        return self.memory.restart(vectors, bits, effort, 2)[0]

    def decode(self, reports, rank):
        return self.memory.read_restart(reports, rank, 2)[0]
