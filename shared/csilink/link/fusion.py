"""Join a report with a TDD BS's own estimate of the same channel.

In each subband, a layer is the top eigenvector of ĤᴴĤ / λ + κ·wwᴴ, at right angles to the layers
before it. Ĥ is the BS's estimate, λ the band's mean top eigenvalue of ĤᴴĤ, and w the report's
column. The weight κ is one number for a link and a layer, and rises with the doubt in Ĥ.

Two sources that disagree do not say which of them is wrong. So the BS rehearses: it codes its own
eigenvectors u as the UE would, and gets w'. If Ĥ is right, w is as close to u as w' is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from csilink.channel.eigen import eigenpairs
from csilink.link.fusion_weights import WEIGHTS
from csilink.metrics import layer_sgcs, mean_present

# No share counts as less than this, and no SNR as more than its inverse.
_LEAST = 3e-3


class Evidence(NamedTuple):
    """What κ depends on, each (link,). Shares are given as log odds, and ratios as logarithms."""

    agreement: np.ndarray  # SGCS of w and u
    attainable: np.ndarray  # SGCS of w' and u
    likeness: np.ndarray  # SGCS of w' and w
    shortfall: np.ndarray  # the share by which the agreement falls short of what is attainable
    quality: np.ndarray  # the UE's own SGCS; 0 without one
    quality_shortfall: np.ndarray  # the share by which all layers' agreement falls short of that
    monitored: np.ndarray  # 1 if there is a quality
    captured: np.ndarray  # |Ĥw|² / |Ĥu|², which passes the agreement if w is a weaker layer
    port_errors: np.ndarray  # how much of the disagreement a phase for each port would remove
    shared_beams: np.ndarray  # u's power in the beams of w, over that of w'
    snr: np.ndarray  # λ over the noise in an entry
    strength: np.ndarray  # λ over that of the first layer
    antennas: np.ndarray  # those that were sounded, less the layers before
    ports: np.ndarray
    width: np.ndarray  # the frequencies in a subband
    held: np.ndarray  # 1 if the report stands for other steps too
    memory: np.ndarray  # 1 if it is coded against earlier ones, and so is better than w'
    later: np.ndarray  # 1 for every layer but the first
    whole_shortfall: np.ndarray  # the shortfall of all layers together, which is steadier
    first_shortfall: np.ndarray  # that of the first layer
    first_port_errors: np.ndarray
    one: np.ndarray


class Sources(NamedTuple):
    """Of some links. The columns u, w and w' are complex64 (link, layer, subband, tx).

    values: the eigenvalues of u, (link, layer, subband), over the noise in an entry.
    quality, held, antennas: (link,).
    """

    values: np.ndarray
    own: np.ndarray
    reported: np.ndarray
    rehearsed: np.ndarray
    quality: np.ndarray
    held: np.ndarray
    memory: bool
    antennas: np.ndarray
    width: float


class Layer(NamedTuple):
    """Ĥ / √λ, (link, subband, row, tx), and w, (link, subband, tx): less the layers before."""

    number: int
    rows: np.ndarray
    column: np.ndarray
    evidence: Evidence

    def weight(self) -> np.ndarray:
        """κ = Σ exp(WEIGHTS · evidence), over a few causes of doubt."""
        table = [WEIGHTS[name] for name in Evidence._fields]
        exponents = np.einsum("el,ec->lc", self.evidence, table)
        return np.asarray(np.exp(exponents.clip(-12, 12)).sum(axis=1))

    def fused(self, weight: np.ndarray) -> np.ndarray:
        """(link, subband, tx), for the weights κ (link,)."""
        row = self.column.conj() * np.sqrt(weight, dtype=np.float32)[:, None, None]
        return _strongest(np.concatenate([self.rows, row[:, :, None]], axis=2))[1]


def fuse(sources: Sources, weigh: Callable[[Layer], np.ndarray] = Layer.weight) -> np.ndarray:
    """Unit columns, as many as were reported; zero where neither source has one."""
    values, own, reported, rehearsed, quality, held, memory, antennas, width = sources
    (links, layers, _, ports), fused = reported.shape, np.zeros_like(reported)
    rows = (own.conj() * np.sqrt(values, dtype=np.float32)[..., None]).swapaxes(1, 2)
    agreements, attainable = (layer_sgcs(own[:, :layers], one) for one in (reported, rehearsed))
    shortfalls = _odds(1 - _over(agreements, attainable))
    whole_shortfall = _odds(1 - _over(np.nansum(agreements, 1), np.nansum(attainable, 1)))
    errors = _port_errors(own[:, :layers], reported) - _port_errors(own[:, :layers], rehearsed)
    overall = mean_present(np.where(reported.any(axis=(2, 3)), agreements, np.nan), axis=1)
    gains, top, later, first = values[:, 0], own[:, 0], reported, _band_mean(values[:, 0])
    for number in range(layers):
        if number:
            done = fused[:, number - 1, :, None]
            rows = rows - np.vecdot(done.conj(), rows)[..., None] * done.conj()
            done = done.swapaxes(1, 2)
            later = later[:, 1:] - np.vecdot(done, later[:, 1:])[..., None] * done
            gains, top = _strongest(rows)
        power = _band_mean(gains)
        levelled = rows * _over(1, np.sqrt(power)).astype(np.float32)[:, None, None, None]
        u, w, again = own[:, number], reported[:, number], rehearsed[:, number]
        evidence = Evidence(
            agreement=_odds(agreements[:, number]),
            attainable=_odds(attainable[:, number]),
            likeness=_odds(layer_sgcs(again, w)),
            shortfall=shortfalls[:, number],
            quality=_odds(quality),
            quality_shortfall=_odds(1 - overall / quality),
            monitored=1.0 * ~np.isnan(quality),
            captured=_odds(_over(_heard(levelled, later[:, 0]), _heard(levelled, top))),
            port_errors=errors[:, number],
            shared_beams=_log(_over(_in_beams(u, w), _in_beams(u, again))),
            snr=_log(power / ports),
            strength=_log(_over(power, first)),
            antennas=np.log((antennas - number).clip(0.5, 4)),
            ports=np.full(links, np.log(ports)),
            width=np.full(links, np.log(width)),
            held=1.0 * held,
            memory=np.full(links, float(memory)),
            later=np.full(links, 1.0 * bool(number)),
            whole_shortfall=whole_shortfall,
            first_shortfall=shortfalls[:, 0],
            first_port_errors=errors[:, 0],
            one=np.ones(links),
        )
        layer = Layer(number, levelled, later[:, 0], evidence)
        fused[:, number] = layer.fused(weigh(layer))
    return fused


def _heard(rows: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Σ |Ĥw|², over the subbands."""
    return np.asarray((abs(np.vecdot(rows.conj(), column[:, :, None])) ** 2).sum(axis=(1, 2)))


def _in_beams(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Σ |wᴴu|², over all pairs of subbands. A UE's motion leaves it nearly as it is."""
    return np.asarray((abs(np.vecdot(other[:, None], own[:, :, None])) ** 2).sum(axis=(1, 2)))


def _port_errors(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The share of their overlap that is lost to one phase for each port, as log odds."""
    by_port = (other.conj() * own * np.vecdot(own, other)[..., None]).sum(axis=2)
    return _odds(1 - _over(by_port.real.sum(axis=2), abs(by_port).sum(axis=2)) ** 2)


def _strongest(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = eigenpairs(rows, tuple(range(rows.shape[1] + 1)), 1)
    return values[:, 0], vectors[:, 0]


def _band_mean(values: np.ndarray) -> np.ndarray:
    """Over the subbands that were sounded."""
    return _over(values.sum(axis=1), np.count_nonzero(values, axis=1))


def _over(above: np.ndarray | float, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.inf))


def _log(ratio: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(ratio.clip(_LEAST, 1 / _LEAST)))


def _odds(share: np.ndarray) -> np.ndarray:
    """Zero for NaN."""
    share = share.clip(_LEAST, 1 - _LEAST)
    return np.nan_to_num(np.log(share / (1 - share)))
