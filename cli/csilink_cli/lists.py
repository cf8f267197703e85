"""An option's value for each report, from a file."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from csilink.errors import FileError, quote
from csilink.reading.containers import open_array

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")


def numbers(given: Any, whole: bool) -> Any:
    """Those of a file; or whatever else was given, as it is."""
    if isinstance(given, Path):
        return [_number(word, given, whole) for word in _words(given)]
    return given


def _words(file: Path) -> list[str]:
    """The numbers of a text, or of a vector in a file of arrays."""
    if file.suffix.lower() not in ARRAY_SUFFIXES:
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
