"""Follow a batch of UEs that share one clock."""

from collections.abc import Sequence

import numpy as np

from csilink.panel import Panel
from csilink.tracking.tracker import Tracker


class Predictor:
    """A `Tracker` for each UE of estimates (ue, frequency, rx, tx)."""

    def __init__(self, shape: tuple[int, ...], panel: Panel) -> None:
        self._shape, self._panel = shape[1:], panel
        self._trackers = [Tracker(shape[1:], panel) for _ in range(shape[0])]

    @staticmethod
    def bytes_for(shape: tuple[int, ...]) -> int:
        return shape[0] * Tracker.bytes_for(shape[1:])

    def restart(self, mask: np.ndarray) -> None:
        for ue in np.arange(len(self._trackers))[mask]:
            self._trackers[ue] = Tracker(self._shape, self._panel)

    def step(
        self, estimates: np.ndarray, snr_db: float | np.ndarray | None, aheads: Sequence[float]
    ) -> list[np.ndarray]:
        """The channels so many periods after these estimates."""
        out = np.empty((len(aheads), *estimates.shape), np.complex64)
        snrs_db = np.full(len(estimates), snr_db)
        for ue, tracker in enumerate(self._trackers):
            tracker.update(estimates[ue], snrs_db[ue])
            out[:, ue] = tracker.predict(aheads)
        return list(out)
