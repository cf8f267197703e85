"""Find the ports' errors from the channels of some links, with no known direction or signal.

A plane wave correlates two elements by their displacement alone. So on an ideal array the entries
of a link's covariance R add up in phase within each lag d, and s_d = Σ_{i−j=d} R_ij is as large as
it can be. The fit turns the ports to raise the sharpness, Σ|s_d|² over lags and links. By Parseval
that is the sum of the squared powers of the link's beams.
"""

from typing import NamedTuple

import numpy as np

from csilink.panel import Panel

# A port this far under the median port counts as dead, and is raised by no more than this.
FLOOR_DB = -10.0
_ROUNDS, _SETTLED = 40, 1e-4
# The share of its last value that a port keeps in a step. Without it neighbours could trade places.
_DAMPING = 0.3
# How finely a phase ramp is searched for, in steps per beam.
_RAMP_STEPS = 16


class Errors(NamedTuple):
    """Of each port. Phases are in radians at the offset 0, and slopes in radians per offset."""

    gains_db: np.ndarray
    phases: np.ndarray
    slopes: np.ndarray

    def turns(self, offsets: np.ndarray) -> np.ndarray:
        """(frequency, 1, tx), which take the phases and the slopes out of channels."""
        angles = self.phases + offsets[:, None, None] * self.slopes
        return np.exp(-1j * angles).astype(np.complex64)

    def inverse(self, offsets: np.ndarray) -> np.ndarray:
        """The same, which take the gains out too."""
        return self.turns(offsets) / amplitudes(self.gains_db).astype(np.float32)


def amplitudes(gains_db: np.ndarray) -> np.ndarray:
    """What a correction divides by."""
    return 10 ** (np.maximum(gains_db, FLOOR_DB) / 20)


def fit_errors(
    links: np.ndarray, offsets: np.ndarray, panel: Panel, rounds: int = _ROUNDS
) -> Errors:
    """links: complex64 (link, frequency, row, tx) of like power, in the panel's port order.

    Each frequency of a link may have any phase of its own, as a decoded precoder has.
    `offsets` says where the frequencies lie. They rise in about even steps.
    """
    gains_db, lags = _gains_db(links), _Lags(panel)
    links = links / amplitudes(gains_db).astype(np.float32)
    errors = Errors(gains_db, np.zeros(panel.ports), _first_slopes(links, offsets))
    level = covariances(links * errors.turns(offsets))
    errors = errors._replace(phases=_first_phases(level, panel))
    last = 0.0
    for _ in range(rounds):
        turned = links * errors.turns(offsets)
        weights, sharp = lags.weights(covariances(turned))
        if sharp <= last * (1 + _SETTLED):
            break
        errors, last = _step(errors, turned, weights, offsets), sharp
    return Errors(gains_db, _least(errors.phases, panel), errors.slopes - errors.slopes.mean())


def sharpness(links: np.ndarray, panel: Panel) -> float:
    """What the fit raises."""
    return _Lags(panel).weights(covariances(links))[1]


def sharpened(links: np.ndarray, panel: Panel) -> np.ndarray:
    """What the other ports of an ideal array predict for each, up to scale."""
    return _predicted(links, _Lags(panel).weights(covariances(links))[0])


def covariances(links: np.ndarray) -> np.ndarray:
    """(link, tx, tx)."""
    rows = links.reshape(len(links), -1, links.shape[-1])
    return rows.conj().mT @ rows


class _Lags:
    """Both polarisations see the same beams, so their own lags count as one."""

    def __init__(self, panel: Panel) -> None:
        shape = panel.polarisations, panel.columns, panel.rows
        between = [axis[:, None] - axis for axis in np.indices(shape).reshape(3, -1)]
        lags = np.ravel_multi_index(between, [2 * side - 1 for side in shape], "wrap").ravel()
        self._by_lag, self._lag_of = np.argsort(lags), np.unique(lags, return_inverse=True)[1]
        self._starts = np.unique(lags[self._by_lag], return_index=True)[1]

    def weights(self, links: np.ndarray) -> tuple[np.ndarray, float]:
        """Covariances with s_d in the place of each entry, and their sharpness."""
        entries = links.reshape(len(links), -1).take(self._by_lag, axis=1)
        sums = np.add.reduceat(entries, self._starts, axis=1)
        # The lag 0 holds the noise, and no phase.
        sums[:, 0] = 0
        sharp = float(np.square(abs(sums)).sum(dtype=float))
        return sums.take(self._lag_of, axis=1).reshape(links.shape), sharp


