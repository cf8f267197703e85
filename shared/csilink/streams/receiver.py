"""The BS's end of a stream."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from csilink.adaptation.header import Parts, split
from csilink.channel.ports import permutation
from csilink.codecs.base import Codec
from csilink.codecs.batches import read, require_bits
from csilink.codecs.memory import Memory
from csilink.errors import MalformedReportError, PairingError, ReportError, quote
from csilink.formats.per_report import each
from csilink.formats.reports import Reports
from csilink.formats.slot import Slot
from csilink.link import Csi, Decoder
from csilink.streams.ledger import NEVER
from csilink.streams.masks import ue_mask


class _Held(NamedTuple):
    """Each UE's last report that could be read, and its step.

    columns: (ue, layer, period · subband, tx). States have steps of their own.
    """

    steps: np.ndarray
    columns: np.ndarray
    rank: np.ndarray
    cqi: np.ndarray
    subband_cqi: np.ndarray
    states: np.ndarray
    state_steps: np.ndarray


# Some UEs, and their new states.
_Advances = list[tuple[np.ndarray, np.ndarray]]


class Receiver:
    """Reads the steps of one stream, from any step on. A call that is refused changes nothing."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._last: tuple[Reports, Slot, Codec, _Held] | None = None

    def decode(self, reports: Reports, lost: ArrayLike | None = None) -> np.ndarray:
        """The precoders of `read`: complex64 (ue, subband, tx, layer)."""
        return self.read(reports, lost).precoders

    def read(self, reports: Reports, lost: ArrayLike | None = None) -> Csi:
        """What the BS knows after this step. The bits of `lost` UEs are not read.

        A UE whose report is lost, or rests on one that was, keeps its last precoder, rank and CQI.
        """
        slot, codec = self.check(reports)
        missing = ue_mask(lost, len(reports), "lost")
        if missing.any():
            arrived = ["" if gone else bits for gone, bits in zip(missing, reports, strict=True)]
            reports = replace(reports, bitstrings=arrived)
        parts, held = split(codec, reports), self._held(codec, len(reports), slot.layers)
        sent = np.fromiter(map(bool, reports), bool, len(reports))
        due = slot.step - slot.step % codec.periods
        if slot.step == due:
            advances: _Advances = []
            if codec.memory:
                columns, advances, waiting = _recall(codec.memory, parts, held, slot)
                missing |= waiting
            else:
                span = codec.span or codec
                columns = read(span, parts.bodies, parts.rank, parts.bits, slot.layers)
            _keep(held, ~missing, sent, parts, columns, advances, due)
        elif sent.any():
            cause = f"must be empty: {codec.name} reports once in {codec.periods} steps"
            raise MalformedReportError(int(sent.argmax()), cause)
        self._last = reports, slot, codec, held
        return _present(held, reports, codec, slot.step, due)

    def restart(self, mask: ArrayLike = True) -> None:
        """Forget these UEs, or all, so that no new UE is given the precoder of an old one."""
        if self._last:
            held = self._last[3]
            chosen = ue_mask(mask, len(held.steps), "restart")
            held.steps[chosen] = held.state_steps[chosen] = NEVER
            held.columns[chosen] = held.rank[chosen] = 0
            held.cqi[chosen] = held.subband_cqi[chosen] = 0

    def check(self, reports: Reports) -> tuple[Slot, Codec]:
        """Refuse reports that cannot be this stream's next step."""
        if not isinstance(reports, Reports) or (slot := reports.stream) is None:
            raise ReportError("These are no step of a stream. Decode single reports on their own.")
        if reports.layers > slot.layers or reports.bits is None or not len(reports):
            raise ReportError("A step needs a UE, its `bits`, and no rank over its `layers`.")
        if self._last is None:
            return slot, self._codec(reports, slot)
        last, before, codec, _ = self._last
        if slot.id != before.id:
            raise ReportError(
                f"These reports are of the stream {quote(slot.id)}, and this receiver reads "
                f"{quote(before.id)}. Each stream needs a receiver of its own."
            )
        if slot.step <= before.step:
            fault = "is repeated" if slot.step == before.step else f"comes after step {before.step}"
            raise ReportError(f"Step {slot.step} {fault}.")
        if _setup(reports, slot) != _setup(last, before) or slot.layers < before.layers:
            raise ReportError(
                f"Step {slot.step} differs from this stream in its number of UEs, its model, its "
                "geometry, its port order or its refresh."
            )
        return slot, codec

    @staticmethod
    def bytes_for(codec: Codec, ues: int, layers: int) -> int:
        """About what a receiver holds."""
        return ues * sum(field.nbytes for field in _blank(codec, 1, layers))

    def _codec(self, reports: Reports, slot: Slot) -> Codec:
        codec = self._decoder.codec_of(replace(reports, pairing_id=slot.codec_id, stream=None))
        if reports.pairing_id != (own := (codec.memory or codec).pairing_id):
            raise PairingError(
                f"This stream has the pairing ID {quote(reports.pairing_id)}, and the streams of "
                f"{codec.name} have {own!r}. Load the model that encoded it."
            )
        permutation(reports.ports, codec.panel)
        codec.check_rank(slot.layers)
        return codec

    def _held(self, codec: Codec, ues: int, layers: int) -> _Held:
        """A rank over any so far ends all states, at both ends."""
        if self._last is None:
            return _blank(codec, ues, layers)
        held = self._last[3]
        if (before := held.columns.shape[1]) == layers:
            return held
        wider = _blank(codec, ues, layers)
        wider.columns[:, :before] = held.columns
        return held._replace(
            columns=wider.columns, states=wider.states, state_steps=wider.state_steps
        )


