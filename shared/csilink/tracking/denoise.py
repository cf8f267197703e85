"""Take the noise out of a channel estimate, by a Wiener gain on each of its beams and taps."""

import numpy as np

from csilink.channel.measured import measured
from csilink.kernels.jit import kernel, subroutine
from csilink.kernels.lanes import LANES, load, power, spread, store, total
from csilink.options import MOST_SNR_DB, EstimationSnr
from csilink.panel import Panel
from csilink.tracking.klt import analyse, fit_bases, to_elements, to_frequencies
from csilink.tracking.noise_floor import found_snr_db

# How far a coefficient's power strays from the product of its beam's and its tap's, as a share.
_SPREAD = 1.3
# A power so many standard deviations over that of noise alone is believed, whatever the product.
_CERTAIN = 3.0
# Powers that are only estimated call for more caution than Wiener's: the noise counts this often.
CAUTION = 1.3
# Bases fitted to the estimate spread even equal powers, by this many times their own variance.
_CHANCE = 1.5
# No power is taken to be under this share of the noise's, so that no live channel becomes zero.
_FLOOR = 1e-3


def denoise(channels: np.ndarray, panel: Panel, snr_db: np.ndarray | EstimationSnr) -> np.ndarray:
    """The likely true channels, in the estimates' own units.

    Frequencies that were not measured stay zero, and the others are taken to lie side by side.

    channels: finite complex64 (report, frequency, rx, tx), in the panel's port order.
    snr_db: the true channel's mean power in an entry over the noise's; one, or one for each report.
        It is found where it is "auto" or NaN.
    """
    return denoised(channels, panel, snr_db)[0]


def estimation_snr_db(
    channels: np.ndarray, panel: Panel, told: np.ndarray | EstimationSnr
) -> np.ndarray:
    """Each estimate's SNR in an entry, as `denoise` is `told` it or finds it."""
    return denoised(channels, panel, told, clean=False)[1]


