"""The BS's end of a stream."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.observation import Geometry
from csilink.channel.ports import permutation
from csilink.codecs.base import Codec
from csilink.errors import MalformedReportError, PairingError, ReportError, quote
from csilink.formats.header import Fields
from csilink.formats.per_report import marked, ue_ids, ue_mask
from csilink.formats.reports import Reports
from csilink.formats.slot import Slot, Turn
from csilink.link.csi import Csi, as_precoders
from csilink.link.past import Outcome, Recall, State
from csilink.link.read import Reader
from csilink.link.uplink import Fusion, UplinkLike
from csilink.options import UplinkOptions, Wholes

# What Python takes for one UE, beside its arrays, with its last report.
_UE_BYTES = 4000


class _Heard(NamedTuple):
    """A report that could be read. columns: (rank, period · subband, tx)."""

    turn: Turn
    columns: np.ndarray
    cqi: int = 0
    subband_cqi: list[int] | int = 0
    quality: float = math.nan


@dataclass(slots=True)
class _KnownUe:
    """All that a receiver holds of one UE: its last turn, report and state.

    The state is the one that the UE's report of the number `state_from` left.
    """

    turn: Turn
    heard: _Heard | None = None
    state: State | None = None
    state_from: int = 0


class Arrival(NamedTuple):
    """A step's reports, checked as far as they can be without reading them."""

    reports: Reports
    slot: Slot
    codec: Codec
    reader: Reader
    turns: list[Turn]


class Receiver:
    """Reads the steps of one stream, from any step on. A call that is refused changes nothing."""

    def __init__(
        self,
        find: Callable[[str, str | None, int | None], Codec],
        calibrations: Mapping[str, Geometry],
    ) -> None:
        """`find` gives the codec of a pairing ID, a panel and a subband count."""
        self._find, self._calibrations, self._layers = find, calibrations, 0
        self._last: Arrival | None = None
        self._ues: dict[int, _KnownUe] = {}

    @property
    def nbytes(self) -> int:
        """About what it holds."""
        return _bytes(self._last.codec, len(self._ues), self._layers) if self._last else 0

    def decode(
        self,
        reports: Reports,
        lost: ArrayLike | None = None,
        uplink: UplinkLike = None,
        **options: Unpack[UplinkOptions],
    ) -> np.ndarray:
        """The precoders of `read`: complex64 (ue, subband, tx, layer)."""
        return self.read(reports, lost, uplink, **options).precoders

    def read(
        self,
        reports: Reports,
        lost: ArrayLike | None = None,
        uplink: UplinkLike = None,
        **options: Unpack[UplinkOptions],
    ) -> Csi:
        """What the BS knows of these UEs after this step. The bits of `lost` ones are not read.

        A UE whose report is lost, or rests on one that was, keeps its last precoder, rank and CQI.
        `uplink` is as for `Decoder.read`, and holds for this step alone.
        """
        arrival = self.check(reports)
        if uplink is not None or options:
            return self.fusion(arrival, uplink, options)(self.receive(arrival, lost))
        return self.receive(arrival, lost)

    def fusion(self, arrival: Arrival, uplink: UplinkLike, options: Mapping[str, Any]) -> Fusion:
        return Fusion(arrival.reports, arrival.codec, self._calibrations, uplink, options)

    def drop(self, ues: Wholes) -> None:
        """Forget these UEs, which frees what is held of them."""
        self._forget(ue_ids(ues))

    def restart(self, mask: ArrayLike = True) -> None:
        """Drop these rows of the last step, or all UEs."""
        if self._last:
            self.drop(marked(mask, self._last.slot.ues, self._ues, "restart"))

    def check(self, reports: Reports) -> Arrival:
        """All of `read` but the work: refuse reports that cannot come next in this stream."""
        if not isinstance(reports, Reports) or (slot := reports.stream) is None:
            raise ReportError("These are no step of a stream. Decode single reports on their own.")
        if not len(reports) or len(set(slot.ues)) < len(reports):
            raise ReportError("A step names at least one UE, and none of them twice.")
        last = self._last
        if last and slot.id != last.slot.id:
            raise ReportError(
                f"These reports are of the stream {quote(slot.id)}, and this receiver reads "
                f"{quote(last.slot.id)}. Each stream needs a receiver of its own."
            )
        if last and _setup(reports, slot) != _setup(last.reports, last.slot):
            raise ReportError(
                f"Step {slot.step} differs from this stream in its model, its geometry, its port "
                "order, its calibration or its refresh."
            )
        codec = last.codec if last else self._codec(reports, slot)
        alike = last and last.reports.options == reports.options
        reader = last.reader if last and alike else Reader.of(codec, reports, self._calibrations)
        turns = slot.turns(codec.periods)
        for turn, (_, cap) in zip(turns, reader.request.pairs, strict=True):
            ue = self._known(turn)
            if ue and (turn.joined, turn.step) <= (ue.turn.joined, ue.turn.step):
                fault = "is repeated" if turn == ue.turn else "comes after a later one"
                raise ReportError(f"Step {slot.step} {fault}, for UE {turn.ue}.")
            codec.check_rank(turn.layers)
            if max(cap, ue.turn.layers if ue else 1) > turn.layers:
                raise ReportError(
                    f"The `layers` of UE {turn.ue} must be the largest rank that it has had."
                )
        return Arrival(reports, slot, codec, reader, turns)

    def bytes_for(self, arrival: Arrival) -> int:
        """About what it holds after that step."""
        known = [ue.turn.layers for turn in arrival.turns if (ue := self._ues.get(turn.ue))]
        layers = self._layers - sum(known) + sum(turn.layers for turn in arrival.turns)
        return _bytes(arrival.codec, len(self._ues) - len(known) + len(arrival.turns), layers)

    def receive(self, arrival: Arrival, lost: ArrayLike | None = None) -> Csi:
        reports, slot, codec, reader, turns = arrival
        gone, memory = ue_mask(lost, len(turns), "lost"), slot.memory and codec.memory
        arrived = ["" if missing else report for missing, report in zip(gone, reports, strict=True)]
        for row, (report, turn) in enumerate(zip(arrived, turns, strict=True)):
            if report and not turn.due:
                raise MalformedReportError(row, "must be empty, since none is due from its UE")
        ues, recalls = [self._known(turn) or _KnownUe(turn) for turn in turns], None
        if memory:
            recalls = [
                Recall.of(memory, ue.state, _age(ue, turn), turn, slot.refresh)
                for ue, turn in zip(ues, turns, strict=True)
            ]
        columns, fields, found = reader.read(arrived, reader.request.layers, recalls)

        self._forget(slot.ues)
        for row, (ue, turn, own) in enumerate(zip(ues, turns, _rows(fields), strict=True)):
            (state, age, expected), (rank, cqi, by_subband, quality, check) = (
                found.get(row, Outcome()),
                own,
            )
            if not arrived[row]:
                # An idle UE has no precoder, but keeps its state.
                ue.heard = None if turn.due and not gone[row] else ue.heard
            elif age > 0 and age != _age(ue, turn):
                pass  # It rests on a report that was lost.
            elif check not in (None, expected):
                # A bit has flipped, here or in a report that the state rests on.
                ue.state = None if age > 0 else ue.state
            else:
                indicated = (
                    cqi or 0,
                    by_subband or cqi or 0,
                    math.nan if quality is None else quality,
                )
                ue.heard = _Heard(turn, columns[row, :rank].copy(), *indicated)
                if state:
                    ue.state, ue.state_from = state, turn.reports
            ue.turn, self._ues[turn.ue] = turn, ue
            self._layers += turn.layers
        self._last = arrival
        return _present(arrival, ues)

    def _forget(self, ues: list[int]) -> None:
        for ue_id in ues:
            if ue := self._ues.pop(ue_id, None):
                self._layers -= ue.turn.layers

    def _known(self, turn: Turn) -> _KnownUe | None:
        """What is held under its ID, unless that is of an earlier UE."""
        ue = self._ues.get(turn.ue)
        return ue if ue and ue.turn.joined >= turn.joined else None

    def _codec(self, reports: Reports, slot: Slot) -> Codec:
        codec = self._find(slot.codec_id, reports.panel, reports.subbands)
        if slot.memory and codec.memory and codec.memory.pairing_id != reports.pairing_id:
            codec = codec.former or codec
        own = codec.memory if slot.memory else codec
        if own is None or reports.pairing_id != own.pairing_id:
            raise PairingError(
                f"This stream has the pairing ID {quote(reports.pairing_id)}, which is not that of "
                f"the streams of {codec.name}. Load the model that encoded it."
            )
        permutation(reports.ports, codec.panel)
        return codec


