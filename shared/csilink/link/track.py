"""What UEs know of their own channels, now and some periods on."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from csilink.channel.measured import measured
from csilink.channel.observation import Geometry, Observation, observe_levelled
from csilink.panel import Panel
from csilink.tracking.denoise import estimation_snr_db
from csilink.tracking.tracker import Tracker


class Track:
    """One UE's last estimate; and its tracker, from the first step on that needs one.

    The tracker has the measured frequencies alone, and starts afresh when they are other ones.
    """

    def __init__(self, shape: tuple[int, ...], panel: Panel) -> None:
        self.last, self._panel = np.zeros(shape, np.complex64), panel
        self.tracker: Tracker | None = None
        self._exact, self._measured = True, np.zeros(shape[0], bool)
        self.snr_db = math.nan

    @staticmethod
    @lru_cache(maxsize=64)
    def bytes_for(shape: tuple[int, ...], tracked: bool) -> int:
        return 8 * math.prod(shape) + (Tracker.bytes_for(shape) if tracked else 0)

    def update(self, estimate: np.ndarray | None, snr_db: float | None, predicts: bool) -> None:
        """As `Tracker.update`. An SNR of NaN is found, and is then the last estimate's `snr_db`."""
        self._exact = estimate is not None and snr_db is None
        if self.tracker is None and (predicts or not self._exact):
            self._follow(self.last, None)
        if estimate is not None:
            self.last[:], self.snr_db = estimate, math.nan if snr_db is None else snr_db
        if snr_db is not None and math.isnan(snr_db) and math.isnan(self.snr_db):
            self.snr_db = snr_db = estimation_snr_db(self.last[None], self._panel, "auto").item()
        if self.tracker and estimate is None:
            self.tracker.update(None, snr_db)
        elif self.tracker and estimate is not None:
            self._follow(estimate, snr_db)

    def predict(self, aheads: Sequence[float]) -> np.ndarray:
        """(ahead, frequency, rx, tx). An exact estimate is the present, tracked or not."""
        present = self._exact and not aheads[0]
        if self.tracker is None or (present and len(aheads) == 1):
            return self.last[None]
        future = tracked = self.tracker.predict(aheads)
        if tracked.shape[1] < len(self.last):
            future = np.zeros((len(aheads), *self.last.shape), np.complex64)
            future[:, self._measured] = tracked
        if present:
            future[0] = self.last
        return future

    def _follow(self, estimate: np.ndarray, snr_db: float | None) -> None:
        there = measured(estimate)
        if not (count := np.count_nonzero(there)):
            there = ~there
        own = estimate[there] if 0 < count < len(there) else estimate
        if self.tracker is None or there.tobytes() != self._measured.tobytes():
            self.tracker, self._measured = Tracker(own.shape, self._panel), there
        self.tracker.update(own, snr_db)


def foresee(
    tracks: Sequence[Track], aheads: Sequence[float], geometry: Geometry, rank: int
) -> list[Observation]:
    """Observe these UEs' levelled channels so many periods after their last estimates."""
    each = [track.predict(aheads) for track in tracks]
    future = np.stack(each, axis=1) if each[1:] else each[0][:, None]
    return [observe_levelled(channels, geometry, rank) for channels in future]
