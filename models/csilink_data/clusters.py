"""Cluster lists: links of a statistical model, kept as each cluster's response and delay."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csilink.errors import OptionError
from csilink.panel import Panel
from csilink_data.by_link import Arrays, ByLink
from csilink_data.paths import delay_phases, phasor

PANEL = Panel(columns=8, rows=2, polarisations=2)


@dataclass(frozen=True)
class Clusters(ByLink):
    """response: complex64 (link, cluster, rx, tx); delay_ns: float32 (link, cluster)."""

    credit = "TR 38.901 urban macro drops, made with Sionna."

    response: np.ndarray
    delay_ns: np.ndarray

    @property
    def site(self) -> np.ndarray:
        """Drops are independent, so each is a site of its own."""
        return np.arange(len(self))

    def packed(self) -> Arrays:
        parts = self.response.view(np.float32).astype(np.float16)
        return {"response": parts, "delay_ns": self.delay_ns}

    @classmethod
    def unpacked(cls, stored: Arrays) -> Self:
        return cls(stored["response"].astype(np.float32).view(np.complex64), stored["delay_ns"])

    def channels(self, panel: Panel, frequencies: np.ndarray) -> np.ndarray:
        """Channels at frequencies in Hz from the carrier: (link, frequency, rx, tx)."""
        if panel != PANEL:
            raise OptionError(f"Cluster lists hold the panel {PANEL}, not {panel}.")
        links, clusters, rx, tx = self.response.shape
        gain = phasor(delay_phases(self.delay_ns, frequencies))
        return (gain @ self.response.reshape(links, clusters, -1)).reshape(links, -1, rx, tx)

    def augmented(self, rng: np.random.Generator) -> Self:
        """Other drops of the same geometry: fresh cluster gains and delays, mirrored at random."""
        links, clusters, rx, _ = self.response.shape
        shape = links, clusters
        gain = phasor(2 * np.pi * rng.random(shape, np.float32))
        gain *= 10 ** (2 * rng.standard_normal(shape, np.float32) / 20)
        response = self.response * gain[..., None, None]
        # A mirror reverses the columns and turns each slant into the other.
        ports = response.reshape(*shape, rx, PANEL.polarisations, PANEL.columns, PANEL.rows)
        mirrored = rng.random(links) < 0.5
        ports[mirrored] = ports[mirrored, :, :, ::-1, ::-1]
        stretch = 2 ** rng.uniform(-0.4, 0.4, (links, 1)).astype(np.float32)
        return type(self)(response, self.delay_ns * stretch)
