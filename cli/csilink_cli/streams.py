"""Whole streams from and to files, a group of UEs at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from csilink import Decoder, Encoder, Reports
from csilink.channel.channels import CHUNK_REPORTS
from csilink.channel.timeline import Timeline
from csilink.errors import OptionError, ReportError
from csilink.formats import npy
from csilink.formats.per_report import with_layers
from csilink.link import Csi

Progress = Callable[[int], object]


def encode_steps(
    encoder: Encoder, timeline: Timeline, options: dict[str, Any], progress: Progress
) -> list[Reports]:
    """A list among the options has one value for each UE."""
    for name, values in options.items():
        if isinstance(values, list) and len(values) != timeline.ues:
            raise OptionError(f"{name} has {len(values)} values for {timeline.ues} UEs.")
    whole, groups = timeline.channels, []
    # The file's own checks need all of it, and are not made again for each step.
    encoder.plan(whole)
    told: dict[str, Any] = {
        "ports": whole.ports,
        "subbands": whole.subbands,
        "subband_size": whole.subband_size,
    }
    for ues in timeline.groups():
        own: dict[str, Any] = {
            name: value[ues.start : ues.stop] if isinstance(value, list) else value
            for name, value in options.items()
        }
        sender, steps = encoder.stream(**own | told), []
        for channels in timeline.follow(ues):
            steps.append(sender.encode(channels))
            progress(len(ues))
        groups.append(steps)
    return [_joined(parts) for parts in zip(*groups, strict=True)]


def _joined(parts: Sequence[Reports]) -> Reports:
    """Under the slot with most layers, since a state may have room for more than it uses."""
    slot = max(parts, key=lambda part: part.layers).stream
    return Reports.join(replace(part, stream=slot) for part in parts)


class Replay:
    """The steps of one stream, which have been checked as far as they can be without decoding."""

    def __init__(self, decoder: Decoder, steps: Sequence[Reports]) -> None:
        if not steps:
            raise ReportError("This stream has no steps.")
        codec = decoder.stream().check(steps[0])[1]
        if len({len(reports) for reports in steps}) > 1:
            raise ReportError("This stream's steps differ in their number of UEs.")
        self._decoder, self._steps = decoder, steps
        self.has_cqi = any(reports.cqi for reports in steps)
        layers = max(reports.layers for reports in steps)
        self.shape = len(steps[0]), len(steps), codec.subbands, codec.panel.ports, layers

    def write_npy(self, file: BinaryIO, progress: Progress) -> None:
        start = file.write(npy.header_bytes(self.shape, np.dtype(np.complex64)))
        for first, step, csi in self._read(progress):
            for ue, precoder in enumerate(csi.precoders, first):
                file.seek(start + (ue * len(self._steps) + step) * precoder.nbytes)
                file.write(precoder.tobytes())

    def whole(self, progress: Progress) -> Csi:
        """With the axes (ue, time) in front."""
        arrays: dict[str, np.ndarray] = {}
        for first, step, csi in self._read(progress):
            for name, values in vars(csi).items():
                if values is not None:
                    if name not in arrays:
                        arrays[name] = np.zeros((*self.shape[:2], *values.shape[1:]), values.dtype)
                    arrays[name][first : first + len(values), step] = values
        return Csi(**arrays)

    def _read(self, progress: Progress) -> Iterator[tuple[int, int, Csi]]:
        for first in range(0, self.shape[0], CHUNK_REPORTS):
            receiver = self._decoder.stream()
            for step, reports in enumerate(self._steps):
                try:
                    csi = receiver.read(reports[first : first + CHUNK_REPORTS])
                except ReportError as error:
                    where = f"Entry {step} of the steps" + (
                        f", from UE {first} on" if first else ""
                    )
                    raise ReportError(f"{where}: {error}") from None
                progress(len(csi.rank))
                yield first, step, replace(csi, precoders=with_layers(csi.precoders, self.shape[4]))
