"""`csilink encode`."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from csilink import Encoder, Reports
from csilink.errors import FileError, quote
from csilink.reading.containers import open_array
from csilink_cli.arguments import Encode
from csilink_cli.common import check_outputs, model_folders, open_channels, progress

_ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")


def run(args: Encode) -> None:
    lists = [given for given in (args.bits, args.rank) if isinstance(given, Path)]
    check_outputs([args.output], [args.file, *lists, *model_folders([args.model])])
    encoder = Encoder.load(args.model, args.panel)
    channels = open_channels(args.file, args, [encoder.model])
    bits = None if args.bits is None else _per_report(args.bits)
    plan = encoder.plan(channels, bits, _per_report(args.rank), args.effort)
    parts, step = [], channels.chunk_reports
    with progress(len(channels), "Encoding") as bar:
        for start in range(0, len(channels), step):
            parts.append(plan.encode(start, start + step))
            bar.update(len(parts[-1]))
    reports = Reports.join(parts)
    reports.save(args.output)
    print(
        f"{args.output}: {len(reports):,} reports of up to {max(map(len, reports))} bits, by "
        f"{plan.codec.name}, for the panel {plan.codec.panel} and {plan.codec.subbands} subbands",
        file=sys.stderr,
    )


def _per_report(given: list[int] | Path) -> int | list[int]:
    if isinstance(given, Path):
        return [_whole(word, given) for word in _words(given)]
    return given[0] if len(given) == 1 else given


def _words(file: Path) -> list[str]:
    """The numbers of a text, or of a vector in a file of arrays."""
    if file.suffix.lower() not in _ARRAY_SUFFIXES:
        return re.findall(r'[^\s,;"]+', file.read_text("utf-8-sig", errors="replace"))
    vector = open_array(file, None)
    if vector.long_axes > 1:
        raise FileError(f"{file} has the shape {vector.shape}, and not one number for each report.")
    return list(map(str, vector.read(tuple(slice(None) for _ in vector.shape)).ravel()))


def _whole(word: str, file: Path) -> int:
    with suppress(ValueError):
        if float(word).is_integer():
            return int(float(word))
    raise FileError(f"{file} holds {quote(word)}, which is not a whole number.")
