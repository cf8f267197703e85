"""Save a figure in the format that its file's name says."""

from pathlib import Path
from typing import TYPE_CHECKING

from csilink.errors import FileError
from csilink.formats.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_picture(file: Path) -> None:
    if file.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise FileError(f"A picture is .png, .pdf or .svg, and {file} is none of them.")


def save_picture(figure: "Figure", file: Path) -> None:
    with atomic_write(file) as stream:
        figure.savefig(stream, format=file.suffix.lower()[1:], dpi=110)
