"""Follow one UE's channel estimates over time, to denoise them and to predict them."""

from collections.abc import Sequence

import numpy as np

from csilink.kernels.jit import kernel
from csilink.panel import Panel
from csilink.tracking.align import align
from csilink.tracking.denoise import noise_share, normalised
from csilink.tracking.forecast import Link, forecast
from csilink.tracking.klt import Bases

HISTORY = 32
# A link's bases are fitted again after 2, 4 and 8 estimates, and then after each so many.
_REBASE_STEPS = 16
# A UE has jumped if errors beyond so many times their variance hold this share of its power.
_PLAUSIBLE, _JUMP_SHARE = 4.0, 0.3
# Or if its amplitude has changed by this factor since its bases were fitted.
_MOST_GAIN = 1e3


class Tracker:
    """Takes one estimate a period of one UE. It is told neither the period nor the speed.

    Each estimate is aligned with the one that was expected, so its timing and its phase are free to
    jump. A UE that jumps to another place, or whose channel is all zero, starts afresh.

    shape: (frequency, rx, tx).
    """

    def __init__(self, shape: tuple[int, ...], panel: Panel) -> None:
        taps, rx, _ = shape
        branches, beams = rx * panel.polarisations, panel.elements
        self._shape, self._panel = shape, panel
        self._link = Link(
            np.zeros((taps, HISTORY, branches, beams), np.complex64),
            np.zeros((taps, branches, beams), np.complex64),
            np.zeros((taps, beams), np.float32),
        )
        self._bases = Bases.blank(1, taps, panel)
        self._slot, self._count, self._scale, self._noise_share = 0, 0, 1.0, 0.0

    @staticmethod
    def bytes_for(shape: tuple[int, ...]) -> int:
        """At least what a tracker of such estimates ever holds."""
        frequencies, rx, tx = map(int, shape)
        return 8 * ((HISTORY + 2) * frequencies * rx * tx + tx * tx + min(frequencies, 32) ** 2)

    def update(self, estimate: np.ndarray | None, snr_db: float | None) -> None:
        """One period has passed.

        estimate: finite complex64, in the panel's port order. None if it is missing: the UE keeps
            its memory. All zero if the UE is idle: it forgets.
        snr_db: as for `denoise`; None takes the estimate as exact.
        """
        link, self._slot = self._link, (self._slot + 1) % HISTORY
        if estimate is not None:
            self._noise_share = 0.0 if snr_db is None else noise_share(snr_db, 1)[0]
            self._take(estimate)
        elif self._count:
            link.past[:, self._slot], self._count = link.expected, self._count + 1
        if count := self._count:
            early = count & (count - 1) == 0 and 1 < count < _REBASE_STEPS
            if early or count % _REBASE_STEPS == 0:
                past = link.past.reshape(1, len(link.past), -1, self._panel.elements)
                channels, gain = normalised(self._bases.synthesise(past))
                filled = np.sqrt(min(count, HISTORY) / HISTORY)
                link.past[:] = self._rebase(channels).reshape(link.past.shape) * filled
                self._scale *= gain[0] / filled
            self._forecast(link, ())

    def predict(self, aheads: Sequence[float]) -> np.ndarray:
        """The channel so many periods after the last update, each up to a phase and a delay.

        Returns complex64 (ahead, frequency, rx, tx), in the estimates' units; zero with no past.
        """
        if not self._count:
            return np.zeros((len(aheads), *self._shape), np.complex64)
        link, taps = self._link, self._shape[0]
        out = self._forecast(Link(link.past, link.expected.copy(), link.error.copy()), aheads)
        each = (self._bases.synthesise(out[None, :, index]) for index in range(len(aheads)))
        channels = np.array([*each], np.complex64).reshape(len(aheads), taps, *self._shape[1:])
        return channels * np.float32(self._scale)

    def _take(self, estimate: np.ndarray) -> None:
        link = self._link
        unit, amplitudes = normalised(estimate[None])
        level = amplitudes[0] / self._scale
        if self._count and 1 / _MOST_GAIN <= level <= _MOST_GAIN:
            scaled = unit * np.float32(level)
            [new] = align(scaled, self._bases, link.expected[None], link.error[None])
            link.past[:, self._slot] = new
            if not _jumped(new, link.expected, link.error, level):
                self._count += 1
                return
        self._count = int(amplitudes[0] > 0)
        if self._count:
            link.past[:], self._scale = 0, amplitudes[0]
            link.past[:, self._slot] = self._rebase(unit)[0]

    def _rebase(self, channels: np.ndarray) -> np.ndarray:
        """Fit the bases to these channels, and give those in the new bases."""
        self._bases = Bases.of(channels, self._panel)
        return self._bases.analyse(channels)

    def _forecast(self, link: Link, aheads: Sequence[float]) -> np.ndarray:
        taps, _, branches, beams = link.past.shape
        out = np.zeros((taps, len(aheads), branches, beams), np.complex64)
        count = min(self._count, HISTORY)
        forecast(link, self._slot, count, self._noise_share, np.array(aheads, float), out)
        return out


@kernel
def _jumped(new: np.ndarray, expected: np.ndarray, error: np.ndarray, level: float) -> bool:
    """Whether an estimate of amplitude `level` is too far from the expected one to be its next."""
    taps, branches, beams = new.shape
    surprise, missed = 0.0, np.empty(beams, np.float32)
    for tap in range(taps):
        missed.fill(0)
        for branch in range(branches):
            for beam in range(beams):
                value = new[tap, branch, beam] - expected[tap, branch, beam]
                missed[beam] += value.real * value.real + value.imag * value.imag
        for beam in range(beams):
            surprise += max(missed[beam] - _PLAUSIBLE * branches * error[tap, beam], 0.0)
    return bool(surprise > _JUMP_SHARE * new.size * level**2)
