"""A TDD BS's own estimate of the channel, from the UE's sounding reference signal (SRS)."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.eigen import MAX_RANK
from csilink.channel.noise import unit_power
from csilink.channel.observation import Geometry, Observation, observe_levelled
from csilink.codecs.base import Codec
from csilink.cores import stop_if_abandoned
from csilink.groups import groups
from csilink.link.csi import Csi, as_precoders
from csilink.link.evidence import Sources
from csilink.link.fusion import fuse
from csilink.link.request import Request
from csilink.link.write import rehearse
from csilink.tracking.denoise import denoised, noise_share


class Origin(NamedTuple):
    """How reports were made. `bits` and `held` are one value, or one for each report.

    `bits` is the budget behind the header. A report is `held` if it stands for several steps, and
    so may be older than the SRS. With `memory`, it is coded against earlier ones.
    """

    codec: Codec
    bits: ArrayLike
    held: ArrayLike = False
    memory: bool = False

    @classmethod
    def of(cls, codec: Codec, request: Request, every: ArrayLike = 1, memory: bool = False) -> Self:
        bits = [budget - request.header.width(cap, codec.subbands) for budget, cap in request.pairs]
        held = np.greater(every, 1) | (codec.periods > 1)
        return cls(codec, bits, held, memory and codec.memory is not None)


@dataclass(frozen=True)
class Sounding:
    """What the BS has measured of some links.

    `seen` is of the denoised estimates, over the noise in an entry. `antennas` counts those that
    each link sounded.
    """

    geometry: Geometry
    seen: Observation
    antennas: np.ndarray

    @classmethod
    def of(cls, estimates: np.ndarray, geometry: Geometry, snr_db: np.ndarray) -> Self:
        """estimates: finite complex64 (link, frequency, rx, tx). snr_db: (link,), NaN to find it.

        An antenna that is all zero was not sounded.
        """
        levelled, sounded = geometry.levelled(estimates), np.asarray(estimates.any(axis=(1, 3)))
        clean = np.zeros_like(levelled)
        for antennas, links in groups(map(tuple, sounded.tolist()), sounded.sum(axis=1)):
            own = np.ix_(np.array(links), np.arange(estimates.shape[1]), np.flatnonzero(antennas))
            unit = unit_power(levelled[own])
            found, levels = denoised(unit, geometry.panel, snr_db[links])
            scales = np.power(noise_share(levels), -0.5, dtype=np.float32)[:, None, None, None]
            clean[own] = found * scales
        return cls(geometry, observe_levelled(clean, geometry, MAX_RANK), sounded.sum(axis=1))

    def precoders(self, rank: int = 1) -> np.ndarray:
        """From the SRS alone: complex64 (link, subband, tx, layer), zero where it has no layer."""
        return as_precoders(self.seen.vectors[:, :rank], self.geometry.order)

    def fuse(self, csi: Csi, origin: Origin) -> Csi:
        """The same CSI with better precoders. A link that was not sounded keeps its own."""
        fused = as_precoders(fuse(self.sources(csi, origin)), self.geometry.order)
        changed = (self.seen.values[:, 0] > 0)[..., None] & fused.any(axis=2)
        changed &= np.arange(fused.shape[3]) < csi.rank[:, None, None]
        return replace(csi, precoders=np.where(changed[:, :, None], fused, csi.precoders))

    def sources(self, csi: Csi, origin: Origin) -> Sources:
        geometry, (_, _, values, own, correction) = self.geometry, self.seen
        links, (codec, bits, held, memory) = len(own), origin
        reported = geometry.ordered(csi.precoders.transpose(0, 3, 1, 2))
        rehearsed, ideal = np.zeros_like(reported), correction.removed(own) if correction else own
        pairs = zip(csi.rank.tolist(), np.full(links, bits, int).tolist(), strict=True)
        for (rank, budget), rows in groups(pairs, csi.rank * self.antennas):
            stop_if_abandoned()
            rehearsed[rows, :rank] = rehearse(codec, budget, ideal[rows, :rank])
        return Sources(
            values,
            own,
            reported,
            correction.restored(rehearsed) if correction else rehearsed,
            np.full(links, np.nan) if csi.quality is None else csi.quality,
            np.full(links, held, bool) | (False if csi.fresh is None else ~csi.fresh),
            memory,
            self.antennas,
            geometry.edges[-1] / geometry.subbands,
            geometry.panel,
        )
