"""Catch a wrong port order, which would otherwise only give a poor score.

A plane wave correlates two elements by their displacement alone, so in the right order a link's
covariance is close to block Toeplitz. The strongest beam is no such test: indoors, where both
polarisations of an element are alike, a wrong order can gather more power in one beam.
"""

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.ports import PortOrder, named_orders, permutation
from csilink.errors import ChannelError
from csilink.panel import Panel

# A better order takes away this much of the misfit, and gains at least so much of the share.
_MISFIT_REMOVED, _LEAST_GAIN = 0.07, 0.01
# It must do so by so many standard errors, on so many different links.
_STANDARD_ERRORS, _LEAST_LINKS = 3.5, 10
# Two covariances with this correlation count as one link.
_ALIKE = 0.95
_SAMPLED_LINKS, _SAMPLED_ENTRIES, _RUN = 256, 1 << 21, 8
_SAMPLED_FREQUENCIES = 13


def check_port_order(channels: Channels, panel: Panel) -> None:
    """Refuse channels that look clearly more like plane waves in another order."""
    links = _covariances(channels)
    if len(links) < _LEAST_LINKS:
        return
    entries, declared = np.ascontiguousarray(links.reshape(len(links), -1).T), channels.ports
    # Of several names for one order, the simplest stays.
    names = {_order(name, panel): name for name in reversed(named_orders(panel))}
    shares = {name: _toeplitz_share(entries, order, panel) for order, name in names.items()}
    best = max(shares.values(), key=np.mean)
    own = _toeplitz_share(entries, _order(declared, panel), panel)
    # Symbols or snapshots of one link are no evidence of their own.
    distinct = _distinct(links)
    error = np.std(best - own) / np.sqrt(distinct)
    certain = distinct >= _LEAST_LINKS and np.mean(best - own) > _STANDARD_ERRORS * error
    if not (certain and _is_better(best, own)):
        return
    fitting = " or ".join(
        f"--ports {name}"
        for name in named_orders(panel)
        if name in shares and not _is_better(best, shares[name])
    )
    message = (
        f"The panel is not {panel}, or its ports are in another order: {own.mean():.0%} of the "
        f"correlation between them is as plane waves give it, but {best.mean():.0%} with {fitting}."
    )
    if panel.polarisations == 1 and "-panels" in fitting:
        message += " Two polarisations look like two panels too, and need a -dualpol panel."
    raise ChannelError(f"{message} Give your own panel, or your order, which overrules this check.")


def _is_better(share: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.mean(share - other) > max(_LEAST_GAIN, _MISFIT_REMOVED * (1 - other.mean())))


def _order(ports: PortOrder, panel: Panel) -> tuple[int, ...]:
    return tuple(permutation(ports, panel) or range(panel.ports))


def _toeplitz_share(entries: np.ndarray, order: tuple[int, ...], panel: Panel) -> np.ndarray:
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