def _setup(reports: Reports, slot: Slot) -> tuple[object, ...]:
    own = reports.pairing_id, reports.ports, reports.calibration
    return *own, slot.codec_id, slot.memory, slot.check, slot.refresh


def _rows(fields: Fields) -> Iterator[tuple[Any, ...]]:
    columns = (repeat(None) if values is None else values.tolist() for values in fields)
    return zip(*columns, strict=False)


def _age(ue: _KnownUe, turn: Turn) -> int:
    return 0 if ue.state is None else turn.reports - ue.state_from


def _bytes(codec: Codec, ues: int, layers: int) -> int:
    columns = 8 * codec.periods * codec.subbands * codec.panel.ports
    return ues * _UE_BYTES + layers * (columns + (codec.memory.blank.nbytes if codec.memory else 0))


def _present(arrival: Arrival, ues: list[_KnownUe]) -> Csi:
    """A report of several periods gives each in turn, and then its last for as long as it must."""
    reports, codec, count = arrival.reports, arrival.codec, len(ues)
    ranks = [len(ue.heard.columns) if ue.heard else 0 for ue in ues]
    periods, subbands, layers = codec.periods, codec.subbands, max(reports.layers, *ranks)
    columns = np.zeros((count, layers, subbands, codec.panel.ports), np.complex64)
    cqi, by_subband = np.zeros(count, np.int64), np.zeros((count, subbands), np.int64)
    for row, ue in enumerate(ues):
        if heard := ue.heard:
            since = (ue.turn.step - heard.turn.step) * periods // max(heard.turn.every, periods)
            first = min(since, periods - 1) * subbands
            columns[row, : ranks[row]] = heard.columns[:, first : first + subbands]
            if reports.cqi:
                cqi[row], by_subband[row] = heard.cqi, heard.subband_cqi
    fresh = [bool(ue.heard and ue.heard.turn.reports == ue.turn.reports) for ue in ues]
    quality = [
        ue.heard.quality if ue.heard and own else math.nan
        for ue, own in zip(ues, fresh, strict=True)
    ]
    return Csi(
        as_precoders(columns, permutation(reports.ports, codec.panel)),
        np.array(ranks),
        cqi if reports.cqi else None,
        by_subband if reports.cqi == "subband" else None,
        np.array(fresh),
        np.array(quality) if reports.monitor else None,
    )
