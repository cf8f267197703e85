"""What a TDD BS knows of how far to trust a report w, against its own estimate Ĥ.

Two sources that disagree do not say which of them is wrong. So the BS rehearses: it codes its own
eigenvectors u as the UE would, and gets w'. If Ĥ is right, w is as close to u as w' is.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from csilink.codecs.products import times
from csilink.kernels.lanes import planar
from csilink.metrics import layer_sgcs, mean_present
from csilink.panel import Panel

# No share counts as less than this, and no SNR as more than its inverse.
_LEAST = 3e-3
Measure = np.ndarray | float


class Evidence(NamedTuple):
    """What the weight κ depends on. Shares are given as log odds, and ratios as logarithms."""

    agreement: Measure  # SGCS of w and u
    attainable: Measure  # SGCS of w' and u
    likeness: Measure  # SGCS of w' and w
    shortfall: Measure  # the share by which the agreement falls short of what is attainable
    quality: Measure  # the UE's own SGCS; 0 without one
    quality_shortfall: Measure  # the share by which all layers' agreement falls short of that
    monitored: Measure  # 1 if there is a quality
    captured: Measure  # |Ĥw|² / |Ĥu|², which passes the agreement if w is a weaker layer
    port_errors: Measure  # how much of the disagreement a phase for each port would remove
    shared_beams: Measure  # u's power in the beams of w, over that of w'
    snr: Measure  # λ over the noise in an entry
    strength: Measure  # λ over that of the first layer
    antennas: Measure  # those that were sounded, less the layers before
    ports: Measure
    width: Measure  # the frequencies in a subband
    held: Measure  # 1 if the report stands for other steps too
    memory: Measure  # 1 if it is coded against earlier ones, and so is better than w'
    later: Measure  # 1 for every layer but the first
    whole_shortfall: Measure  # the shortfall of all layers together, which is steadier
    first_shortfall: Measure  # that of the first layer
    first_port_errors: Measure
    own_focus: Measure  # how much of u lies in few of the panel's beams; little with port errors
    reported_focus: Measure
    rehearsed_focus: Measure
    own_flatness: Measure  # SGCS of neighbouring subbands of u
    reported_flatness: Measure
    runner_up: Measure  # the next eigenvalue over this one; near 1, a small error turns u far
    rank: Measure
    subbands: Measure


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
    panel: Panel


def evidence(sources: Sources) -> Evidence:
    """Each broadcasts to (link, layer). What depends on the layers fused before is still 0."""
    values, own, reported, rehearsed, quality, held, memory, antennas, width, panel = sources
    (_, layers, subbands, ports), quality = reported.shape, quality[:, None]
    u, w, again = three = np.stack([own[:, :layers], reported, rehearsed])
    agreement, attainable = scores = layer_sgcs(u, three[1:])
    whole = np.nansum(scores, axis=2, keepdims=True)
    shortfall, sent = log_odds(1 - over(agreement, attainable)), reported.any(axis=(2, 3))
    overall = mean_present(np.where(sent, agreement, np.nan), axis=1)[:, None]
    errors, focus = np.subtract(*_port_errors(u, three[1:])), _focus(three, panel)
    flatness = log_odds(layer_sgcs(three[:2, :, :, 1:], three[:2, :, :, :-1]))
    totals, numbers = np.pad(values.sum(axis=2), [(0, 0), (0, 1)]), np.arange(layers)
    return Evidence(
        captured=0,
        snr=0,
        strength=0,
        agreement=log_odds(agreement),
        attainable=log_odds(attainable),
        likeness=log_odds(layer_sgcs(again, w)),
        shortfall=shortfall,
        quality=log_odds(quality),
        quality_shortfall=log_odds(1 - overall / quality),
        monitored=~np.isnan(quality),
        port_errors=errors,
        shared_beams=log_ratio(over(*_in_beams(u, three[1:]))),
        antennas=np.log((antennas[:, None] - numbers).clip(0.5, 4)),
        ports=np.log(ports),
        width=np.log(width),
        held=held[:, None],
        memory=memory,
        later=numbers > 0,
        whole_shortfall=log_odds(1 - over(*whole)),
        first_shortfall=shortfall[:, :1],
        first_port_errors=errors[:, :1],
        own_focus=focus[0],
        reported_focus=focus[1],
        rehearsed_focus=focus[2],
        own_flatness=flatness[0],
        reported_flatness=flatness[1],
        runner_up=over(totals[:, 1 : 1 + layers], totals[:, :layers]),
        rank=np.log(np.maximum(sent.sum(axis=1, keepdims=True), 1)),
        subbands=np.log(subbands),
    )


@lru_cache(maxsize=8)
def _beams(panel: Panel) -> np.ndarray:
    return planar(np.kron(*(np.fft.fft(np.eye(side)) for side in (panel.columns, panel.rows))))


def _focus(columns: np.ndarray, panel: Panel) -> np.ndarray:
    """ln of N·Σp², where p is the share of the power in each of a polarisation's N beams."""
    beams = times(columns.reshape(*columns.shape[:-2], -1, panel.elements), _beams(panel))
    powers = np.vecdot(beams.mT, beams.mT).real
    return log_ratio(over(panel.elements * np.vecdot(powers, powers), powers.sum(axis=-1) ** 2))


def _in_beams(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Σ |wᴴu|², over all pairs of subbands. A UE's motion leaves it nearly as it is."""
    overlaps = np.vecdot(other[..., None, :, :], own[..., None, :])
    return np.asarray(np.vecdot(overlaps, overlaps).real.sum(axis=-1))


def _port_errors(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The share of their overlap that is lost to one phase for each port, as log odds."""
    by_port = (other.conj() * own * np.vecdot(own, other)[..., None]).sum(axis=-2)
    return log_odds(1 - over(by_port.real.sum(axis=-1), abs(by_port).sum(axis=-1)) ** 2)


def over(above: np.ndarray | float, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.inf))


def log_ratio(ratio: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(ratio.clip(_LEAST, 1 / _LEAST)))


def log_odds(share: np.ndarray) -> np.ndarray:
    """Zero for NaN."""
    share = share.clip(_LEAST, 1 - _LEAST)
    return np.where(np.isnan(share), 0, np.log(share / (1 - share)))
