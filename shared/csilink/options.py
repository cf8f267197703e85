"""Every option of a report and of a stream, declared once.

Python's keywords, their checks, the services' queries and the command's options all come from
here. Nothing heavy is imported, so that `csilink --help` is quick.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypedDict, get_args

MAX_EFFORT, MAX_AHEAD, MAX_EVERY, MAX_STEP, MOST_SNR_DB = 2, 32, 64, 1 << 53, 100


class _Array(Protocol):
    def __array__(self) -> Any: ...


Wholes = int | Sequence[int] | _Array
Levels = float | Sequence[float] | _Array
EstimationSnr = float | Literal["auto"]
Cqi = Literal["wideband", "subband"]


class Option(NamedTuple):
    """A value of the type `kind` within `bounds`, or one of `words`. None leaves it out.

    With `each`, it may be a list of one number for each report.
    """

    summary: str
    kind: type | None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    words: tuple[str, ...] = ()
    each: bool = False


def _each(summary: str, kind: type, least: float = -math.inf, most: float = math.inf) -> Option:
    return Option(summary, kind, (least, most), each=True)


def _decibels(summary: str, *words: str) -> Option:
    return Option(summary, float, (-MOST_SNR_DB, MOST_SNR_DB), words, each=True)


class Grouping(TypedDict, total=False):
    """How frequencies make subbands."""

    subbands: Annotated[int | None, Option("how many subbands the frequencies make", int)]
    subband_size: Annotated[int | None, Option("or how many frequencies make one", int)]


class Layout(Grouping, total=False):
    """How channels lie on the panel and the band. It holds for a whole stream."""

    ports: Annotated[
        str | Sequence[int] | _Array | None,
        Option("the order of the tx axis, as a name or a list; precoders come back in it", str),
    ]


class Keywords(Layout, total=False):
    """Those that `Encoder.encode` takes by name alone."""

    max_rank: Annotated[Wholes | None, _each("the most that the rank auto may choose", int, 1)]
    snr_db: Annotated[Levels | None, _decibels("add a CQI, for this SNR on a link of unit power")]
    # Channels keep their own units well beyond these bounds.
    noise_power: Annotated[
        Levels | None, _each("or for this noise, in the channels' own units", float, 1e-30, 1e30)
    ]
    cqi: Annotated[
        Cqi | None,
        Option("wideband (default), or one more for each subband", None, words=get_args(Cqi)),
    ]
    monitor: Annotated[
        bool | None, Option("add the SGCS that the UE finds for its own report, in 4 bits", bool)
    ]
    denoise_snr_db: Annotated[
        Levels | Literal["auto"] | None,
        _decibels("the channels are estimates, with this SNR in each entry; auto finds it", "auto"),
    ]


class Options(Keywords, total=False):
    """Those of single reports."""

    bits: Annotated[
        Wholes | None,
        _each("the budget for all layers (default: 45 a layer, or a codebook's own most)", int),
    ]
    rank: Annotated[
        Wholes | Literal["auto"] | None,
        Option("layers (default: 1), or auto for the most rate", int, words=("auto",), each=True),
    ]
    effort: Annotated[
        int | None,
        Option("how hard the UE searches; 0 (default) is the quickest", int, (0, MAX_EFFORT)),
    ]


class StepOptions(Options, total=False):
    """Those that may change from one step of a stream to the next."""

    ahead: Annotated[
        Levels | None, _each("predict so many periods; may be a fraction", float, 0, MAX_AHEAD)
    ]
    every: Annotated[
        Wholes | None, _each("track every estimate, and report at every Nth", int, 1, MAX_EVERY)
    ]


class StreamOptions(StepOptions, total=False):
    """Those of `Encoder.stream`."""

    refresh: Annotated[
        int | None, Option("every Nth report needs no earlier one", int, (1, MAX_STEP))
    ]


class UplinkOptions(Grouping, total=False):
    """Those of a TDD BS's own estimates."""

    uplink_snr_db: Annotated[
        Levels | Literal["auto"] | None,
        _decibels("the SNR in each entry of the uplink; auto (default) finds it", "auto"),
    ]


def declared(options: type) -> dict[str, Option]:
    """Those of one of the classes above, by name."""
    return {name: hint.__metadata__[0] for name, hint in options.__annotations__.items()}


OPTIONS = declared(StreamOptions) | declared(UplinkOptions)
