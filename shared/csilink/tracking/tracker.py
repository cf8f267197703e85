"""Follow one UE's channel estimates over time, to denoise them and to predict them."""

import math
from collections.abc import Sequence

import numpy as np

from csilink.kernels.lanes import padded
from csilink.panel import Panel
from csilink.tracking.align import admit
from csilink.tracking.autoregression import ORDER
from csilink.tracking.denoise import noise_share, normalised
from csilink.tracking.forecast import forecast
from csilink.tracking.history import SLOTS, Moment, begin, new_history, rebase, shapes
from csilink.tracking.klt import LARGEST_KLT, Bases, tap_count
from csilink.tracking.learning import learn
from csilink.tracking.trust import MOST_TRIALS, Trust

# Predictions are scored at so many frequencies at most.
_TRIAL_FREQUENCIES = 8
# More than Python's own objects take.
_OBJECT_BYTES = 8192
_SCRATCH_GRIDS, _MOST_SCRATCH_BYTES = 16, 31 << 20


class Tracker:
    """Takes one estimate a period of one UE. It is told neither the period nor the speed.

    Each estimate is aligned with the one that was expected, so its timing, its gain and the phase
    of each receive chain are free to jump. A UE that jumps to another place starts afresh.

    The past is kept at the longest stride that meets every estimate: a UE that has only every other
    one is tracked at twice the period. Other gaps are filled with what was expected.

    shape: (frequency, rx, tx).
    """

    def __init__(self, shape: tuple[int, ...], panel: Panel) -> None:
        frequencies, rx, _ = self._shape = shape
        self._rows, taps = panel.rows, tap_count(frequencies)
        self._history = new_history(taps, rx * panel.polarisations, panel.elements)
        # glibc gives freed memory back once it is twice the largest block that was ever freed. To
        # fault a step's scratch in again would take longer than the step. See mallopt(3).
        np.empty(min(_SCRATCH_GRIDS * self._history.present.nbytes, _MOST_SCRATCH_BYTES), np.uint8)
        self._bases: Bases
        self._forget()

    def _forget(self) -> None:
        self._now, self._trust = Moment(0, 0, 0.0, 0.0, 0j), Trust()
        # In periods: between two slots of the past, or 0 if not yet known; and since the newest.
        self._stride = self._elapsed = 0
        # From the past's units to the estimates'.
        self._scale = 1.0

    @staticmethod
    def bytes_for(shape: tuple[int, ...]) -> int:
        """At least what a tracker of such estimates ever holds, on any panel."""
        frequencies, rx, tx = map(int, shape)
        layouts = (shapes(tap_count(frequencies), rx * n, -(-tx // n)) for n in (1, 2))
        history = max(sum(map(math.prod, arrays)) for arrays in layouts)
        bases = 2 * (min(frequencies, LARGEST_KLT) ** 2 + tx * padded(tx))
        trials = 2 * MOST_TRIALS * min(frequencies, _TRIAL_FREQUENCIES) * tx
        return 4 * history + 8 * (bases + trials) + _OBJECT_BYTES

    def update(self, estimate: np.ndarray | None, snr_db: float | None) -> None:
        """One period has passed.

        estimate: finite complex64, in the panel's port order. None if it is missing: the UE keeps
            its memory. All zero if the UE is idle: it forgets.
        snr_db: as for `denoise`; None takes the estimate as exact.
        """
        self._elapsed += 1
        if estimate is None:
            return
        [unit], [amplitude] = normalised(estimate[None])
        if not amplitude:
            self._forget()
            return
        stride = math.gcd(self._stride, self._elapsed) if self._now.length else 0
        if self._stride not in (0, stride):
            self._forget()
        steps, self._stride, self._elapsed = self._elapsed // (stride or 1), stride, 0
        count, rebased = self._take(unit, amplitude, steps)
        share = 0.0 if snr_db is None else float(noise_share(snr_db))
        self._now = learn(self._history, self._now, count, rebased, share)
        every = -(-len(unit) // _TRIAL_FREQUENCIES)

        def trial(strides: list[int]) -> np.ndarray:
            return self._forecast(strides, [1.0] * len(strides), 1.0, every)

        self._trust.update(steps, count, unit[::every], trial)

    def predict(self, aheads: Sequence[float]) -> np.ndarray:
        """The channel so many periods after the last update. Asking changes no later result.

        Returns complex64 (ahead, frequency, rx, tx), at the gain of the last estimate but not in
        its phases or timing; all zero if there is no past.
        """
        if not self._now.length:
            return np.zeros((len(aheads), *self._shape), np.complex64)
        stride = self._stride or 1
        strides = [(ahead + min(self._elapsed, SLOTS * stride)) / stride for ahead in aheads]
        return self._forecast(strides, list(map(self._trust.of, strides)), self._scale, 1)

    def _take(self, unit: np.ndarray, amplitude: float, steps: int) -> tuple[int, bool]:
        """Add an estimate to the past. Returns its length, and whether the bases are new."""
        history, now, rx = self._history, self._now, self._shape[1]
        unit, gain = unit.reshape(len(unit), -1, history.beams), 0.0
        if now.length and steps <= ORDER:
            gain = admit(history, self._bases, now, unit, rx, steps, amplitude / self._scale)
        if not gain:
            self._bases, self._scale = begin(history, unit, self._rows), amplitude
            self._stride = 0 if now.length else self._stride
            return 1, True
        count, self._scale = now.length + steps, amplitude / gain
        if _era(count) == _era(now.length):
            return count, False
        self._bases, level = rebase(history, self._bases, count, self._rows)
        self._scale *= level
        return count, True

    def _forecast(
        self, strides: Sequence[float], trusts: list[float], scale: float, every: int
    ) -> np.ndarray:
        asked = np.array(strides, float), np.array(trusts, float)
        channels = forecast(self._history, self._bases, self._now, *asked, scale, every)
        return channels.reshape(*channels.shape[:2], *self._shape[1:])


def _era(count: int) -> int:
    """Bases are fitted again when this changes: at 2, 4, 8 and 16 slots, and at every full past."""
    return min(count, SLOTS - 1).bit_length() + count // SLOTS