def denoised(
    channels: np.ndarray, panel: Panel, told: np.ndarray | EstimationSnr, clean: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Both at once. The channels mean nothing unless they are to be `clean`."""
    levels = np.full(len(channels), np.nan if isinstance(told, str) else told, float)

    def whole(some: np.ndarray, own_levels: np.ndarray) -> np.ndarray:
        unit, amplitudes = normalised(some)
        by_branch = unit.reshape(*unit.shape[:2], -1, panel.elements)
        _denoise(by_branch, panel.rows, own_levels, amplitudes, clean)
        return unit

    if not clean and not np.isnan(levels).any():
        return channels, levels
    there = measured(channels)
    if there.size and there.all():
        return whole(channels, levels), levels
    out, live = np.zeros_like(channels), there.any(axis=1)
    levels[np.isnan(levels) & ~live] = MOST_SNR_DB
    for link in np.flatnonzero(live):
        out[link, there[link]] = whole(channels[None, link, there[link]], levels[link : link + 1])[
            0
        ]
    return out, levels


def noise_share(snr_db: float | np.ndarray) -> float | np.ndarray:
    """The noise's share of an estimate's power."""
    return 1 / (1 + 10 ** (snr_db / 10))


_noise_share = subroutine(noise_share)


def normalised(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel at a mean power of 1 an entry, and the root of the power that it had."""
    unit = np.array(channels, np.complex64, order="C")
    return unit, _normalise(unit.view(np.float32).reshape(len(unit), -1))


@kernel
def _normalise(parts: np.ndarray) -> np.ndarray:
    amplitudes = np.empty(len(parts))
    for link in range(len(parts)):
        # In float64, since the square of a weak link's entries is too small for float32.
        energy = 0.0
        for part in range(parts.shape[1]):
            energy += np.float64(parts[link, part]) ** 2
        amplitudes[link] = np.sqrt(2 * energy / parts.shape[1])
        scale = 1 / amplitudes[link] if energy else 0.0
        for part in range(parts.shape[1]):
            parts[link, part] *= scale
    return amplitudes


@kernel
def _denoise(
    channels: np.ndarray, rows: int, snr_db: np.ndarray, scales: np.ndarray, clean: bool
) -> None:
    """In place, as are the SNRs that are found."""
    links, frequencies, branches, beams = channels.shape
    for link in range(links):
        bases = fit_bases(channels[link], rows)
        coefficients = analyse(bases, channels[link])
        powers = np.zeros((len(coefficients), coefficients.shape[3]), np.float32)
        measure(coefficients, 1.0, powers)
        if np.isnan(snr_db[link]):
            snr_db[link] = found_snr_db(powers, frequencies, branches, beams)
        if clean:
            noise = float(_noise_share(snr_db[link])) * frequencies / len(coefficients)
            signal_powers(powers, beams, noise, float(branches), powers)
            shrink(coefficients, powers, noise)
            to_elements(bases, to_frequencies(bases, coefficients, 1), scales[link], channels[link])


@subroutine
def measure(grid: np.ndarray, share: float, powers: np.ndarray) -> None:
    """Move `powers` by this share toward a grid's, each the mean over its branches."""
    taps, branches, _, width = grid.shape
    for tap in range(taps):
        for beam in range(0, width, LANES):
            summed = spread(0.0)
            for branch in range(branches):
                summed += power(load(grid, tap, branch, beam))
            mean = load(powers, tap, beam) * (1 - share) + summed * (share / branches)
            store(mean, powers, tap, beam)


@subroutine
def shrink(coefficients: np.ndarray, signal: np.ndarray, noise: float) -> None:
    """c ← c · S / (S + N), with S the power of c that all branches share."""
    taps, branches, _, width = coefficients.shape
    for tap in range(taps):
        for beam in range(0, width, LANES):
            gain = load(signal, tap, beam) / (load(signal, tap, beam) + CAUTION * noise)
            for branch in range(branches):
                store(load(coefficients, tap, branch, beam) * gain, coefficients, tap, branch, beam)


@kernel
def signal_powers(
    powers: np.ndarray, beams: int, noise: float, samples: float, out: np.ndarray
) -> None:
    """From powers (tap, padded beam), each the mean of `samples` with this noise, to the signal's.

    The estimate is linear between the measured excess and the product of its tap's and its beam's,
    weighted by the inverse of each one's variance.
    """
    taps, width = powers.shape
    by_tap, by_beam, mean = np.zeros(taps, np.float32), np.zeros(width, np.float32), 0.0
    live, unit = np.zeros(width, np.float32), 1 / noise if noise else 0.0
    live[:beams].fill(1)
    for tap in range(taps):
        for beam in range(0, width, LANES):
            excess = load(powers, tap, beam) * unit - load(live, beam)
            by_tap[tap] += total(excess) / beams
            store(load(by_beam, beam) + excess * (1 / taps), by_beam, beam)
        by_tap[tap] = max(by_tap[tap], _FLOOR)
        mean += by_tap[tap] / taps
    flat = _flatness(by_tap, beams * samples) * _flatness(by_beam[:beams], taps * samples)
    chance = _CERTAIN / np.sqrt(samples) + _CERTAIN / samples
    for tap in range(taps):
        for beam in range(0, width, LANES):
            product = max(load(by_beam, beam), _FLOOR) * (by_tap[tap] / mean)
            excess = load(powers, tap, beam) * unit - 1
            ratio = (1 + product) / max(_SPREAD * product, excess - chance)
            trust = 1 / (1 + ratio * ratio * (1 / samples))
            own = max(product + trust * (excess - product), _FLOOR * min(product, 1))
            own = (own + flat * (mean - own)) * load(live, beam) * noise
            store(own if noise else load(powers, tap, beam), out, tap, beam)


@kernel
def _flatness(excesses: np.ndarray, samples: float) -> float:
    """The share of these powers' variance that chance explains: 1 if scattering is all around."""
    count, mean, variance = len(excesses), 0.0, 0.0
    for excess in excesses:
        mean += excess / count
    for excess in excesses:
        variance += (excess - mean) ** 2 / count
    chance = _CHANCE * (1 + max(mean, 0.0)) ** 2 / samples
    return chance / variance if variance > chance else 1.0