def _predicted(links: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (links.reshape(len(links), -1, links.shape[-1]) @ weights).reshape(links.shape)


def _step(errors: Errors, turned: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> Errors:
    """With the weights held, line each port up with what the other ports predict for it."""
    left = (turned * _predicted(turned, weights).conj()).sum(axis=0).sum(axis=1)
    left += _DAMPING * abs(left)
    # One Newton step for the slope.
    total = left.sum(axis=0)
    left *= np.exp(-1j * np.angle(total))
    curvature = offsets**2 @ abs(left)
    slopes = offsets @ left.imag / np.where(curvature > 0, curvature, 1)
    return Errors(errors.gains_db, errors.phases + np.angle(total), errors.slopes + slopes)


def _gains_db(links: np.ndarray) -> np.ndarray:
    """Against the median port. As much of their spread as fading alone explains is left out."""
    powers = np.square(abs(links)).mean(axis=(1, 2), dtype=float)
    powers /= powers.mean(axis=1, keepdims=True)
    mean = np.maximum(powers.mean(axis=0), 1e-10)
    levels = np.log(mean / np.median(mean[mean > 1e-10]))
    live = levels > FLOOR_DB / 10 * np.log(10)
    chance = (powers[:, live] / mean[live]).var(axis=0).mean() / max(len(links) - 1, 1)
    kept = max(0, 1 - chance / max(levels[live].var(), 1e-12))
    return 10 / np.log(10) * np.where(live, kept * levels, levels)


def _first_slopes(links: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """From one frequency to another, all ports of an ideal array change alike on average.

    Neighbouring frequencies leave no doubt of whole turns, and distant ones make it exact.
    """
    count, ports = links.shape[1], links.shape[3]
    slopes, there = np.zeros(ports), np.asarray(links.any(axis=(2, 3)))
    # Links on combs have no neighbours, and those on a part of the band no distant pairs.
    gaps = [gap for gap in range(1, count) if (there[:, gap:] & there[:, :-gap]).any()]
    for gap in sorted(
        {gaps[max((len(gaps) + 1) // part, 1) - 1] for part in (count, 4, 2) if gaps}
    ):
        span = np.mean(offsets[gap:] - offsets[:-gap])
        changes = (links[:, gap:] * links[:, :-gap].conj()).reshape(-1, ports)
        left = _common(changes) * np.exp(-1j * span * slopes)
        slopes += np.angle(left * left.sum().conj()) / span
    return slopes


def _first_phases(links: np.ndarray, panel: Panel) -> np.ndarray:
    """In a link's covariance, all pairs of neighbours differ only by their ports' errors."""
    ports = np.arange(panel.ports).reshape(panel.polarisations, panel.columns, panel.rows)
    steps = np.zeros((panel.ports, panel.ports), complex)
    for first, second in ((ports[:, :-1], ports[:, 1:]), (ports[..., :-1], ports[..., 1:])):
        if first.size:
            pairs = second.ravel(), first.ravel()
            steps[pairs] = np.exp(1j * np.angle(_common(links[:, pairs[1], pairs[0]])))
    halves = (steps[np.ix_(own, own)] for own in ports.reshape(panel.polarisations, -1))
    return np.angle(np.concatenate([np.linalg.eigh(half)[1][:, -1] for half in halves]))


def _common(rows: np.ndarray) -> np.ndarray:
    """The vector of which the rows are most nearly multiples."""
    return np.linalg.eigh(rows.T @ rows.conj())[1][:, -1]


def _least(phases: np.ndarray, panel: Panel) -> np.ndarray:
    """The smallest phases that fit as well.

    No channel shows a ramp across the panel, which only turns every beam alike, or the phase
    between the polarisations.
    """
    turns = np.exp(1j * phases).reshape(panel.polarisations, panel.columns, panel.rows)
    steps = _RAMP_STEPS * panel.columns, _RAMP_STEPS * panel.rows
    peak = np.unravel_index(abs(np.fft.fft2(turns, steps)).sum(axis=0).argmax(), steps)
    ramp = np.tensordot(np.divide(peak, steps), np.indices(turns.shape[1:]), 1)
    turns *= np.exp(-2j * np.pi * ramp)
    return np.angle(turns * turns.sum(axis=(1, 2), keepdims=True).conj()).ravel()
