"""Whole streams from and to files, a group of UEs at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from csilink import Channels, Csi, Decoder, Encoder, Reports
from csilink.channel.channels import CHUNK_REPORTS
from csilink.channel.timeline import Timeline
from csilink.errors import ChannelError, FileError, OptionError, ReportError, counted
from csilink.formats import npy
from csilink.formats.per_report import picked, ue_ids, with_layers
from csilink.formats.slot import Slot
from csilink.groups import groups
from csilink.link.request import checked_options
from csilink.options import Layout, Wholes

Progress = Callable[[int], object]
# An array of a stream may have so many places for each report in its file, and so many more.
_MOST_SPARSE, _SPARE_PLACES = 100, 10_000


def encode_steps(
    encoder: Encoder,
    timeline: Timeline,
    options: dict[str, Any],
    ues: Wholes,
    missing: np.ndarray,
    dropped: np.ndarray,
    progress: Progress,
) -> list[Reports]:
    """A list among the options has one value for each UE. The masks are (ue, time)."""
    for name, values in options.items():
        if isinstance(values, list) and len(values) != timeline.ues:
            raise OptionError(f"{name} has {len(values)} values for {counted(timeline.ues, 'UE')}.")
    ids, parts = ue_ids(ues, timeline.ues), []
    timeline = timeline._replace(channels=timeline.channels.without(missing.ravel()))
    # The file's own checks need all of it, and are not made again for each step.
    whole = encoder.plan(timeline.channels).channels
    layout = {name: getattr(whole, name) for name in Layout.__annotations__}
    for group in timeline.groups():
        rows = slice(group.start, group.stop)
        own: Any = {
            name: one[rows] if isinstance(one, list) else one for name, one in options.items()
        }
        sender, steps = encoder.stream(**own | layout), []
        for step, channels in enumerate(timeline.follow(group)):
            sender.restart(dropped[rows, step])
            steps.append(sender.encode(channels, ues=ids[rows], missing=missing[rows, step]))
            progress(len(group))
        parts.append(steps)
    named = {"id": _slot(parts[0][0]).id}
    return [
        Reports.join(replace(part, stream=_slot(part).model_copy(update=named)) for part in step)
        for step in zip(*parts, strict=True)
    ]


class Replay:
    """One stream's steps, as arrays (ue, time, ...) with each step at the place of its number.

    The UEs are in the order in which they first appear. Where a UE has no report, since a step is
    lacking or does not name it, it keeps its last precoder, which is stale. An `uplink` has the
    same UEs and times, and a list among its `options` has one value for each UE.
    """

    def __init__(
        self,
        decoder: Decoder,
        steps: Sequence[Reports],
        uplink: Channels | None = None,
        options: Mapping[str, Any] = {},
    ) -> None:
        if not steps:
            raise ReportError("This stream has no steps.")
        codec, slots = decoder.stream().check(steps[0]).codec, list(map(_slot, steps))
        numbers = [slot.step for slot in slots]
        for entry, (before, number) in enumerate(pairwise(numbers), 1):
            if number <= before or slots[entry].id != slots[0].id:
                raise ReportError(
                    f"Entry {entry} of the steps is step {number}, and does not follow step "
                    f"{before} of the same stream."
                )
        # A file that begins further in than it is long is a capture from the middle of a stream.
        self.times = range(numbers[0] if numbers[0] > len(steps) else 0, numbers[-1] + 1)
        self._ues = list(dict.fromkeys(ue for slot in slots for ue in slot.ues))
        places, reports = len(self._ues) * len(self.times), sum(map(len, steps))
        if places > _MOST_SPARSE * reports + _SPARE_PLACES:
            raise ReportError(
                f"An array of this stream would have {places:,} places for "
                f"{counted(reports, 'report')}. Read its steps in Python, with load_stream."
            )
        self._decoder, self._steps = decoder, dict(zip(numbers, steps, strict=True))
        self._lacking = [time for time in self.times if time not in self._steps]
        self._monitored, self.stale = any(reports.monitor for reports in steps), 0
        self.has_fields = self._monitored or any(reports.cqi for reports in steps)
        layers = max(reports.layers for reports in steps)
        self.shape = len(self._ues), len(self.times), codec.subbands, codec.panel.ports, layers
        self._uplink, self._options = uplink, checked_options(options, len(self._ues))
        if (
            uplink is not None
            and (own := (Timeline.of(uplink).ues, uplink.steps)) != self.shape[:2]
        ):
            raise ChannelError(
                f"The stream's (ue, time) is {self.shape[:2]}, and the uplink's {own}."
            )

    def staleness(self) -> str:
        cause = "their reports are not in the file, or rest on one that is not"
        if self._lacking:
            steps = counted(len(self._lacking), "step")
            cause = f"the file lacks {steps}, of which the first is step {self._lacking[0]}"
        return f"{self.stale:,} of {self.shape[0] * self.shape[1]:,} precoders are stale: {cause}."

    def write_npy(self, file: BinaryIO, progress: Progress) -> None:
        start = file.write(npy.header_bytes(self.shape, np.dtype(np.complex64)))
        for rows, time, known in self._read(progress):
            for ue, precoder in enumerate(known["precoders"], rows.start):
                file.seek(start + (ue * len(self.times) + time) * precoder.nbytes)
                file.write(precoder.tobytes())
        if self.stale:
            raise FileError(
                f"{self.staleness()} A .npy file cannot show which. Write .npz or .mat, which hold "
                "`fresh`."
            )

    def arrays(self, progress: Progress) -> dict[str, Any]:
        """Those of `Csi`; and `ues` and `steps`, which name the places of their first axes."""
        arrays: dict[str, np.ndarray] = {}
        for rows, time, known in self._read(progress):
            for name, values in known.items():
                if name not in arrays:
                    arrays[name] = np.zeros((*self.shape[:2], *values.shape[1:]), values.dtype)
                arrays[name][rows, time] = values
        return arrays | {"ues": np.array(self._ues), "steps": np.array(self.times)}

    def _read(self, progress: Progress) -> Iterator[tuple[slice, int, dict[str, np.ndarray]]]:
        """What the BS knows of some UEs at each time in turn."""
        places = {ue: divmod(place, CHUNK_REPORTS) for place, ue in enumerate(self._ues)}
        chunks = {
            number: dict(groups(places[ue][0] for ue in _slot(reports).ues))
            for number, reports in self._steps.items()
        }
        for chunk, first in enumerate(range(0, len(self._ues), CHUNK_REPORTS)):
            receiver, count = self._decoder.stream(), min(CHUNK_REPORTS, len(self._ues) - first)
            known: dict[str, np.ndarray] = {
                "precoders": np.zeros((count, *self.shape[2:]), np.complex64)
            }
            idle = np.ones(count, bool)
            for time, number in enumerate(self.times):
                known["fresh"], named = np.zeros(count, bool), np.zeros(count, bool)
                if self._monitored:
                    known["quality"] = np.full(count, np.nan)
                if some := chunks.get(number, {}).get(chunk):
                    reports = self._steps[number][some]
                    try:
                        arrival = receiver.check(reports)
                        csi = receiver.receive(arrival)
                    except ReportError as error:
                        where = f", from UE {self._ues[first]} on" if first else ""
                        raise ReportError(f"Step {number}{where}: {error}") from None
                    rows = [places[turn.ue][1] for turn in arrival.turns]
                    sounded = self._sounded([first + row for row in rows], time)
                    self._enter(known, rows, receiver.fusion(arrival, *sounded)(csi))
                    for row, turn, report in zip(rows, arrival.turns, reports, strict=True):
                        named[row] = True
                        idle[row] = not report if turn.due else idle[row] or not turn.reports
                self.stale += int((~known["fresh"] & ~(named & idle)).sum())
                progress(count)
                yield slice(first, first + count), time, known

    def _sounded(self, places: list[int], time: int) -> tuple[Channels | None, dict[str, Any]]:
        """The uplink of the UEs at these places, and its options."""
        own = {name: picked(values, places) for name, values in self._options.items()}
        if (whole := self._uplink) is None:
            return None, own
        starts = np.multiply(places, len(self.times)) + time
        some = Channels.of(np.concatenate([whole.chunk(start, start + 1) for start in starts]))
        return some.told(whole.ports, whole.subbands, whole.subband_size), own

    def _enter(self, known: dict[str, np.ndarray], rows: list[int], csi: Csi) -> None:
        own = replace(csi, precoders=with_layers(csi.precoders, self.shape[4]))
        for name, values in own.arrays().items():
            blank = np.zeros((len(known["fresh"]), *values.shape[1:]), values.dtype)
            known.setdefault(name, blank)[rows] = values


def _slot(reports: Reports) -> Slot:
    if reports.stream is None:
        raise ReportError("This stream holds single reports among its steps.")
    return reports.stream
