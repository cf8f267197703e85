"""Catch a wrong port order, which would otherwise only give a poor score.

A plane wave correlates two elements by their displacement alone, so in the right order a link's
covariance is close to block Toeplitz. Two rows that trade places with two polarisations keep it so,
and there the strongest beam decides. Alone, the beam would mislead: indoors, where both
polarisations of an element are alike, a wrong order gathers more power in one. The ports' own
errors spoil the covariance too, so an order is blamed only if no calibration explains it.
"""

from functools import cached_property

import numpy as np

from csilink.calibration.fit import fit_errors
from csilink.calibration.sample import Sample, places, shapes
from csilink.channel.channels import Channels
from csilink.channel.ports import PortOrder, named_orders, permutation
from csilink.errors import ChannelError
from csilink.panel import Panel
from csilink.poses.beams import OVERSAMPLING

# Any order stands on fewer ports, or with a greater Toeplitz share. There a wrong one costs little,
# and polarisations that are alike pass for neighbours.
_LEAST_PORTS, _GOOD_SHARE = 6, 0.93
# Another order is better if it adds this much to the share. By the panel's polarisations, since
# with two a wrong order adds up to 0.05 on CDL-A.
_CLEAR_GAIN = {1: 0.03, 2: 0.07}
# Or if it adds any, and multiplies the strongest beam's power by this; or by the second, where
# what it adds may be chance.
_BEAM_RATIO, _CLEAR_BEAM_RATIO = 1.15, 1.5
# A gain is no chance if it is of so many standard errors, on so many different links.
_STANDARD_ERRORS, _LEAST_LINKS = 3.5, 10
# The orders whose share is so near to the best are all listed.
_LISTED_WITHIN = 0.07
# A right order's fit is all but done on so many links and rounds, and a wrong one's never settles.
_RIVAL_LINKS, _RIVAL_ROUNDS = 24, 2
Order = tuple[int, ...]


class _PortLags:
    """s_d = Σ_{i−j=d} R_ij for each link, with the ports in one order.

    A lag d is a pair of polarisations, and the columns and rows between two elements.
    entries: (i·ports + j, link), of unit norm.
    """

    def __init__(self, entries: np.ndarray, order: Order, panel: Panel) -> None:
        shape = panel.polarisations, panel.columns, panel.rows
        polarisation, column, row = np.unravel_index(np.argsort(order), shape)
        self._shape = shape[0], shape[0], OVERSAMPLING * panel.columns, OVERSAMPLING * panel.rows
        between = polarisation[:, None], polarisation, column[:, None] - column, row[:, None] - row
        lags = np.ravel_multi_index(between, self._shape, "wrap").ravel()
        by_lag = np.argsort(lags)
        self._lags, starts, counts = np.unique(lags[by_lag], True, return_counts=True)
        self._sums = np.add.reduceat(entries[by_lag], starts)
        # Σ_d |s_d|² / n_d: the share of ‖R‖² that is block Toeplitz.
        self.share = (1 / counts) @ abs(self._sums) ** 2

    @cached_property
    def beam(self) -> np.ndarray:
        """max_b bᴴRb over the DFT beams, summed over the polarisations: the peak of s's DFT."""
        grid = np.zeros((*self._shape, len(self.share)), np.complex64)
        grid.reshape(-1, len(self.share))[self._lags] = self._sums
        return np.fft.fft2(grid.trace(), axes=(0, 1)).real.max(axis=(0, 1))


def check_port_order(channels: Channels, panel: Panel, thorough: bool = False) -> None:
    """Refuse channels that look clearly more like plane waves in another order, once calibrated.

    A fit for each order takes time. So unless the check is `thorough`, that is done only where
    another order looks better with the ports as they are.
    """
    if panel.ports < _LEAST_PORTS:
        return
    links, offsets = Sample.of(channels)
    links = links[links.any(axis=(1, 2, 3))]
    # Symbols or snapshots of one link are no evidence of their own.
    if (
        len(links) < _LEAST_LINKS
        or (distinct := places(flat := shapes(links)).max() + 1) < _LEAST_LINKS
    ):
        return
    own, names = _order(channels.ports, panel), dict[Order, str]()
    for name in named_orders(panel):
        names.setdefault(_order(name, panel), name)
    entries = np.ascontiguousarray(flat.T)

    def plain(order: Order) -> _PortLags:
        return _PortLags(entries, order, panel)

    def calibrated(order: Order) -> _PortLags:
        ordered = links.take(order, axis=3)
        if order == own:
            errors = fit_errors(ordered, offsets, panel)
        else:
            errors = fit_errors(
                ordered[:: len(links) // _RIVAL_LINKS or 1], offsets, panel, _RIVAL_ROUNDS
            )
        turned = shapes(ordered * errors.turns(offsets))
        return _PortLags(np.ascontiguousarray(turned.T), _order(None, panel), panel)

    for lags in (calibrated,) if thorough else (plain, calibrated):
        if (declared := lags(own)).share.mean() > _GOOD_SHARE:
            return
        better = {
            name: other.share.mean()
            for order, name in names.items()
            if order != own and _beats(other := lags(order), declared, panel, distinct)
        }
        if not better:
            return
    floor = max(better.values()) - _LISTED_WITHIN
    fitting = " or ".join(f"--ports {name}" for name, share in better.items() if share > floor)
    message = (
        f"The panel is not {panel}, or its ports are in another order: the channels look clearly "
        f"more like plane waves with {fitting}."
    )
    if "--ports across" in fitting and panel.rows != panel.columns:
        swapped = Panel(panel.rows, panel.columns, panel.polarisations)
        message += f" So would those of {swapped}: a panel's columns come first."
    if panel.polarisations == 1 and "-panels" in fitting:
        message += " Two polarisations look like two panels too, and need a -dualpol panel."
    raise ChannelError(f"{message} Give your own panel, or your order, which overrules this check.")


def _order(ports: PortOrder, panel: Panel) -> Order:
    return tuple(permutation(ports, panel) or range(panel.ports))


def _beats(other: _PortLags, declared: _PortLags, panel: Panel, distinct: int) -> bool:
    def significant(gains: np.ndarray) -> bool:
        return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(distinct))

    gains = other.share - declared.share
    if gains.mean() <= 0:
        return False
    if gains.mean() > _CLEAR_GAIN[panel.polarisations] and significant(gains):
        return True
    ratio = _BEAM_RATIO if significant(gains) else _CLEAR_BEAM_RATIO
    stronger = other.beam.mean() > ratio * declared.beam.mean()
    return stronger and significant(other.beam - declared.beam)
