"""Options that several commands share. A command takes a group by inheriting from it."""

import os
import re
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from csilink.options import MAX_STEP, OPTIONS
from csilink.options import Option as Declared

MODEL = "a name from `csilink models`, a folder or package.module:Class"
ChannelsFile = Annotated[
    Path, Argument(metavar="FILE", help=".npy, .npz, MATLAB or HDF5; or see --iq and --layout oai")
]
Json = Annotated[bool, Option("--json", help="print JSON, not a table")]
CalibrationFile = Annotated[
    Path | None, Option(metavar="FILE", help="the array's, from `csilink calibrate`")
]
CalibrationFiles = Annotated[
    tuple[Path, ...],
    Option(metavar="FILE", help="from `csilink calibrate`; a BS may hold several"),
]
Seed = Annotated[int | None, Option(min=0, max=2**31, metavar="N", help="of all random draws")]


def text(metavar: str, summary: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=summary, **settings)


def number(least: float | None, most: float | None, summary: str) -> Any:
    return Option(min=least, max=most, metavar="N", help=summary)


def writes(metavar: str, summary: str) -> Any:
    return text(metavar, summary, "--output", "-o")


class Numbers(list[int]):
    """Whole numbers that were given with commas."""

    def __init__(self, commas: str) -> None:
        parts = commas.split(",")
        if not all(part.strip().isdecimal() and len(part) < 10 for part in parts):
            raise BadParameter("give whole numbers with commas, like 45,73,137")
        super().__init__(map(int, parts))


class Budgets(list[float]):
    """The same, where one may have a fraction."""

    def __init__(self, commas: str) -> None:
        for part in commas.split(","):
            self += [float(part)] if re.fullmatch(r" *\d{1,9}\.\d+ *", part) else Numbers(part)


def listed(option: Declared, given: str) -> Any:
    """One of the option's words; a number, or several with commas; or a file of them."""
    assert option.kind
    if given in option.words:
        return given
    try:
        numbers = [option.kind(part) for part in given.split(",")]
    except ValueError:
        if os.path.exists(given):
            return Path(given)
        number = "a whole number" if option.kind is int else "a number"
        takes = ", ".join([*option.words, number])
        raise BadParameter(f"give {takes}, several with commas, or a file of them") from None
    return numbers if numbers[1:] else numbers[0]


def declared(name: str) -> Any:
    """One of the link's options, as `csilink.options` declares it, with a single value."""
    option = OPTIONS[name]
    least, most = (bound if abs(bound) < MAX_STEP else None for bound in option.bounds)
    return number(least, most, option.summary)


def annotation(name: str) -> Any:
    """The same as a field's type, with a value for each report where the link takes that."""
    option = OPTIONS[name]
    if option.each:
        summary = f"{option.summary}; or one for each report, with commas or in a file"
        return Annotated[Any, text("N", summary, parser=partial(listed, option))]
    if option.kind is bool:
        return Annotated[bool | None, Option(f"--{name}", help=option.summary)]
    if option.words:
        return Annotated[Literal[option.words] | None, text("|".join(option.words), option.summary)]
    return Annotated[option.kind | None, declared(name)]  # type: ignore[operator]


def ids(given: str) -> Any:
    return listed(Declared("", int), given)


def snr_or_auto(given: str) -> float | str:
    try:
        return given if given == "auto" else float(given)
    except ValueError:
        raise BadParameter("give a number or auto") from None


def rank_or_auto(given: str) -> int | str:
    try:
        return given if given == "auto" else int(given)
    except ValueError:
        raise BadParameter("give a whole number or auto") from None


Stream = Annotated[
    bool, Option("--stream", help="over time; the axes are then ue,time,subband,rx,tx")
]


@dataclass(frozen=True, kw_only=True)
class Array:
    panel: Annotated[
        str | None,
        text("CxR", "columns by rows, like 8x4 or 8x2-dualpol", envvar="CSILINK_PANEL"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Coding:
    effort: Annotated[int, declared("effort")] = 0


@dataclass(frozen=True, kw_only=True)
class FileOptions(Array):
    subbands: Annotated[
        int | None, number(1, 64, "how many the frequencies make, if not 13 or the model's own")
    ] = None
    subband_size: Annotated[int | None, text("N", "or how many frequencies make one")] = None
    key: Annotated[str | None, text("NAME", "which of the file's arrays")] = None
    layout: Annotated[
        str | None,
        text(
            "TOOL",
            "deepmimo, sionna, matlab, quadriga, csinet or eigenvectors; or oai, whose FILE may be "
            "a folder",
        ),
    ] = None
    iq: Annotated[
        str | None, text("TYPE", "a file without a header holds I and Q in turn, like int16")
    ] = None
    shape: Annotated[str | None, text("N,N", "unfold each row of a flat array, like 12,32,2")] = (
        None
    )
    axes: Annotated[
        str | None, text("AXES", "the array's axes, if they are not report,subband,rx,tx")
    ] = None
    ports: Annotated[
        str | None,
        text(
            "ORDER",
            "up, down, across-bottom or across-top, perhaps with -paired and an ending like "
            "-2x1-panels; or a list",
        ),
    ] = None
    zero_nan: Annotated[
        bool, Option("--zero-nan", help="read a channel that holds NaN or infinity as all zero")
    ] = False

    @property
    def reading(self) -> dict[str, Any]:
        """These options as keywords of `read_channels`."""
        return {field.name: getattr(self, field.name) for field in fields(FileOptions)}
