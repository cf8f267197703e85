"""Turn each step's observations into reports, for any kind of codec."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from csilink.adaptation.choice import write_whole
from csilink.channel.observation import Observation
from csilink.codecs.base import Codec
from csilink.codecs.batches import encode, read, write
from csilink.codecs.memory import Memory
from csilink.errors import OptionError, is_whole, quote
from csilink.formats.per_report import each, largest
from csilink.formats.reports import Reports
from csilink.formats.slot import MAX_STEP, Slot
from csilink.plan import Plan
from csilink.streams.ledger import LATEST_NACK, Ledger


class Writer:
    """The coding half of a sender. Its caller checks the options, denoises and predicts."""

    def __init__(self, refresh: int | None = None) -> None:
        self.id, self.steps = secrets.token_hex(8), 0
        self._refresh, self._layers = check_refresh(refresh), 0
        self._ledger: Ledger | None = None

    @staticmethod
    def bytes_for(codec: Codec, ues: int, layers: int) -> int:
        """About what a writer holds."""
        return (LATEST_NACK + 3) * ues * codec.memory.blank(1, layers).nbytes if codec.memory else 0

    def periods(self, codec: Codec) -> int:
        """How many periods the next step's reports hold: none, if an earlier one covers it."""
        return 0 if self.steps % codec.periods else codec.periods

    def write(self, plan: Plan, seen: Sequence[Observation], noise: np.ndarray | None) -> Reports:
        """One step. `seen` has an observation for each of `periods`."""
        codec, layers = plan.codec, max(self._layers, largest(plan.request.rank))
        slot = Slot(
            id=self.id,
            step=self.steps,
            codec_id=codec.pairing_id,
            layers=layers,
            refresh=self._refresh,
        )
        if codec.memory:
            bitstrings = self._remembering(codec.memory, plan, seen[0], noise, slot)
        elif not seen:
            bitstrings = [""] * len(plan.channels)
        else:
            bitstrings = _alone(plan, seen, noise)
        self.steps, self._layers = self.steps + 1, layers
        pairing_id = (codec.memory or codec).pairing_id
        return replace(plan.reports(bitstrings), pairing_id=pairing_id, stream=slot)

    def lost(self, mask: np.ndarray, ago: int) -> None:
        if self._ledger and mask.any():
            self._ledger.lost(mask, ago)

    def restart(self, mask: np.ndarray) -> None:
        if self._ledger:
            self._ledger.forget(mask)

    def _remembering(
        self, memory: Memory, plan: Plan, seen: Observation, noise: np.ndarray | None, slot: Slot
    ) -> list[str]:
        count, effort, ledger = len(seen.vectors), plan.request.effort, self._ledger
        if ledger is None or slot.layers != self._layers:
            ledger = Ledger(memory.blank(count, slot.layers))
        states, ages = ledger.references(slot.step, memory.max_age)
        written: list[tuple[int, np.ndarray, np.ndarray, np.ndarray]] = []

        def coded(ues: np.ndarray, rank: int, bits: int) -> list[str]:
            vectors = np.ascontiguousarray(_rows(seen.vectors, ues)[:, :rank])
            if slot.restarts:
                bodies, after = memory.restart(vectors, bits, effort, slot.layers)
            else:
                bodies, after = memory.write(vectors, bits, effort, _rows(states, ues), ages[ues])
            # A codec may send a report that needs no state, even where it was offered one.
            named = np.zeros_like(ues) if slot.restarts else memory.ages(bodies)
            written.append((rank, ues, after, named))
            return bodies

        def offer(ues: np.ndarray, rank: int, bits: int) -> tuple[list[str], np.ndarray]:
            bodies = coded(ues, rank, bits)
            if slot.restarts:
                return bodies, memory.read_restart(bodies, rank, slot.layers)[0]
            return bodies, memory.read(bodies, rank, _rows(states, ues))[0]

        if noise is None:
            reports, ranks = _by_options(plan, seen, coded)
        else:
            header = plan.adaptation.header
            reports, ranks = write_whole(plan.codec, seen, plan.request, header, noise, offer)
        if len(written) == 1 and ranks.all():
            *_, after, named = written[0]
        else:
            after, named = np.zeros_like(states), np.zeros_like(ages)
            for rank, ues, own_states, own_ages in written:
                won = ranks[ues] == rank
                after[ues[won]], named[ues[won]] = own_states[won], own_ages[won]
        if slot.restarts:
            # A UE that is idle now must not go back to a state which this step was to replace.
            ledger.forget(ranks == 0)
        ledger.add(slot.step, after, named, ranks > 0)
        self._ledger = ledger
        return reports


def check_refresh(refresh: int | None) -> int | None:
    if refresh is not None and (not is_whole(refresh) or not 1 <= refresh <= MAX_STEP):
        raise OptionError(f"refresh is a number of steps from 1 up, not {quote(refresh)}.")
    return refresh and int(refresh)


def _rows(array: np.ndarray, rising: np.ndarray) -> np.ndarray:
    return array if len(rising) == len(array) else array[rising]


def _by_options(
    plan: Plan, seen: Observation, coded: Callable[[np.ndarray, int, int], list[str]]
) -> tuple[list[str], np.ndarray]:
    """As `write_whole`, for reports without a header."""
    count, groups = len(seen.vectors), defaultdict(list)
    options = zip(each(plan.request.rank, count), each(plan.request.bits, count), strict=True)
    live = seen.values[:, 0].max(axis=1).tolist()
    for ue, own in enumerate(options):
        if live[ue]:
            groups[own].append(ue)
    reports, ranks = [""] * count, np.zeros(count, np.int64)
    for (rank, bits), ues in groups.items():
        for ue, report in zip(ues, coded(np.array(ues), rank, bits), strict=True):
            reports[ue] = report
        ranks[ues] = rank
    return reports, ranks


def _alone(plan: Plan, seen: Sequence[Observation], noise: np.ndarray | None) -> list[str]:
    """Reports that need no state. One of several periods has the rank and CQI of its first."""
    codec, request, whole = plan.codec.span or plan.codec, plan.request, seen[0]
    if seen[1:]:
        whole = whole._replace(vectors=np.concatenate([one.vectors for one in seen], axis=2))
    if noise is None:
        return write(codec, whole, request)

    def offer(ues: np.ndarray, rank: int, bits: int) -> tuple[list[str], np.ndarray]:
        bodies = encode(codec, whole.vectors[ues, :rank], bits, request.effort)
        return bodies, np.ascontiguousarray(read(codec, bodies, rank)[:, :, : plan.codec.subbands])

    return write_whole(plan.codec, seen[0], request, plan.adaptation.header, noise, offer)[0]