def _setup(reports: Reports, slot: Slot) -> tuple[object, ...]:
    return len(reports), reports.pairing_id, reports.ports, slot.codec_id, slot.refresh


def _blank(codec: Codec, ues: int, layers: int) -> _Held:
    shape = ues, layers, codec.periods * codec.subbands, codec.panel.ports
    return _Held(
        np.full(ues, NEVER),
        np.zeros(shape, np.complex64),
        np.zeros(ues, np.int64),
        np.zeros(ues, np.int64),
        np.zeros((ues, codec.subbands), np.int64),
        codec.memory.blank(ues, layers) if codec.memory else np.empty((ues, 0)),
        np.full(ues, NEVER),
    )


def _recall(
    memory: Memory, parts: Parts, held: _Held, slot: Slot
) -> tuple[np.ndarray, _Advances, np.ndarray]:
    """Columns and new states, and which UEs' reports name a state that is not the one held."""
    count, groups = len(parts.bodies), defaultdict(list)
    rows = zip(parts.bodies, each(parts.rank, count), each(parts.bits, count), strict=True)
    for ue, (body, rank, bits) in enumerate(rows):
        if body:
            require_bits(ue, body)
            if len(body) != bits:
                raise MalformedReportError(
                    ue, f"has the wrong length: {len(body)} bits, not {bits}"
                )
            groups[rank, bits].append(ue)
    columns, advances, waiting = np.zeros_like(held.columns), [], np.zeros(count, bool)
    for (rank, _), alike in groups.items():
        ues = np.array(alike)
        if not slot.restarts:
            ages = memory.ages([parts.bodies[ue] for ue in alike])
            at = held.state_steps[ues]
            waiting[ues] = (ages > 0) & ((at == NEVER) | (at != slot.step - ages))
            ues = ues[~waiting[ues]]
        if not (bodies := [parts.bodies[ue] for ue in ues.tolist()]):
            continue
        if slot.restarts:
            columns[ues, :rank], states = memory.read_restart(bodies, rank, slot.layers)
        else:
            before = held.states if len(ues) == count else held.states[ues]
            columns[ues, :rank], states = memory.read(bodies, rank, before)
        advances.append((ues, states))
    return columns, advances, waiting


def _keep(
    held: _Held,
    heard: np.ndarray,
    sent: np.ndarray,
    parts: Parts,
    columns: np.ndarray,
    advances: _Advances,
    step: int,
) -> None:
    """An idle UE is heard to send nothing. It has no precoder, but keeps its state."""
    held.steps[heard] = np.where(sent, step, NEVER)[heard]
    held.columns[heard], held.rank[heard] = columns[heard], (parts.ranks() * sent)[heard]
    if parts.cqi is not None:
        by_subband = parts.cqi[:, None] if parts.subband_cqi is None else parts.subband_cqi
        held.cqi[heard], held.subband_cqi[heard] = parts.cqi[heard], by_subband[heard]
    for ues, states in advances:
        held.states[ues], held.state_steps[ues] = states, step


def _present(held: _Held, reports: Reports, codec: Codec, step: int, due: int) -> Csi:
    """A report of several periods gives each in turn, and then its last for as long as it must."""
    ues, layers = len(reports), max(reports.layers, held.rank.max())
    columns = held.columns[:, :layers]
    if codec.periods > 1:
        periods = columns.reshape(ues, layers, codec.periods, codec.subbands, -1)
        columns = periods[np.arange(ues), :, np.minimum(step - held.steps, codec.periods - 1)]
    if (order := permutation(reports.ports, codec.panel)) is not None:
        columns = columns[..., np.argsort(order)]
    return Csi(
        columns.transpose(0, 2, 3, 1).copy(),
        held.rank.copy(),
        held.cqi.copy() if reports.cqi else None,
        held.subband_cqi.copy() if reports.cqi == "subband" else None,
        held.steps == due,
    )
