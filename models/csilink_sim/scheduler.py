"""One cell's proportional-fair scheduler. It knows the reports and the ACKs, and no channel."""

from typing import NamedTuple

import numpy as np

from csilink.adaptation.cqi import THRESHOLD_DB
from csilink.adaptation.rate import layer_rate
from csilink.kernels.jit import kernel
from csilink.link.csi import Csi

# Orthogonal DM-RS ports in NR.
MOST_LAYERS = 12
# A CQI says that the SINR lies in a step of about 2 dB, over its threshold.
_MIDDLE_DB = 1.0
# What the lowest MCS in Sionna's tables needs. Under it, a UE is out of range.
_LEAST_SINR = 10 ** (-1.0 / 10)
_FAIRNESS_SLOTS, _FIRST_RATE = 50, 0.1
# Keeps the inverse finite for UEs that report the same beam.
LOADING = 1e-4
# ε times the ports. Throughput changes little within a factor of four of it, for any feedback.
_LEAKAGE = 0.25


class Grant(NamedTuple):
    """The layers of one slot: each one's UE, its place in that UE's report, and its likely SINR."""

    ues: np.ndarray
    layers: np.ndarray
    sinr: np.ndarray


class Scheduler:
    """Gives the whole band to one UE, or with `together` to several, at equal power a layer.

    A CQI is for a UE alone. Among L layers, one that reported the gain g has the likely
        SINR = g·z / (L + g·ε·(L − 1)),
    where z is the share that zero-forcing leaves it, and ε the share of another layer's power that
    leaks in. Each UE's outer loop makes up for what that misses.
    """

    def __init__(self, ues: int, together: bool) -> None:
        self.together = together
        self._served, self._rank = np.full(ues, _FIRST_RATE), np.zeros(ues, np.int64)

    def hear(self, csi: Csi) -> None:
        """The newest reports of all UEs."""
        precoders, rank, cqi = csi.precoders, csi.rank, csi.cqi
        assert cqi is not None
        self.precoders, self._rank = precoders, np.where(cqi > 0, rank, 0)
        self._gain = 10 ** ((THRESHOLD_DB[cqi] + _MIDDLE_DB) / 10) * rank
        if self.together:
            _, subbands, tx, _ = precoders.shape
            columns = precoders.transpose(1, 2, 0, 3).reshape(subbands, tx, -1)
            self._gram = (columns.conj().mT @ columns).astype(np.complex128)

    def grant(self, offset_db: np.ndarray) -> Grant:
        """The layers with the most Σ rate / served. `offset_db` is each UE's outer loop."""
        if not self._rank.any():
            return Grant(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        backoff, weights = 10 ** (-offset_db.astype(float) / 10), 1 / self._served
        if self.together:
            leakage = _LEAKAGE / self.precoders.shape[2]
            chosen, sinr = _greedy(self._gram, self._gain, self._rank, backoff, weights, leakage)
            ues, layers = np.divmod(chosen, self.precoders.shape[3])
        else:
            alone = self._gain / np.maximum(self._rank, 1)
            merit = weights * self._rank * layer_rate(alone * backoff) * (alone >= _LEAST_SINR)
            best = merit.argmax()
            layers = np.arange(self._rank[best] if merit[best] else 0)
            ues, sinr = np.full(len(layers), best), np.full(len(layers), alone[best])
        rates = np.bincount(ues, layer_rate(sinr * backoff[ues]), len(weights))
        self._served += (rates - self._served) / _FAIRNESS_SLOTS
        # An idle UE's average would fall for ever.
        self._served.clip(min=_FIRST_RATE / 1000, out=self._served)
        return Grant(ues, layers, sinr)


@kernel
def _greedy(
    gram: np.ndarray,
    gain: np.ndarray,
    rank: np.ndarray,
    backoff: np.ndarray,
    weights: np.ndarray,
    leakage: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Add the column that raises Σ weight·rate most, while one does; and give the likely SINRs.

    gram: (subband, column, column), of each UE's columns side by side. Zero-forcing leaves a chosen
    column z = 1 / [A⁻¹]ₖₖ, with A the Gram matrix of those chosen. Each other column c keeps
    u = A⁻¹·gram[chosen, c] and its own residual d, so adding it raises [A⁻¹]ₖₖ by |uₖ|² / d.
    """
    subbands, columns, _ = gram.shape
    width = columns // len(gain)
    u = np.zeros((subbands, columns, MOST_LAYERS), np.complex128)
    residual, inverse = np.full((subbands, columns), 1 + LOADING), np.zeros((subbands, MOST_LAYERS))
    chosen, taken = np.zeros(MOST_LAYERS, np.int64), np.zeros(len(gain), np.int64)
    sinr, trial, best = np.zeros(MOST_LAYERS), np.zeros(MOST_LAYERS), 0.0
    for count in range(MOST_LAYERS):
        winner = -1
        for ue in range(len(gain)):
            if taken[ue] == rank[ue]:
                continue
            column = chosen[count] = ue * width + taken[ue]
            merit, in_range = 0.0, True
            for place in range(count + 1):
                share, owner = 0.0, chosen[place] // width
                for subband in range(subbands):
                    own, overlap = residual[subband, column], u[subband, column, place]
                    added = (overlap.real**2 + overlap.imag**2) / own
                    share += own if place == count else 1 / (inverse[subband, place] + added)
                likely = (
                    gain[owner] * share / subbands / (count + 1 + gain[owner] * leakage * count)
                )
                trial[place], in_range = likely, in_range and likely >= _LEAST_SINR
                merit += weights[owner] * layer_rate(likely * backoff[owner])
            if in_range and merit > best:
                best, winner = merit, column
                sinr, trial = trial, sinr
        if winner < 0:
            return chosen[:count], sinr[:count]
        chosen[count] = winner
        taken[winner // width] += 1
        for subband in range(subbands):
            _choose(
                gram[subband], chosen[: count + 1], u[subband], residual[subband], inverse[subband]
            )
    return chosen, sinr


@kernel
def _choose(
    gram: np.ndarray, chosen: np.ndarray, u: np.ndarray, residual: np.ndarray, inverse: np.ndarray
) -> None:
    """Bring one subband's u, d and diagonal of A⁻¹ up to date, now that `chosen` has one more."""
    count, new = len(chosen) - 1, chosen[-1]
    for place in range(count):
        inverse[place] += abs(u[new, place]) ** 2 / residual[new]
    inverse[count] = 1 / residual[new]
    for column in range(len(gram)):
        if column != new:
            left = gram[new, column]
            for place in range(count):
                left -= gram[new, chosen[place]] * u[column, place]
            u[column, count] = left * inverse[count]
            for place in range(count):
                u[column, place] -= u[new, place] * u[column, count]
            residual[column] = max(residual[column] - abs(left) ** 2 * inverse[count], LOADING)
