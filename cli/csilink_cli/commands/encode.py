"""`csilink encode`."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from csilink import Encoder, save_stream
from csilink.adaptation.options import Options
from csilink.channel.timeline import Timeline
from csilink.errors import FileError, OptionError, quote
from csilink.reading.containers import open_array
from csilink_cli.arguments import Encode
from csilink_cli.common import check_outputs, model_folders, open_channels, progress
from csilink_cli.streams import encode_steps

_ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")
_WHOLE = ("bits", "rank", "max_rank")


def run(args: Encode) -> None:
    given = {name: getattr(args, name) for name in ("bits", "rank", *Options.__annotations__)}
    lists = [value for value in given.values() if isinstance(value, Path)]
    check_outputs([args.output], [args.file, *lists, *model_folders([args.model])])
    if args.output.suffix.lower() in _ARRAY_SUFFIXES:
        raise FileError(
            f"Reports are written as JSON, and not as {args.output}. `csilink decode` turns them "
            "into an array of precoders."
        )
    encoder = Encoder.load(args.model, args.panel)
    channels = open_channels(args.file, args, [encoder.model], stream=args.stream)
    options = {name: _per_report(value, name in _WHOLE) for name, value in given.items()}
    if args.stream:
        return _stream(args, encoder, Timeline.of(channels), options)
    if args.ahead or args.refresh:
        raise OptionError("--ahead and --refresh go with --stream.")
    plan = encoder.plan(channels, effort=args.effort, **options)
    bitstrings = []
    with progress(len(channels), "Encoding") as bar:
        for some in plan.bitstrings():
            bitstrings += some
            bar.update(len(some))
    reports = plan.reports(bitstrings)
    reports.save(args.output)
    print(
        f"{args.output}: {len(reports):,} reports of up to {max(map(len, reports))} bits, by "
        f"{plan.codec.name}, for the panel {plan.codec.panel} and {plan.codec.subbands} subbands",
        file=sys.stderr,
    )


def _stream(args: Encode, encoder: Encoder, timeline: Timeline, options: dict[str, Any]) -> None:
    options |= {"effort": args.effort, "ahead": args.ahead, "refresh": args.refresh}
    with progress(len(timeline.channels), "Encoding") as bar:
        steps = encode_steps(encoder, timeline, options, bar.update)
    save_stream(args.output, steps)
    longest = max(len(report) for reports in steps for report in reports)
    print(
        f"{args.output}: {timeline.steps:,} steps of {timeline.ues:,} UEs, of up to {longest} "
        f"bits, by {encoder.model.name}, for the panel {steps[0].panel} and {steps[0].subbands} "
        "subbands",
        file=sys.stderr,
    )


def _per_report(given: Any, whole: bool) -> Any:
    if isinstance(given, Path):
        return [_number(word, given, whole) for word in _words(given)]
    return given[0] if isinstance(given, list) and len(given) == 1 else given


def _words(file: Path) -> list[str]:
    """The numbers of a text, or of a vector in a file of arrays."""
    if file.suffix.lower() not in _ARRAY_SUFFIXES:
        return re.findall(r'[^\s,;"]+', file.read_text("utf-8-sig", errors="replace"))
    vector = open_array(file, None)
    if vector.long_axes > 1:
        raise FileError(f"{file} has the shape {vector.shape}, and not one number for each report.")
    return list(map(str, vector.read(tuple(slice(None) for _ in vector.shape)).ravel()))


def _number(word: str, file: Path, whole: bool) -> float:
    with suppress(ValueError):
        if not whole:
            return float(word)
        if float(word).is_integer():
            return int(float(word))
    raise FileError(
        f"{file} holds {quote(word)}, which is not a {'whole ' if whole else ''}number."
    )
