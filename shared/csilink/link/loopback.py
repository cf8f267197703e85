"""Several streams of the same UEs in one process, for an evaluation or a simulation."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, Observation
from csilink.codecs.base import Codec
from csilink.link.csi import Csi
from csilink.link.plan import Plan, Planner
from csilink.link.receiver import Receiver
from csilink.link.request import Request
from csilink.link.sender import Sender, Step
from csilink.link.track import Track, foresee
from csilink.options import EstimationSnr
from csilink.tracking.denoise import estimation_snr_db


class Outlook:
    """The tracks of UEs (ue, frequency, rx, tx), which all streams share.

    Each stream gets what tracks of its own would give, whichever others there are.
    """

    def __init__(self, shape: tuple[int, ...], geometry: Geometry, rank: int) -> None:
        self.shape, self.geometry, self._rank, self.predicts = shape, geometry, rank, False
        self._tracks = [Track(shape[1:], geometry.panel) for _ in range(shape[0])]
        self._seen: dict[tuple[int, int, float], Observation] = {}

    def update(self, estimates: np.ndarray, snr_db: np.ndarray | EstimationSnr | None) -> None:
        ordered, levels = self.geometry.levelled(estimates), [None] * len(estimates)
        if snr_db is not None:
            levels = estimation_snr_db(ordered, self.geometry.panel, snr_db).tolist()
        for track, estimate, level in zip(self._tracks, ordered, levels, strict=True):
            track.update(estimate, level, self.predicts)
        self._seen.clear()

    def see(self, rows: list[int], aheads: Sequence[float]) -> list[Observation]:
        """As a sender's `Foresee`. All UEs are on one clock, so their first row names the rest."""
        if new := [ahead for ahead in aheads if (rows[0], len(rows), ahead) not in self._seen]:
            seen = foresee([self._tracks[row] for row in rows], new, self.geometry, self._rank)
            self._seen |= {(rows[0], len(rows), a): one for a, one in zip(new, seen, strict=True)}
        return [self._seen[rows[0], len(rows), ahead] for ahead in aheads]


class Loopback:
    """Both ends of a stream. The BS's NACKs come `nack_delay` steps late, or never if it is None.

    `options` are those of `Encoder.stream`. A CQI takes `noise_power`, and no `snr_db`.
    """

    def __init__(
        self,
        codec: Codec,
        outlook: Outlook,
        options: Mapping[str, Any],
        nack_delay: int | None,
        memory: bool = True,
    ) -> None:
        count, unread = outlook.shape[0], Channels.of(np.broadcast_to(0j, outlook.shape))
        plan = Plan(codec, unread, outlook.geometry, Request.checked(codec, count, options))
        self._step, self._outlook = Step.of(plan, list(range(count)), [False] * count), outlook
        self._sender = Sender(Planner(codec, codec.panel), options, memory)
        correction = outlook.geometry.correction
        held = {correction.id: outlook.geometry} if correction else {}
        self._receiver, self._nack_delay = Receiver(lambda *_: codec, held), nack_delay
        self._nacks: deque[np.ndarray] = deque()
        self._bits = np.zeros(count)
        outlook.predicts |= any(self._step.predicts())

    def step(self, lost: np.ndarray, noise: np.ndarray | None = None) -> tuple[Csi, np.ndarray]:
        """What the BS then knows, and each UE's bits, spread over the steps until its next.

        `noise` stands in for the `noise_power` at this step.
        """
        if noise is None:
            noise = self._step.plan.request.each.get("noise_power")
        reports = self._sender.write(self._step, self._outlook.see, noise)
        if reports.stream and reports.stream.due:
            self._bits = np.array([len(report) for report in reports]) / self._step.every
        if self._nack_delay is not None:
            self._nacks.append(lost)
            if len(self._nacks) > self._nack_delay:
                self._sender.lost(self._nacks.popleft(), self._nack_delay)
        return self._receiver.read(reports, lost), self._bits
