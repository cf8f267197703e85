"""Follow many UEs' channel estimates over time, to denoise them and to predict them."""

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


class Predictor:
    """Takes one estimate a period of every UE. It is told neither the period nor any speed.

    Each estimate is aligned with the one that was expected, so its timing and its phase are free to
    jump. A UE that jumps to another place, or whose channel is all zero, starts afresh.
    """

    def __init__(self, shape: tuple[int, ...], panel: Panel) -> None:
        ues, taps, rx, _ = shape
        branches, beams = rx * panel.polarisations, panel.elements
        self._panel, self._slot = panel, 0
        self._links = Link(
            np.zeros((ues, taps, HISTORY, branches, beams), np.complex64),
            np.zeros((ues, taps, branches, beams), np.complex64),
            np.zeros((ues, taps, beams), np.float32),
        )
        self._bases = Bases.blank(ues, taps, panel)
        self._counts, self._scales = np.zeros(ues, np.int64), np.ones(ues)

    @staticmethod
    def bytes_for(shape: tuple[int, ...]) -> int:
        """About what a predictor of these channels holds."""
        return (HISTORY + 2) * 8 * int(np.prod(shape, dtype=object))

    def restart(self, mask: np.ndarray) -> None:
        self._counts[mask] = 0

    def step(
        self, estimates: np.ndarray, snr_db: float | np.ndarray | None, aheads: Sequence[float]
    ) -> list[np.ndarray]:
        """The channels so many periods after these estimates, each up to a phase and a delay.

        estimates: finite complex64 (ue, frequency, rx, tx), in the panel's port order.
        snr_db: as for `denoise`; None takes them as exact.
        """
        links, counts, (ues, taps, _, _) = self._links, self._counts, estimates.shape
        self._slot = (self._slot + 1) % HISTORY
        unit, amplitudes = normalised(estimates)
        levels = amplitudes / self._scales
        counts[(levels < 1 / _MOST_GAIN) | (levels > _MOST_GAIN)] = 0
        scaled = unit * np.minimum(levels, _MOST_GAIN).astype(np.float32)[:, None, None, None]
        aligned = align(scaled, self._bases, links.expected, links.error)
        _admit(links, self._slot, counts, aligned, levels)
        if len(new := np.flatnonzero((counts == 0) & (amplitudes > 0))):
            links.past[new], counts[new], self._scales[new] = 0, 1, amplitudes[new]
            links.past[new, :, self._slot] = self._rebase(new, unit[new])
        early = (counts & (counts - 1) == 0) & (counts < _REBASE_STEPS)
        for ue in np.flatnonzero((counts > 1) & (early | (counts % _REBASE_STEPS == 0)))[:, None]:
            past = links.past[ue].reshape(1, taps, -1, self._panel.elements)
            channels, gain = normalised(self._bases.part(ue).synthesise(past))
            filled = np.sqrt(min(counts[ue[0]], HISTORY) / HISTORY)
            links.past[ue] = self._rebase(ue, channels).reshape(links.past[0].shape) * filled
            self._scales[ue] *= gain / filled
        shares = np.zeros(ues) if snr_db is None else noise_share(snr_db, ues)
        out = np.zeros((ues, taps, len(aheads), *links.past.shape[3:]), np.complex64)
        _forecast_all(links, self._slot, counts, shares, np.array(aheads, float), out)
        channels = self._bases.synthesise(out.reshape(ues, taps, -1, self._panel.elements))
        channels = channels.reshape(ues, taps, len(aheads), *estimates.shape[2:])
        scales = self._scales.astype(np.float32)[:, None, None, None]
        return [channels[:, :, index] * scales for index in range(len(aheads))]

    def _rebase(self, ues: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """Fit these UEs' bases to their channels, and give those in the new bases."""
        bases = Bases.of(channels, self._panel)
        for kept, new in zip(self._bases, bases, strict=True):
            if kept is not None:
                kept[ues] = new
        return bases.analyse(channels)


@kernel
def _admit(
    links: Link, slot: int, counts: np.ndarray, estimates: np.ndarray, levels: np.ndarray
) -> None:
    """Add each estimate, of amplitude `levels`, to its link's past; or reset a link that jumped."""
    ues, taps, branches, beams = estimates.shape
    for ue in range(ues):
        if not counts[ue]:
            continue
        new, expected, error = estimates[ue], links.expected[ue], links.error[ue]
        surprise, missed = 0.0, np.empty(beams, np.float32)
        for tap in range(taps):
            missed.fill(0)
            for branch in range(branches):
                for beam in range(beams):
                    value = new[tap, branch, beam]
                    links.past[ue, tap, slot, branch, beam] = value
                    value -= expected[tap, branch, beam]
                    missed[beam] += value.real * value.real + value.imag * value.imag
            for beam in range(beams):
                surprise += max(missed[beam] - _PLAUSIBLE * branches * error[tap, beam], 0.0)
        jumped = surprise > _JUMP_SHARE * new.size * levels[ue] ** 2
        counts[ue] = 0 if jumped else counts[ue] + 1


@kernel
def _forecast_all(
    links: Link,
    slot: int,
    counts: np.ndarray,
    noise_shares: np.ndarray,
    aheads: np.ndarray,
    out: np.ndarray,
) -> None:
    for ue in range(len(counts)):
        if counts[ue]:
            link = Link(links.past[ue], links.expected[ue], links.error[ue])
            forecast(link, slot, min(counts[ue], HISTORY), noise_shares[ue], aheads, out[ue])
