"""`csilink encode`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from csilink import Channels, Encoder, Reports, save_stream
from csilink.channel.timeline import Timeline
from csilink.errors import FileError, OptionError, counted
from csilink.formats import npy
from csilink.options import OPTIONS, Options
from csilink.reading.containers import naming
from csilink_cli.arguments import Encode
from csilink_cli.common import (
    advise_calibration,
    check_outputs,
    model_folders,
    open_channels,
    progress,
)
from csilink_cli.lists import ARRAY_SUFFIXES, numbers
from csilink_cli.streams import encode_steps


def run(args: Encode) -> None:
    names = *args.link_options, "ues", "missing", "drop"
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    lists = [value for value in given.values() if isinstance(value, Path)]
    check_outputs(
        [args.output], [args.file, args.calibration, *lists, *model_folders([args.model])]
    )
    if args.output.suffix.lower() in ARRAY_SUFFIXES:
        raise FileError(
            f"Reports are written as JSON, and not as {args.output}. `csilink decode` turns them "
            "into an array of precoders."
        )
    encoder = Encoder.load(args.model, args.panel, args.calibration)
    args = replace(args, panel=str(encoder.panel) if encoder.panel else None)
    channels = open_channels(args.file, args, [encoder.model], stream=args.stream)
    options = {
        name: numbers(value, OPTIONS[name].kind is int)
        for name, value in given.items()
        if name in OPTIONS
    }
    if args.stream:
        _stream(args, encoder, Timeline.of(channels), options)
    elif over_time := [name for name in given if name not in Options.__annotations__]:
        raise OptionError(f"--{over_time[0]} goes with --stream.")
    else:
        _single(args, encoder, channels, options)
    if not args.calibration:
        advise_calibration(args.file, args, channels, [encoder.model])


def _single(args: Encode, encoder: Encoder, channels: Channels, options: dict[str, Any]) -> None:
    plan = encoder.plan(channels, **options)
    bitstrings = []
    with progress(len(channels), "Encoding") as bar:
        for some in plan.bitstrings():
            bitstrings += some
            bar.update(len(some))
    reports = plan.reports(bitstrings)
    reports.save(args.output)
    print(
        f"{args.output}: {counted(len(reports), 'report')} of {_described(encoder, [reports])}",
        file=sys.stderr,
    )


def _stream(args: Encode, encoder: Encoder, timeline: Timeline, options: dict[str, Any]) -> None:
    missing, dropped = (_mask(file, timeline) for file in (args.missing, args.drop))
    ues = range(timeline.ues) if args.ues is None else numbers(args.ues, whole=True)
    with progress(len(timeline.channels), "Encoding") as bar:
        steps = encode_steps(encoder, timeline, options, ues, missing, dropped, bar.update)
    save_stream(args.output, steps)
    sent = f"{counted(timeline.steps, 'step')} of {counted(timeline.ues, 'UE')}"
    print(f"{args.output}: {sent}, of {_described(encoder, steps)}", file=sys.stderr)


def _described(encoder: Encoder, steps: list[Reports]) -> str:
    longest = max(len(report) for reports in steps for report in reports)
    geometry = f"{steps[0].panel} and {counted(steps[0].subbands or 0, 'subband')}"
    return f"up to {longest} bits, by {encoder.model.name}, for the panel {geometry}"


def _mask(file: Path | None, timeline: Timeline) -> np.ndarray:
    """bool (ue, time)."""
    shape = timeline.ues, timeline.steps
    if file is None:
        return np.zeros(shape, bool)
    with naming(file):
        mask = npy.loads(file.read_bytes())
    if mask.shape != shape or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise FileError(f"{file} must hold 0 or 1 for each (ue, time) of the shape {shape}.")
    return mask.astype(bool)
