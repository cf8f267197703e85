"""What UEs know of their own channels, now and some periods on."""

import math
from collections.abc import Sequence

import numpy as np

from csilink.channel.observation import Geometry, Observation, observe
from csilink.panel import Panel
from csilink.tracking.tracker import Tracker


class Track:
    """One UE's last estimate; and its tracker, from the first step on that needs one."""

    def __init__(self, shape: tuple[int, ...], panel: Panel) -> None:
        self.last, self._panel = np.zeros(shape, np.complex64), panel
        self.tracker: Tracker | None = None
        self._exact = True

    @staticmethod
    def bytes_for(shape: tuple[int, ...], tracked: bool) -> int:
        return 8 * math.prod(shape) + (Tracker.bytes_for(shape) if tracked else 0)

    def update(self, estimate: np.ndarray | None, snr_db: float | None, predicts: bool) -> None:
        """As `Tracker.update`."""
        self._exact = estimate is not None and snr_db is None
        if self.tracker is None and (predicts or not self._exact):
            self.tracker = Tracker(self.last.shape, self._panel)
            self.tracker.update(self.last, None)
        if self.tracker:
            self.tracker.update(estimate, snr_db)
        if estimate is not None:
            self.last[:] = estimate

    def predict(self, aheads: Sequence[float]) -> np.ndarray:
        """(ahead, frequency, rx, tx). An exact estimate is the present, tracked or not."""
        present = self._exact and not aheads[0]
        if self.tracker is None or (present and len(aheads) == 1):
            return self.last[None]
        future = self.tracker.predict(aheads)
        if present:
            future[0] = self.last
        return future


def foresee(
    tracks: Sequence[Track], aheads: Sequence[float], geometry: Geometry, rank: int
) -> list[Observation]:
    """Observe these UEs' channels so many periods after their last estimates."""
    future, ordered = [track.predict(aheads) for track in tracks], geometry._replace(order=None)
    return [observe(np.array(channels), ordered, rank) for channels in zip(*future, strict=True)]
