"""Both ends of a stream in one process, for an evaluation or a simulation."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from csilink.channel.observation import Observation
from csilink.codecs.base import Codec
from csilink.link import Csi, Decoder
from csilink.plan import Plan
from csilink.streams.writer import Writer


class Loopback:
    """The BS's NACKs reach the UEs `nack_delay` steps late, or never if that is None."""

    def __init__(self, codec: Codec, nack_delay: int | None, refresh: int | None = None) -> None:
        self._codec, self._nack_delay = codec, nack_delay
        self._writer, self._receiver = Writer(refresh), Decoder(codec).stream()
        self._nacks: deque[np.ndarray] = deque()
        self._bits = np.zeros(0)

    def periods(self) -> int:
        """How many the next step's reports hold."""
        return self._writer.periods(self._codec)

    def step(
        self, plan: Plan, seen: Sequence[Observation], lost: np.ndarray
    ) -> tuple[Csi, np.ndarray]:
        """What the BS then knows, and each UE's bits, spread over the periods that they hold.

        `seen` has an observation for each of `periods`, in the units of the plan's `noise_power`.
        """
        reports = self._writer.write(plan, seen, plan.adaptation.noise_power)
        if seen:
            self._bits = np.array([len(report) for report in reports]) / len(seen)
        if self._nack_delay is not None:
            self._nacks.append(lost)
            if len(self._nacks) > self._nack_delay:
                self._writer.lost(self._nacks.popleft(), self._nack_delay)
        return self._receiver.read(reports, lost), self._bits
