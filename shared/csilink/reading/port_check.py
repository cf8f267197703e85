"""Catch a wrong port order, which would otherwise only give a poor score.

A plane wave correlates two elements by their displacement alone, so in the right order a link's
covariance is close to block Toeplitz. Two rows that trade places with two polarisations keep it so,
and there the strongest beam decides. Alone, the beam would mislead: indoors, where both
polarisations of an element are alike, a wrong order gathers more power in one.
"""

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.ports import PortOrder, named_orders, permutation
from csilink.errors import ChannelError
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid

# Another order must add this much to the Toeplitz share. A wrong one adds up to 0.05 on CDL-A.
_CLEAR_GAIN = 0.07
# Or it takes away this much of the misfit, and puts so much more in the strongest beam.
_MISFIT_REMOVED, _BEAM_RATIO = 0.1, 1.15
# It must do so by so many standard errors, on so many different links.
_STANDARD_ERRORS, _LEAST_LINKS = 3.5, 10
# Two covariances with this correlation count as one link.
_ALIKE = 0.95
_SAMPLED_LINKS, _SAMPLED_ENTRIES, _RUN = 256, 1 << 21, 8
_SAMPLED_FREQUENCIES = 13
Order = tuple[int, ...]


def check_port_order(channels: Channels, panel: Panel) -> None:
    """Refuse channels that look clearly more like plane waves in another order."""
    links = _covariances(channels)
    if len(links) < _LEAST_LINKS:
        return
    entries = np.ascontiguousarray(links.reshape(len(links), -1).T)
    declared = _order(channels.ports, panel)
    names: dict[Order, str] = {}
    for name in named_orders(panel):
        names.setdefault(_order(name, panel), name)
    shares = {order: _toeplitz_share(entries, order, panel) for order in (declared, *names)}
    means = {order: share.mean() for order, share in shares.items()}
    best = max(means, key=means.__getitem__)
    gain = means[best] - means[declared]
    # Symbols or snapshots of one link are no evidence of their own.
    distinct = _distinct(links)
    error = np.std(shares[best] - shares[declared]) / np.sqrt(distinct)
    if distinct < _LEAST_LINKS or gain <= _STANDARD_ERRORS * error:
        return
    if gain < _CLEAR_GAIN and (
        gain < _MISFIT_REMOVED * (1 - means[declared])
        or _beam_gain(links, best, panel) < _BEAM_RATIO * _beam_gain(links, declared, panel)
    ):
        return
    floor = means[best] - min(_CLEAR_GAIN, gain / 2)
    fitting = " or ".join(
        f"--ports {name}" for order, name in names.items() if means[order] > floor
    )
    message = (
        f"The panel is not {panel}, or its ports are in another order: {means[declared]:.0%} of "
        f"their correlation is that of plane waves, but up to {means[best]:.0%} with {fitting}."
    )
    if panel.polarisations == 1 and "-panels" in fitting:
        message += " Two polarisations look like two panels too, and need a -dualpol panel."
    raise ChannelError(f"{message} Give your own panel, or your order, which overrules this check.")


def _order(ports: PortOrder, panel: Panel) -> Order:
    return tuple(permutation(ports, panel) or range(panel.ports))


def _toeplitz_share(entries: np.ndarray, order: Order, panel: Panel) -> np.ndarray:
    """Σ_d |Σ_{i−j=d} R_ij|² / n_d for each link: the share of ‖R‖² that is block Toeplitz.

    entries: (i·ports + j, link), of unit norm. d is a displacement between two polarisations.
    """
    shape = panel.polarisations, panel.columns, panel.rows
    polarisation, column, row = np.unravel_index(np.argsort(order), shape)
    place = column * 2 * panel.rows + row
    pair = 2 * polarisation[:, None] + polarisation
    displacement = (4 * (place[:, None] - place) + pair).ravel()
    by_displacement = np.argsort(displacement)
    _, starts, counts = np.unique(displacement[by_displacement], True, return_counts=True)
    sums = np.add.reduceat(entries[by_displacement], starts)
    return (1 / counts) @ abs(sums) ** 2


def _beam_gain(links: np.ndarray, order: Order, panel: Panel) -> float:
    """The mean over links of max_b bᴴRb, summed over the polarisations."""
    ports = np.reshape(order, (panel.polarisations, -1))
    covariance = links[:, ports[:, :, None], ports[:, None]].sum(axis=1)
    beams = BeamGrid(panel).beams
    return float(np.vecdot(beams, beams @ covariance.mT).real.max(axis=1).mean())


def _covariances(channels: Channels) -> np.ndarray:
    """Of live links from all over the file: unit norm, and without the diagonal, where noise is."""
    ports = channels.shape[3]
    runs = max(_LEAST_LINKS, min(_SAMPLED_LINKS, _SAMPLED_ENTRIES // ports**2) // _RUN)
    run = min(_RUN, channels.chunk_reports)
    stride = max(1, channels.shape[1] // _SAMPLED_FREQUENCIES)
    found = []
    for start in range(0, len(channels), max(run, len(channels) // runs)):
        rows = channels.read(start, min(start + run, len(channels)))[:, ::stride]
        # Encoding names the first value that is not finite; here such links are only left out.
        with np.errstate(all="ignore"):
            rows = (rows / abs(rows).max(axis=(1, 2, 3), keepdims=True)).astype(np.complex64)
            rows = rows.reshape(len(rows), -1, ports)
            covariance = (rows.conj().mT @ rows) * (1 - np.eye(ports, dtype=np.float32))
            covariance /= np.linalg.norm(covariance, axis=(1, 2), keepdims=True)
        found.append(covariance[np.isfinite(covariance).all(axis=(1, 2))])
    return np.concatenate(found)


def _distinct(links: np.ndarray) -> int:
    """How many covariances are unlike all before them."""
    flat = links.reshape(len(links), -1)
    alike = abs(flat @ flat.conj().T) > _ALIKE
    return int(np.sum(~np.tril(alike, -1).any(axis=1)))
