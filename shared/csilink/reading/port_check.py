"""Catch a wrong port order, which would otherwise only give a poor score."""

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.eigen import eigenvectors
from csilink.channel.ports import named_orders, permutation
from csilink.errors import ChannelError
from csilink.panel import Panel
from csilink.poses.beams import BeamGrid

_RATIO = 1.05
_LEAST_CHANNELS = 10
# Noise has no beams to compare. Its strongest holds about this many ports' share of the power.
_NOISE_PORTS = 3.0
_SAMPLED_RUNS, _RUN = 32, 8
_SAMPLED_FREQUENCIES = 13


def check_port_order(channels: Channels, panel: Panel) -> None:
    """Refuse channels whose strongest beam holds clearly more power in another order."""
    vectors, grid = _sample(channels), BeamGrid(panel)
    if len(vectors) < _LEAST_CHANNELS:
        return

    def shares(order: list[int] | None) -> np.ndarray:
        power = grid.power(np.ascontiguousarray(vectors if order is None else vectors[..., order]))
        share: np.ndarray = (
            power / (panel.elements * (abs(vectors) ** 2).sum(axis=(1, 2, 3)))[:, None]
        )
        return share

    declared = shares(permutation(channels.ports, panel)).max(axis=1).mean()
    by_order = {name: shares(permutation(name, panel)) for name in named_orders(panel)}
    means = {name: share.max(axis=1).mean() for name, share in by_order.items()}
    best = max(means, key=means.__getitem__)
    # Symbols or snapshots of one channel are not evidence of their own.
    distinct = len({(share.argmax(), round(share.max(), 1)) for share in by_order[best]})
    floor = min(2 * _NOISE_PORTS / panel.elements, 0.7)
    if distinct >= _LEAST_CHANNELS and means[best] > max(_RATIO * declared, floor):
        fitting = [f"--ports {name}" for name in means if means[name] > 0.999 * means[best]]
        raise ChannelError(
            f"The port order looks wrong for the panel {panel}: the strongest beam holds "
            f"{declared:.0%} of the power, but {means[best]:.0%} with {' or '.join(fitting)}, "
            "which differ in the row that comes first. Give --ports, which also overrules this "
            "check, or name the right panel or its model."
        )


def _sample(channels: Channels) -> np.ndarray:
    """The strongest eigenvectors of live channels from all over the file."""
    run = min(_RUN, channels.chunk_reports)
    step = max(run, len(channels) // _SAMPLED_RUNS)
    stride = max(1, channels.shape[1] // _SAMPLED_FREQUENCIES)
    runs = (channels.read(s, min(s + run, len(channels))) for s in range(0, len(channels), step))
    # Encoding names the first value that is not finite; here such channels are only left out.
    usable = np.concatenate([r[np.isfinite(r).all(axis=(1, 2, 3)), ::stride] for r in runs])
    if not len(usable):
        return usable
    vectors = eigenvectors(Channels.of(usable).chunk(0, len(usable)))
    live: np.ndarray = vectors[vectors.any(axis=(1, 2, 3))]
    return live
