"""Ray lists: links as clusters of rays, whose sum is the channel of any panel, band and speed."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from csilink.panel import Panel
from csilink_data.by_link import ByLink
from csilink_data.paths import Paths, delay_phases, phasor, sector_gain_db

LIGHT_M_PER_S = 299_792_458.0
PHASE_STEPS = 256
_PHASORS = phasor(np.arange(PHASE_STEPS, dtype=np.float32) * (2 * np.pi / PHASE_STEPS))
# How far a ray-traced path's other polarisations are taken to lie under and around its own.
_LEAK_DB, _FRESNEL_DB = (-25.0, -8.0), 2.0


class Antennas(NamedTuple):
    """Both ends' arrays. Spacings are in wavelengths, and angles in radians.

    Each BS port is a `stack` of elements of one column, steered down by `tilt`. Its first
    polarisation is turned by `slant` from the vertical. The UE's elements are isotropic, half a
    wavelength apart, and vertical or also horizontal.
    """

    panel: Panel
    across: float = 0.5
    up: float = 0.5
    stack: int = 1
    tilt: float = 0.0
    slant: float = 0.0
    ue: Panel = Panel(2, 1, 2)

    @classmethod
    def usual(cls, panel: Panel) -> Self:
        """With two polarisations, a macro panel of TR 38.802; with one, plain elements."""
        if panel.polarisations == 1:
            return cls(panel)
        stack = min(4, max(1, 8 // panel.rows))
        return cls(panel, up=0.8, stack=stack, tilt=np.radians(12), slant=np.pi / 4)


@dataclass(frozen=True)
class Rays(ByLink):
    """The rays of many links. A cluster is the rays that share a delay.

    site, gain_db, heading: (link,). The gain holds path loss and shadowing, and the UE moves
        toward the azimuth `heading`.
    delay_ns: (link, cluster).
    aod, zod, aoa, zoa: (link, cluster, ray), in radians: azimuth and zenith of departure in the
        panel's frame, and of arrival in the UE's.
    amplitude, phase: (link, cluster, ray, 2, 2), the polarisation matrix of TR 38.901,
        eq. 7.5-22, from (θ, φ) at the BS to (θ, φ) at the UE. Phases count 256ths of a turn.
    """

    credit = "TR 38.901 drops, made with Sionna."

    site: np.ndarray
    gain_db: np.ndarray
    heading: np.ndarray
    delay_ns: np.ndarray
    aod: np.ndarray
    zod: np.ndarray
    aoa: np.ndarray
    zoa: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray

    @classmethod
    def from_paths(cls, paths: Paths, rng: np.random.Generator) -> Self:
        """Paths that were traced in one polarisation, with plausible draws for the other three."""
        shape = *paths.gain_db.shape, 1, 2, 2
        strongest = paths.gain_db.max(axis=1)
        level_db = rng.uniform(*_LEAK_DB, shape)
        level_db[..., 0, 0], level_db[..., 1, 1] = 0, rng.normal(0, _FRESNEL_DB, shape[:3])
        level_db += (paths.gain_db - strongest[:, None])[..., None, None, None]
        phase = rng.integers(PHASE_STEPS, size=shape)
        phase[..., 0, 0], phase[..., 1, 1] = 0, PHASE_STEPS // 2 * rng.integers(2, size=shape[:3])
        phase += (paths.phase * (PHASE_STEPS / (2 * np.pi))).astype(int)[..., None, None, None]
        return cls(
            paths.site,
            strongest,
            rng.uniform(-np.pi, np.pi, len(paths)).astype(np.float32),
            paths.delay_ns,
            paths.aod[..., None],
            paths.zod[..., None],
            paths.aoa[..., None],
            paths.zoa[..., None],
            (10 ** (level_db / 20)).astype(np.float32),
            phase.astype(np.uint8),
        )

    def channels(self, panel: Panel, frequencies: np.ndarray) -> np.ndarray:
        """At frequencies in Hz from the carrier, without `gain_db`: (link, frequency, rx, tx)."""
        return self.sum(Antennas.usual(panel), frequencies)[:, 0]

    def sum(
        self, antennas: Antennas, frequencies: np.ndarray, travelled: np.ndarray | None = None
    ) -> np.ndarray:
        """H(t, f) = Σ_rays a_rx · M · a_txᵀ · exp(2πj (x(t)·r̂ − f·τ)), without `gain_db`.

        travelled: x(t), the wavelengths that the UE has moved, (step,) or (link, step).
        Returns complex64 (link, step, frequency, rx, tx), in the panel's own port order.
        """
        aod, zod, aoa, zoa = (
            angle.astype(np.float32) for angle in (self.aod, self.zod, self.aoa, self.zoa)
        )
        (links, clusters, _), ue = aod.shape, antennas.ue
        sent = self._polarised(antennas) * _port_gain(antennas, aod, zod)[..., None, None]
        heard = _steering(ue, 0.5, 0.5, aoa, zoa)
        if travelled is not None:
            toward = np.sin(zoa) * np.cos(aoa - self.heading[:, None, None])
            way = np.atleast_2d(2 * np.pi * travelled).astype(np.float32)[:, None, None]
            heard = phasor(toward[..., None] * way)[..., None] * heard[..., None, :]
        heard = heard.reshape(*aod.shape, -1, 1, ue.elements, 1)
        weights = (heard * sent[..., None, :, None, :]).reshape(*aod.shape, -1)
        up = antennas.up * antennas.stack
        response = weights.mT @ _steering(antennas.panel, antennas.across, up, aod, zod)
        delayed = phasor(delay_phases(self.delay_ns, frequencies.astype(np.float32)))
        channels = delayed @ response.reshape(links, clusters, -1)
        shape = links, len(frequencies), -1, ue.ports, antennas.panel.ports
        return np.ascontiguousarray(channels.reshape(shape).swapaxes(1, 2))

    def mean_power(self, antennas: Antennas) -> np.ndarray:
        """Of an entry of each link's channel, over its fading, and with `gain_db`: (link,)."""
        ports = _port_gain(antennas, self.aod.astype(np.float32), self.zod.astype(np.float32))
        rays = np.square(abs(self._polarised(antennas))).mean(axis=(3, 4))
        return (rays * ports**2).sum(axis=(1, 2)) * 10 ** (self.gain_db.astype(float) / 10)

    def augmented(self, rng: np.random.Generator) -> Self:
        """Other drops of the same geometry: fresh phases and headings, mirrored at random."""
        links = len(self)
        mirror = rng.choice(np.array([-1, 1], np.float32), (links, 1, 1))
        turn = rng.integers(PHASE_STEPS, size=self.aod.shape, dtype=np.uint8)
        return replace(
            self,
            heading=rng.uniform(-np.pi, np.pi, links).astype(np.float32),
            delay_ns=self.delay_ns * 2 ** rng.uniform(-0.3, 0.3, (links, 1)).astype(np.float32),
            aod=self.aod * mirror,
            phase=self.phase + turn[..., None, None],
        )

    def _polarised(self, antennas: Antennas) -> np.ndarray:
        """(link, cluster, ray, the UE's polarisation, the BS's)."""
        heard = np.s_[..., : antennas.ue.polarisations, :]
        matrix = _PHASORS[self.phase[heard]] * self.amplitude[heard].astype(np.float32)
        cosine, sine = np.cos(antennas.slant), np.sin(antennas.slant)
        fields = np.array([[cosine, sine], [-sine, cosine]], np.complex64)
        slanted = matrix.reshape(-1, 2) @ fields[:, : antennas.panel.polarisations]
        return slanted.reshape(*matrix.shape[:-1], -1)


