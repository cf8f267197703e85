"""The rows of a TDD BS: its own estimate from the SRS alone, and fused with each report."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.noise import estimate, mean_power, unit_power
from csilink.channel.observation import Geometry
from csilink.evaluation.results import SrsSetting
from csilink.link.csi import Csi, as_precoders
from csilink.link.exact import exact_csi
from csilink.link.loopback import Outlook
from csilink.link.sounding import Sounding
from csilink.tracking.denoise import estimation_snr_db, noise_share


class Srs(NamedTuple):
    """The BS's estimates are these channels: as they are if they were `given`, or with noise."""

    channels: Channels
    geometry: Geometry
    setting: SrsSetting

    def estimates(self, chunk: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.setting.given:
            assert self.setting.snr_db is not None
            chunk = estimate(chunk, self.setting.snr_db, rng)
        return np.ascontiguousarray(chunk[:, :, : self.setting.antennas])

    def sounding(self, estimates: np.ndarray) -> Sounding:
        return Sounding.of(estimates, self.geometry, self._told(len(estimates)))

    def tracked(self, estimates: np.ndarray, outlook: Outlook, ahead: float) -> Sounding:
        """Over time, the BS denoises and predicts its estimates as a UE does."""
        levelled, links = self.geometry.levelled(estimates), len(estimates)
        levels = estimation_snr_db(levelled, self.geometry.panel, self._told(links))
        outlook.update(estimates, levels)
        (seen,) = outlook.see(list(range(links)), [ahead])
        noise = mean_power(estimates) * noise_share(levels)
        seen = seen._replace(values=seen.values / noise[:, None, None])
        return Sounding(self.geometry, seen, estimates.any(axis=(1, 3)).sum(axis=1))

    def _told(self, links: int) -> np.ndarray:
        return np.full(links, np.nan if self.setting.snr_db is None else self.setting.snr_db)


def srs_alone(sounding: Sounding, rank: int, snr: float | None) -> Csi:
    """With an `snr`, it has the best rank up to `rank`, as the estimate shows it."""
    seen = sounding.seen
    if snr is None:
        return Csi(sounding.precoders(rank), np.full(len(seen.vectors), rank))
    channels = unit_power(seen.channels) * np.float32(snr**0.5)
    csi = exact_csi(seen._replace(channels=channels, vectors=seen.vectors[:, :rank]))
    precoders = as_precoders(csi.precoders.transpose(0, 3, 1, 2), sounding.geometry.order)
    return replace(csi, precoders=precoders, cqi=None)
