"""Join a report with a TDD BS's own estimate of the same channel.

In each subband, a layer is the top eigenvector of ĤᴴĤ / λ + κ·wwᴴ, at right angles to the layers
before it. Ĥ is the BS's estimate, λ the band's mean top eigenvalue of ĤᴴĤ, and w the report's
column. The weight κ is one number for a link and a layer, and rises with the doubt in Ĥ.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csilink.channel.eigen import eigenpairs
from csilink.link.evidence import Evidence, Sources, evidence, log_odds, log_ratio, over

# The small network from the evidence to ln κ, which `python -m benchmarks.fusion` fits.
NETWORK = Path(__file__).with_suffix(".npz")
LOG_WEIGHTS = -7, 6


class Layer(NamedTuple):
    """Ĥ / √λ, (link, subband, row, tx), and w, (link, subband, tx): less the layers before."""

    number: int
    rows: np.ndarray
    column: np.ndarray
    evidence: np.ndarray  # (link, field of `Evidence`)

    def weight(self) -> np.ndarray:
        """κ, from layers with ReLU between them. No BLAS, so a link's sums depend on no other."""
        units = self.evidence
        for number, layer in enumerate(_network()):
            units = np.einsum("li,io->lo", units.clip(min=0) if number else units, layer[:-1])
            units += layer[-1]
        return np.exp(units[:, 0].clip(*LOG_WEIGHTS))

    def fused(self, weight: np.ndarray) -> np.ndarray:
        """(link, subband, tx), for the weights κ (link,)."""
        row = self.column.conj() * np.sqrt(weight, dtype=np.float32)[:, None, None]
        return _strongest(np.concatenate([self.rows, row[:, :, None]], axis=2))[1]


def fuse(sources: Sources, weigh: Callable[[Layer], np.ndarray] = Layer.weight) -> np.ndarray:
    """Unit columns, as many as were reported; zero where neither source has one."""
    values, own, reported, *_ = sources
    (links, layers, _, ports), fused = reported.shape, np.zeros_like(reported)
    rows = (own.conj() * np.sqrt(values, dtype=np.float32)[..., None]).swapaxes(1, 2)
    gains, top, later, first = values[:, 0], own[:, 0], reported, _band_mean(values[:, 0])
    known = np.empty((len(Evidence._fields), links, layers))
    for row, measure in zip(known, evidence(sources), strict=True):
        row[:] = measure
    for number in range(layers):
        if number:
            done = fused[:, number - 1, :, None]
            rows = rows - np.vecdot(done.conj(), rows)[..., None] * done.conj()
            done = done.swapaxes(1, 2)
            later = later[:, 1:] - np.vecdot(done, later[:, 1:])[..., None] * done
            gains, top = _strongest(rows)
        power = _band_mean(gains)
        levelled = rows * over(1, np.sqrt(power)).astype(np.float32)[:, None, None, None]
        own_evidence = Evidence(*known[..., number])._replace(
            captured=log_odds(over(_heard(levelled, later[:, 0]), _heard(levelled, top))),
            snr=log_ratio(power / ports),
            strength=log_ratio(over(power, first)),
        )
        layer = Layer(number, levelled, later[:, 0], np.array(own_evidence).T)
        fused[:, number] = layer.fused(weigh(layer))
    return fused


@cache
def _network() -> list[np.ndarray]:
    """Each layer's weights, (input, output), with its biases as a last row."""
    with np.load(NETWORK) as stored:
        return list(stored.values())


def _heard(rows: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Σ |Ĥw|², over the subbands."""
    return np.asarray((abs(np.vecdot(rows.conj(), column[:, :, None])) ** 2).sum(axis=(1, 2)))


def _strongest(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = eigenpairs(rows, tuple(range(rows.shape[1] + 1)), 1)
    return values[:, 0], vectors[:, 0]


def _band_mean(values: np.ndarray) -> np.ndarray:
    """Over the subbands that were sounded."""
    return over(values.sum(axis=1), np.count_nonzero(values, axis=1))
