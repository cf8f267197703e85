"""Path lists: a compact form of ray-traced links, from which any panel's channel is a sum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csilink.errors import OptionError
from csilink.panel import Panel
from csilink_data.band import Band
from csilink_data.by_link import Arrays, ByLink

UE_PANEL = Panel(columns=2, rows=2)


@dataclass(frozen=True)
class Paths(ByLink):
    """The strongest paths of many links.

    `site` is (link,); the rest are float32 (link, path). Angles are in radians: azimuth and
    zenith of departure in the panel's frame, and of arrival in the UE's. Gains are between
    isotropic antennas, and -inf where a link has fewer paths.
    """

    credit = "Ray-traced with Sionna RT. Map data (c) OpenStreetMap contributors, ODbL 1.0."
    compressed = True

    site: np.ndarray
    gain_db: np.ndarray
    phase: np.ndarray
    delay_ns: np.ndarray
    aod: np.ndarray
    zod: np.ndarray
    aoa: np.ndarray
    zoa: np.ndarray

    def packed(self) -> Arrays:
        """In float16, which holds an angle to 0.06 degrees and a gain to 0.06 dB."""
        halves = {name: array.astype(np.float16) for name, array in vars(self).items()}
        return halves | {"site": self.site.astype(np.int32)}

    @classmethod
    def unpacked(cls, stored: Arrays) -> Self:
        names = [name for name in cls.__annotations__ if name != "site"]
        return cls(stored["site"], *(stored[name].astype(np.float32) for name in names))

    def channels(self, panel: Panel, frequencies: np.ndarray) -> np.ndarray:
        """Channels at frequencies in Hz from the carrier: (link, frequency, rx, tx).

        The panel's elements have the sector pattern; the UE is a 2 x 2 isotropic array.
        """
        if panel.polarisations != 1:
            raise OptionError(f"Path lists have one polarisation, so they cannot give {panel}.")
        amplitude = 10 ** ((self.gain_db + sector_gain_db(self.aod, self.zod)) / 20)
        phase = self.phase[:, None] + delay_phases(self.delay_ns, frequencies)
        gain = amplitude[:, None] * phasor(phase)
        rx = _steering(UE_PANEL, self.aoa, self.zoa).swapaxes(1, 2)
        weights = (gain[:, :, None] * rx[:, None]).reshape(len(self), -1, gain.shape[-1])
        summed = weights @ _steering(panel, self.aod, self.zod)
        return summed.reshape(len(self), -1, UE_PANEL.ports, panel.ports)

    def augmented(self, rng: np.random.Generator) -> Self:
        """The same links in a city that could have been: other phases, aim, heights and size."""
        shape = self.gain_db.shape

        def per_link(low: float, high: float) -> np.ndarray:
            return rng.uniform(low, high, (len(self), 1)).astype(np.float32)

        mirrored = self.aod * np.sign(per_link(-1, 1))
        # Hills and towers spread elevations wider than these flat cities do.
        stretched = np.pi / 2 + (self.zod - np.pi / 2) * 2 ** per_link(-0.5, 1)
        aod, zod = turn(mirrored, stretched, per_link(-0.4, 0.4), per_link(-0.2, 0.2))
        return replace(
            self,
            gain_db=self.gain_db + 2 * rng.standard_normal(shape, np.float32),
            phase=2 * np.pi * rng.random(shape, np.float32),
            delay_ns=self.delay_ns * 2 ** per_link(-0.7, 1),
            aod=aod,
            zod=zod,
            aoa=self.aoa + per_link(-np.pi, np.pi),
        )


def centres(subbands: int) -> np.ndarray:
    """The centres of subbands of the usual width, in Hz from the carrier."""
    return Band(subbands).frequencies


def delay_phases(delay_ns: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """What delays (link, path) add to the phase at each frequency: (link, frequency, path)."""
    return (-2e-9 * np.pi) * frequencies[:, None] * delay_ns[:, None]


def turn(
    azimuth: np.ndarray, zenith: np.ndarray, pan: np.ndarray | float, tilt: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Directions as an antenna sees them after it pans left and then tilts down."""
    x, y = np.sin(zenith) * np.cos(azimuth - pan), np.sin(zenith) * np.sin(azimuth - pan)
    z = np.cos(zenith)
    x, z = x * np.cos(tilt) - z * np.sin(tilt), x * np.sin(tilt) + z * np.cos(tilt)
    return np.arctan2(y, x), np.arccos(np.clip(z, -1, 1))


def sector_gain_db(azimuth: np.ndarray, zenith: np.ndarray) -> np.ndarray:
    """The element pattern of TR 38.901, table 7.3-1, for azimuths within ±π."""
    off_axis = (np.degrees(azimuth) / 65) ** 2 + ((np.degrees(zenith) - 90) / 65) ** 2
    return 8 - np.minimum(12 * off_axis, 30)


def _steering(panel: Panel, azimuth: np.ndarray, zenith: np.ndarray) -> np.ndarray:
    """Responses (link, path, port) at half-wavelength spacing, with row 0 at the bottom."""
    across = (np.pi * np.sin(zenith) * np.sin(azimuth))[..., None]
    up = (np.pi * np.cos(zenith))[..., None]
    columns = phasor(across * np.arange(panel.columns, dtype=np.float32))
    rows = phasor(up * np.arange(panel.rows, dtype=np.float32))
    return (columns[..., None] * rows[..., None, :]).reshape(*azimuth.shape, -1)


def phasor(angle: np.ndarray) -> np.ndarray:
    # NumPy vectorises float32 sines and cosines, but not complex exponentials.
    angle = angle.astype(np.float32, copy=False)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1).view(np.complex64)[..., 0]
