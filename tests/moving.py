"""UEs that move, and a small codec with memory that notices any state which is not its own."""

from functools import cache

import numpy as np

from csilink.bits import Bits, pack, unpack
from csilink.codecs.base import ArrayCodec, Budget, Coded, Memory, pairing_id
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


class Chained(ArrayCodec):
    """Each layer's best port. A state is a hash of all reports so far, and a report carries that
    of the state which it needs."""

    name, pairing_id = "chained", pairing_id("best ports")
    panel, subbands, max_rank = Panel.of(PANEL), 13, 2
    memory = Memory("chained ports", np.zeros(1, np.int64))

    def budget(self, rank):
        return Budget(22 + 5 * rank, 32, 64)

    def report_length(self, padded, rank):
        return len(padded)

    def write(self, vectors, bits, effort, past, decode):
        ages = known = np.zeros(len(vectors), np.int64)
        if past and not past.restart:
            ages = self.used(vectors, past.ages)
            known = np.where(ages > 0, past.states[:, 0, 0], 0)
        fields = np.column_stack([ages, known, abs(vectors).sum(axis=2).argmax(axis=2)])
        written = pack(fields, [5, 16] + [5] * vectors.shape[1])
        written = np.pad(written, [(0, 0), (0, bits - written.shape[1])])
        return self.read(Bits.filling(written), vectors.shape[1], past)

    def used(self, vectors, ages):
        return ages

    def read(self, bits, rank, past):
        ages, known, *ports = unpack(bits.values, [5, 16] + [5] * rank).T
        columns = np.eye(32, dtype=np.complex64)[np.transpose(ports)][:, :, None].repeat(13, axis=2)
        if not past:
            return Coded(bits, columns)
        held = (ages > 0) & (ages == past.ages)
        assert np.array_equal(known[held], past.states[held, 0, 0]), "the wrong state"
        after = (known * 31 + sum(ports) + 7 * ages + rank) % 65521
        return Coded(bits, columns, np.zeros_like(past.states) + after[:, None, None], ages)


def ages(reports, start=1):
    """Those that reports of `Chained` name, behind their check."""
    return [int(report[start : start + 5], 2) for report in reports]
