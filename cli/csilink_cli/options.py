"""Options that several commands share. A command takes a group by inheriting from it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

MODEL = "a name from `csilink models`, a folder or package.module:Class"
ChannelsFile = Annotated[Path, Argument(metavar="FILE", help=".npy, .npz, MATLAB or HDF5")]
Json = Annotated[bool, Option("--json", help="print JSON, not a table")]
Seed = Annotated[int | None, Option(min=0, max=2**31, metavar="N", help="of all random draws")]


def text(metavar: str, summary: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=summary, **settings)


def number(least: float, most: float | None, summary: str) -> Any:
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


def numbers_or_file(given: str) -> Numbers | Path:
    try:
        return Numbers(given)
    except BadParameter:
        if not os.path.exists(given):
            raise BadParameter(
                "give a whole number, several with commas, or a file of them"
            ) from None
        return Path(given)


def rank_or_auto(given: str) -> Numbers | Path | str:
    return given if given == "auto" else numbers_or_file(given)


def levels_or_file(given: str) -> list[float] | Path:
    try:
        return [float(part) for part in given.split(",")]
    except ValueError:
        if not os.path.exists(given):
            raise BadParameter("give a number, several with commas, or a file of them") from None
        return Path(given)


def for_each_report(summary: str, parser: Callable[[str], Any] = numbers_or_file) -> Any:
    return text("N", f"{summary}; or one for each report, with commas or in a file", parser=parser)


Rank = Annotated[int, text("N", "layers, 1 to 4")]


@dataclass(frozen=True, kw_only=True)
class Array:
    panel: Annotated[
        str | None,
        text("CxR", "columns by rows, like 8x4 or 8x2-dualpol", envvar="CSILINK_PANEL"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Coding:
    effort: Annotated[int, number(0, 2, "how hard the UE searches; more is slower and better")] = 0


@dataclass(frozen=True, kw_only=True)
class Adapting:
    max_rank: Annotated[Any, for_each_report("the most that --rank auto may choose")] = None
    snr_db: Annotated[
        Any, for_each_report("add a CQI, for this SNR on a link of unit power", levels_or_file)
    ] = None
    noise_power: Annotated[
        Any, for_each_report("or for this noise, in the channels' own units", levels_or_file)
    ] = None
    cqi: Annotated[
        Literal["wideband", "subband"] | None, text("KIND", "wideband (default) or subband")
    ] = None
    denoise_snr_db: Annotated[
        Any, for_each_report("the channels are estimates at this SNR", levels_or_file)
    ] = None


@dataclass(frozen=True, kw_only=True)
class Streaming:
    stream: Annotated[
        bool, Option("--stream", help="over time; the axes are then ue,time,subband,rx,tx")
    ] = False
    ahead: Annotated[float, number(0, 32, "predict so many periods; may be a fraction")] = 0.0
    refresh: Annotated[
        int | None, number(1, None, "every so many steps, send reports that need no earlier one")
    ] = None


@dataclass(frozen=True, kw_only=True)
class FileOptions(Array):
    subbands: Annotated[
        int | None, number(1, 64, "how many the frequencies make, if not 13 or the model's own")
    ] = None
    subband_size: Annotated[int | None, text("N", "or how many frequencies make one")] = None
    key: Annotated[str | None, text("NAME", "which of the file's arrays")] = None
    layout: Annotated[
        str | None, text("TOOL", "deepmimo, sionna, matlab, quadriga, csinet or eigenvectors")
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
