"""What several commands do: open channels, guard outputs, and show progress."""

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from csilink import read_channels
from csilink.channel.channels import Channels
from csilink.codecs.base import Model
from csilink.errors import FileError, OptionError
from csilink.evaluation.api import shared_geometry
from csilink.evaluation.calibrate import worthwhile_trial
from csilink.formats.files import check_writable
from csilink_cli.arguments import Evaluate, Simulate
from csilink_cli.options import FileOptions


def open_channels(
    file: Path | str, args: FileOptions, models: Iterable[Model] = (), **changes: Any
) -> Channels:
    """A file's channels, whose shape fits the panel that was given or that a model has."""
    panel, only = shared_geometry(list(models), args.panel)
    options: dict[str, Any] = {**args.reading, "panel": panel, "model_subbands": only, **changes}
    return read_channels(file, **options)


def open_truth(
    file: Path, args: Evaluate | Simulate, models: Iterable[Model], stream: bool
) -> Channels | None:
    """`--truth` is a file of its own, and `--truth-key` alone another array of the same file."""
    if not (args.truth or args.truth_key):
        return None
    key = args.truth_key or args.key
    return open_channels(args.truth or file, args, models, key=key, stream=stream)


def refuse_file_options(args: FileOptions, source: str, *but: str) -> None:
    """The reader's options would go unheard where no file of channels is read."""
    for name, value in args.reading.items():
        if name not in ("panel", "subbands", *but) and value is not None and value is not False:
            option = name.replace("_", "-")
            raise OptionError(f"--{option} is for a file of channels, which {source} is not.")


def advise_calibration(
    file: Path, args: FileOptions, channels: Channels, models: Iterable[Model]
) -> None:
    """Say so if calibrating would gain much, with the command that does it."""
    panel, only = shared_geometry(list(models), args.panel)
    if trial := worthwhile_trial(channels, panel, only):
        given = args.reading | {"panel": panel, "stream": bool(channels.steps)}
        words = ["csilink", "calibrate", str(file)]
        for name, value in (given | {"subbands": args.subbands or only}).items():
            if value:
                words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        print(
            f"This array is not calibrated: SGCS at {trial.bits} bits would rise from "
            f"{trial.before:.2f} to {trial.after:.2f}. Run\n  {shlex.join(words)} -o array.json\n"
            "and then add --calibration array.json.",
            file=sys.stderr,
        )


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Before any work: no output may replace an input, a file of a model or another output."""
    taken = [Path(source) for source in inputs if source]
    taken += [file for folder in taken if folder.is_dir() for file in folder.rglob("*")]
    for output in filter(None, outputs):
        check_writable(output)
        for other in taken:
            linked = output.exists() and other.exists() and output.samefile(other)
            if linked or output.resolve() == other.resolve():
                raise FileError(f"Writing {output} would replace {other}. Choose another name.")
        taken.append(output)


def output_or_default(output: Path | None, default: Path) -> Path:
    """A file that the user did not name is never replaced."""
    if output is None and default.exists():
        raise FileError(f"{default} exists. Name it with -o to replace it, or choose another name.")
    return output or default


def model_folders(models: Iterable[str | None]) -> list[str]:
    return [
        folder for model in models if model if Path(folder := model.removeprefix("auto:")).is_dir()
    ]


def progress(total: int, action: str) -> "tqdm[Any]":
    """A bar on stderr if that is a terminal. A quick job never shows it."""
    return tqdm(
        total=total, desc=action, unit="report", delay=2, mininterval=0.5, leave=False, disable=None
    )
