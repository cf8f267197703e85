"""What several commands do: open channels, guard outputs, and show progress."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from csilink.errors import FileError
from csilink.formats.files import check_writable


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Before any work: no output may replace an input, a file of a model or another output."""
    taken = [Path(source) for source in inputs if source]
    taken += [file for folder in taken if folder.is_dir() for file in folder.iterdir()]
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
    """A bar on stderr, which a quick job never shows."""
    return tqdm(total=total, desc=action, unit="report", delay=2, mininterval=0.5, leave=False)
