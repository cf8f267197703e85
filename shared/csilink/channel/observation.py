"""What the UE makes of its channels before any codec sees them."""

from typing import NamedTuple

import numpy as np

from csilink.channel.channels import AXES, Channels
from csilink.channel.correction import Correction
from csilink.channel.eigen import eigenpairs
from csilink.channel.ports import permutation
from csilink.channel.subbands import Edges, subband_edges
from csilink.errors import ChannelError, OptionError
from csilink.panel import Panel, standard_panels


class Geometry(NamedTuple):
    """How channels lie on a panel and a band. `order` is the user's number for each port."""

    panel: Panel
    edges: Edges
    order: list[int] | None = None
    correction: Correction | None = None

    @property
    def subbands(self) -> int:
        return len(self.edges) - 1

    def ordered(self, array: np.ndarray) -> np.ndarray:
        """With the last axis in the panel's own port order."""
        return array if self.order is None else array.take(self.order, axis=-1)

    def levelled(self, channels: np.ndarray) -> np.ndarray:
        """As the denoiser and the predictor take them: ordered, and less the ports' own phases."""
        ordered = self.ordered(channels)
        return ordered * self.correction.turns if self.correction else ordered


class Observation(NamedTuple):
    """Channels in the panel's port order, grouped in subbands, and the strongest layers of each.

    channels: complex64 (report, frequency, rx, tx), of which `edges` marks off the subbands.
    values: float64 (report, layer, subband), the eigenvalues of a subband's mean HᴴH.
    vectors: complex64 (report, layer, subband, tx). Both are zero for a layer that is not there.
    All are of the ports as they are. A codec gets the vectors through the `correction`.
    """

    channels: np.ndarray
    edges: Edges
    values: np.ndarray
    vectors: np.ndarray
    correction: Correction | None = None


def fit(channels: Channels, panel: Panel | None, only: int | None = None) -> Geometry:
    """Lay channels on a panel, for a model that takes `only` so many subbands, or refuse them."""
    # Wrong axes come first, or the panels that are listed would be those of another axis.
    if channels.check_shape:
        channels.check_shape(channels, panel, only)
    ports = channels.shape[3]
    if panel is None:
        message = (
            f"The channels have {ports} ports, but their shape does not say on which panel. Give "
            "the panel (panel=, --panel) as COLUMNSxROWS, with -dualpol for two polarisations."
        )
        if usual := ", ".join(map(str, standard_panels(ports))):
            message += f" The standard panels of {ports} ports are {usual}."
        raise OptionError(message)
    if ports != panel.ports:
        raise ChannelError(
            f"The panel {panel} takes {panel.ports} ports, but the channels' shape "
            f"{channels.shape}, read as {AXES}, has {ports}."
        )
    geometry = Geometry(panel, subband_edges(channels, only), permutation(channels.ports, panel))
    if channels.check_ports:
        channels.check_ports(channels, panel)
    return geometry


def observe(chunk: np.ndarray, geometry: Geometry, rank: int = 1) -> Observation:
    """Order, group and decompose finite complex64 channels (report, frequency, rx, tx)."""
    ordered = geometry.ordered(chunk)
    values, vectors = eigenpairs(ordered, geometry.edges, rank)
    return Observation(ordered, geometry.edges, values, vectors, geometry.correction)


def observe_levelled(chunk: np.ndarray, geometry: Geometry, rank: int = 1) -> Observation:
    """The same, for channels that come from `Geometry.levelled`."""
    if geometry.correction:
        chunk = chunk * geometry.correction.turns.conj()
    return observe(chunk, geometry._replace(order=None) if geometry.order else geometry, rank)