def wavelengths(
    kmh: float | np.ndarray, seconds: float | np.ndarray, carrier_hz: float
) -> np.ndarray:
    """How far a UE moves in these times; `kmh` may be one for each link."""
    return np.multiply.outer(np.asarray(kmh) / 3.6, seconds) * (carrier_hz / LIGHT_M_PER_S)


def _port_gain(antennas: Antennas, azimuth: np.ndarray, zenith: np.ndarray) -> np.ndarray:
    """The sector pattern times the array factor of a port's stack, in amplitude."""
    gain = np.exp(sector_gain_db(azimuth, zenith) * np.float32(np.log(10) / 20))
    # Seen from the stack's middle, its elements' phases cancel in pairs.
    step = np.float32(2 * np.pi * antennas.up) * (
        np.cos(zenith) + np.float32(np.sin(antennas.tilt))
    )
    heights = np.arange(antennas.stack, dtype=np.float32) - (antennas.stack - 1) / 2
    return gain * sum(np.cos(step * height) for height in heights) / antennas.stack**0.5


def _steering(
    panel: Panel, across: float, up: float, azimuth: np.ndarray, zenith: np.ndarray
) -> np.ndarray:
    """One polarisation's response to each ray: (link, cluster, ray, element)."""
    column, row = np.indices((panel.columns, panel.rows), np.float32).reshape(2, -1)
    positions = np.stack([across * column, (-up if panel.top_first else up) * row])
    directions = np.stack([np.sin(zenith) * np.sin(azimuth), np.cos(zenith)], axis=-1)
    phases = directions.reshape(-1, 2) @ (2 * np.pi * positions).astype(np.float32)
    return phasor(phases.reshape(*azimuth.shape, -1))
