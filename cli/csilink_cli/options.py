"""Options that several commands share. A command takes a group by inheriting from it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

MODEL = "a name from `csilink models`, or a model's folder"
ChannelsFile = Annotated[Path, Argument(metavar="FILE", help=".npy, .npz, MATLAB or HDF5")]
Json = Annotated[bool, Option("--json", help="print JSON, not a table")]
Seed = Annotated[int | None, Option(min=0, max=2**31, metavar="N")]


def text(metavar: str, summary: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=summary, **settings)


def number(least: float, most: float, summary: str) -> Any:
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


@dataclass(frozen=True, kw_only=True)
class Coding:
    rank: Annotated[int, text("N", "layers, 1 to 4")] = 1
    effort: Annotated[int, number(0, 2, "more is slower and better")] = 0


@dataclass(frozen=True, kw_only=True)
class Reading:
    key: Annotated[str | None, text("NAME", "which of the file's arrays")] = None
    layout: Annotated[
        str | None, text("TOOL", "deepmimo, sionna, matlab, quadriga or eigenvectors")
    ] = None
    axes: Annotated[
        str | None, text("AXES", "the array's axes, if they are not report,subband,rx,tx")
    ] = None
    ports: Annotated[
        str | None,
        text("ORDER", "up, down, across-bottom or across-top, each with -paired too; or a list"),
    ] = None
    subband_size: Annotated[
        int | None, text("N", "frequencies to a subband, where they do not divide evenly")
    ] = None

    @property
    def reading(self) -> dict[str, Any]:
        """These options as keywords of `read_channels`."""
        return {field.name: getattr(self, field.name) for field in fields(Reading)}
