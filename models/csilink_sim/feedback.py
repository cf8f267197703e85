"""Each way in which the BS may come to know its UEs: a codec's stream, or a bound on them all."""

from typing import NamedTuple, Protocol

import numpy as np

from csilink.adaptation.cqi import cqi
from csilink.adaptation.options import Adaptation
from csilink.adaptation.rate import rate
from csilink.adaptation.sinr import nested_sinr
from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, Observation
from csilink.codecs.base import Codec
from csilink.link import Csi
from csilink.plan import Plan
from csilink.streams.loopback import Loopback
from csilink_sim.settings import RunSettings


class Moment(NamedTuple):
    """What every scheme gets in one slot, at unit noise.

    foreseen: where reports are due, what the UEs predict from their estimates, for each period
    that some report holds. lost: which of those reports will not arrive.
    """

    true: Observation
    foreseen: list[Observation]
    lost: np.ndarray


class Feedback(Protocol):
    def periods(self) -> int:
        """How many the next report holds."""

    def report(self, moment: Moment) -> tuple[Csi, np.ndarray]:
        """What the BS will know once these reports are in, and each UE's bits a period."""


class Streamed:
    """Both ends of a stream. The BS's NACKs reach the UEs when it first needs the reports."""

    def __init__(self, codec: Codec, bits: int, geometry: Geometry, settings: RunSettings) -> None:
        self._codec, self._budget, self._geometry, self._settings = codec, bits, geometry, settings
        self._link = Loopback(codec, settings.late_periods)

    def periods(self) -> int:
        return self._link.periods()

    def report(self, moment: Moment) -> tuple[Csi, np.ndarray]:
        codec, settings = self._codec, self._settings
        channels = Channels.of(moment.true.channels)
        checked = Adaptation.checked(
            codec,
            len(channels),
            self._budget,
            "auto",
            settings.effort,
            settings.max_rank,
            noise_power=1,
        )
        plan = Plan(codec, channels, self._geometry, *checked)
        return self._link.step(plan, moment.foreseen[: self.periods()], moment.lost)


class Exact:
    """Eigenvectors as they are, with none lost: the true ones, or those that the codecs get."""

    def __init__(self, true: bool, geometry: Geometry, settings: RunSettings) -> None:
        self._true = true

    def periods(self) -> int:
        return 1

    def report(self, moment: Moment) -> tuple[Csi, np.ndarray]:
        seen = moment.true if self._true else moment.foreseen[0]
        return exact_csi(seen), np.zeros(len(seen.vectors))


def exact_csi(seen: Observation) -> Csi:
    """Eigenvectors as precoders, with the rank and the CQI that a UE would give them."""
    count, _, rx, _ = seen.channels.shape
    vectors = seen.vectors[:, :rx]
    sinr = nested_sinr(seen.channels, seen.edges, vectors, np.ones(count))
    rank = rate(sinr, np.arange(1, sinr.shape[1] + 1)).argmax(axis=1) + 1
    quality = np.zeros(count, np.int64)
    for own in np.unique(rank):
        quality[rank == own] = cqi(sinr[rank == own, own - 1, :, :own], (0, seen.edges[-1]))[:, 0]
    sent = np.arange(sinr.shape[1]) < rank[:, None, None, None]
    return Csi(vectors.transpose(0, 2, 3, 1) * sent, rank, quality)
