"""A whole stream as a file: JSON, with the reports of each step on a line of their own."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from csilink.errors import FileError, ReportError, explain
from csilink.formats.files import atomic_write
from csilink.formats.reports import Reports


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[2, 3]
    steps: list[Any]


def save_stream(file: str | os.PathLike[str], steps: Iterable[Reports]) -> None:
    """Write the reports of each step as one JSON file."""
    if isinstance(steps, Reports):
        raise ReportError("Give a list of steps. Single reports have a `save` of their own.")
    with atomic_write(Path(file)) as stream:
        stream.write(b'{"format": 3, "steps": [')
        for position, reports in enumerate(steps):
            stream.write((b",\n" if position else b"\n") + orjson.dumps(reports.to_dict()))
        stream.write(b"\n]}\n")


def load_stream(file: str | os.PathLike[str]) -> list[Reports]:
    """The reports of each step, for a receiver to read in turn."""
    try:
        document = _Document.model_validate_json(Path(file).read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise FileError(f"{file} is not UTF-8 text, as the file of a stream is.") from None
    except ValidationError as error:
        if any(fault["loc"] == ("reports",) for fault in error.errors()):
            raise FileError(f"{file} holds single reports, and not a stream.") from None
        raise FileError(f"{file} is not a stream: {explain(error)}.") from None
    steps = []
    for position, fields in enumerate(document.steps):
        try:
            steps.append(Reports.from_json(orjson.dumps(fields)))
        except (ReportError, TypeError) as error:
            raise FileError(f"{file}, entry {position} of its steps: {error}") from None
    return steps
