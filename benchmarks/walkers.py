"""The soak's streams: they lose reports, drop their connections, and outlive the BS."""

import time
from collections import Counter, deque
from itertools import cycle

import numpy as np

from csilink import Reports
from csilink.client import Client, ServiceError
from csilink.codecs.base import Codec
from csilink.link.ledger import LATEST_NACK
from csilink.link.past import Outcome, Recall, State
from csilink.link.read import Reader
from csilink.remote import RemoteStream
from csilink_data import sets
from csilink_data.motion import moving_channels
from csilink_data.paths import centres

UES, STEPS, PERIOD_S, KMH = 4, 64, 0.005, 10
LOSS = 0.1
# The share of steps after which the connection to each end drops.
UE_DROP_SHARE, BS_DROP_SHARE = 0.0025, 0.01


def walks(codec: Codec) -> np.ndarray:
    """(step, ue, subband, rx, tx). Each UE jumps back when its walk starts again."""
    links, seconds = sets.stored("sample")[::4], np.arange(STEPS) * PERIOD_S
    parts = moving_channels("sample", links, codec.panel, centres(codec.subbands), seconds, KMH)
    return np.concatenate(list(parts)).swapaxes(0, 1)


class Oracle:
    """What each report means: it hears them all, and keeps every state that one can name."""

    def __init__(self, codec: Codec) -> None:
        self._codec, self._states = codec, [[State(codec.memory.blank[None])] * UES]

    def decode(self, reports: Reports) -> np.ndarray:
        def read(ages: list[int]) -> tuple[np.ndarray, list[Outcome]]:
            recalls = [
                Recall(self._states[-max(age, 1)][ue], age, reports.stream.step == 0)
                for ue, age in enumerate(ages)
            ]
            columns, _, found = Reader.of(self._codec, reports).read(list(reports), 1, recalls)
            return columns, [found[ue] for ue in range(UES)]

        # The first reading only learns which state each report names.
        columns, found = read([max(one.age, 0) for one in read([0] * UES)[1]])
        before = self._states[-1]
        self._states.append([one.state or before[ue] for ue, one in enumerate(found)])
        return columns.transpose(0, 2, 3, 1)


class Walker:
    def __init__(self, urls: tuple[str, str], codec: Codec, steps: np.ndarray, seed: int) -> None:
        self._ue, self._bs = (Client(url, timeout_s=30) for url in urls)
        self._codec, self._rng = codec, np.random.default_rng(seed)
        self._steps = cycle(steps[:, self._rng.choice(steps.shape[1], UES)])
        self._receiver: RemoteStream | None = None
        self.outcomes = Counter[str]()

    def run(self, end: float) -> None:
        while time.monotonic() < end:
            with self._ue.stream(bits=32, ahead=1, denoise_snr_db=20) as sender:
                try:
                    self._stream(sender, end)
                    self._drop(sender, "a UE's connection dropped")
                except ServiceError as error:
                    is_full = "at their limit" in error.detail or "in flight" in error.detail
                    self.outcomes["the UE was full" if is_full else f"WRONG: {error}"] += UES
                    time.sleep(0.05)
            self._leave_bs()

    def _stream(self, sender: RemoteStream, end: float) -> None:
        oracle, nacks, late = Oracle(self._codec), deque(), int(self._rng.integers(LATEST_NACK + 1))
        while time.monotonic() < end and self._rng.random() > UE_DROP_SHARE:
            reports = sender.encode(next(self._steps))
            nacks.append(self._deliver(reports, oracle.decode(reports)))
            if len(nacks) > late:
                sender.lost(nacks.popleft(), ago=late)
            if self._receiver and self._rng.random() < BS_DROP_SHARE:
                self._drop(self._receiver, "a BS's connection dropped")
                self._leave_bs()

    def _deliver(self, reports: Reports, meant: np.ndarray) -> np.ndarray:
        """Returns the NACKs."""
        try:
            if self._receiver is None:
                self._receiver, self._held = self._bs.stream(), np.zeros_like(meant)
            csi = self._receiver.read(reports, lost=self._rng.random(UES) < LOSS)
        except ServiceError as error:
            self._leave_bs()
            self.outcomes["BS away" if error.status == 503 else f"WRONG: {error}"] += UES
            time.sleep(0.05)
            return np.ones(UES, bool)
        self._held[csi.fresh] = meant[csi.fresh]
        right = (abs(csi.precoders - self._held) < 1e-5).all(axis=(1, 2, 3))
        names = np.where(csi.fresh, "right", "held, rightly")
        self.outcomes.update(np.where(right, names, "WRONG: the precoder").tolist())
        return ~csi.fresh

    def _drop(self, stream: RemoteStream, outcome: str) -> None:
        """Without a word, as a broken network does."""
        stream._socket.close_socket()
        self.outcomes[outcome] += 1

    def _leave_bs(self) -> None:
        if self._receiver:
            self._receiver.close()
        self._receiver = None
