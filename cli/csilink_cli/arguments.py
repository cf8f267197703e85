"""Each command's arguments. Nothing heavy is imported, so that `--help` is quick.

A class's name is its command's, and its docstring is the help. The module of that name in
`commands` runs it.
"""

from dataclasses import dataclass
from inspect import Signature, get_annotations, signature
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, dataclass_transform, get_args

from typer import Argument, Exit, Option, Typer

from csilink.options import MAX_EVERY, OPTIONS, Layout, StreamOptions
from csilink_cli.options import (
    MODEL,
    Array,
    Budgets,
    CalibrationFile,
    CalibrationFiles,
    ChannelsFile,
    Coding,
    FileOptions,
    Json,
    Numbers,
    Seed,
    Stream,
    annotation,
    declared,
    ids,
    number,
    rank_or_auto,
    snr_or_auto,
    text,
    writes,
)

app = Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
Scene = Literal[
    "cities", "sample", "study", "florence", "uma", "uma-19.2", "umi", "rma", "uma-train", "indoor",
    "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e",
]  # fmt: skip
_BUDGET = OPTIONS["bits"].summary


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("csilink", version("csilink"))
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """CSI feedback in a few dozen bits."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Command:
    """Makes each subclass a dataclass, which Typer fills from the command line and returns."""

    __signature__: ClassVar[Signature]
    # The extras that the command may need. For a missing module, the first that has it is advised.
    extras: ClassVar[tuple[str, ...]] = ()
    # Those of `csilink.options` that it takes as they are declared there.
    link_options: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        for name in cls.link_options:
            cls.__annotations__[name] = annotation(name)
            setattr(cls, name, None)
        found, own = signature(dataclass(frozen=True, kw_only=True)(cls)), get_annotations(cls)
        # The help lists a command's own options before those of its groups.
        ordered = sorted(found.parameters.values(), key=lambda option: option.name not in own)
        cls.__signature__ = found.replace(parameters=ordered)
        app.command(cls.__name__.lower())(cls)


class Demo(Command, Coding, Array):
    """Send ray-traced channels through both services."""

    model: Annotated[tuple[str, ...], text("MODEL", f"{MODEL}; may be repeated")] = ()
    bits: Annotated[int | None, text("N", _BUDGET)] = None
    rank: Annotated[int, text("N", "layers, 1 to 4")] = 1


class Serve(Command, Array):
    """Run the UE or the BS service."""

    end: Annotated[Literal["ue", "bs"], Argument(metavar="END", help="ue or bs")]
    host: Annotated[str, text("ADDRESS", "where to listen")] = "127.0.0.1"
    port: Annotated[int | None, number(0, 65535, "default: 8001 (UE), 8002 (BS)")] = None
    socket: Annotated[str | None, text("PATH", "also listen on this Unix socket, for C")] = None
    workers: Annotated[int, number(1, 256, "processes")] = 1
    bs_url: Annotated[str | None, text("URL", "where the UE finds the BS; /ready checks it")] = None
    model: Annotated[
        tuple[str, ...], text("MODEL", f"serve only these: {MODEL}; may be repeated")
    ] = ()
    calibration: CalibrationFiles = ()
    allow_open: Annotated[
        bool, Option("--allow-open", help="listen beyond loopback without CSILINK_TOKEN")
    ] = False


class Encode(Command, FileOptions):
    """Turn a file of channels into reports."""

    link_options = tuple(
        name for name in StreamOptions.__annotations__ if name not in Layout.__annotations__
    )

    file: ChannelsFile
    output: Annotated[Path, writes("FILE", "reports.json")]
    model: Annotated[str | None, text("MODEL", f"{MODEL} (default: universal)")] = None
    calibration: CalibrationFile = None
    stream: Stream = False
    ues: Annotated[Any, text("N,N", "a stream's IDs of UEs, or a file of them", parser=ids)] = None
    missing: Annotated[
        Path | None, text("FILE", ".npy (ue, time), true where there is no estimate")
    ] = None
    drop: Annotated[
        Path | None, text("FILE", ".npy (ue, time), true where a row goes to a new UE")
    ] = None


class Decode(Command, FileOptions):
    """Turn reports into precoders (report, subband, tx, layer)."""

    link_options = ("uplink_snr_db",)

    file: Annotated[Path, Argument(metavar="FILE", help="reports.json")]
    output: Annotated[Path, writes("FILE", ".npy; or .npz or .mat, which hold rank and CQI too")]
    model: Annotated[
        str | None,
        text("MODEL", "a folder or package.module:Class; others are found by pairing ID"),
    ] = None
    calibration: CalibrationFiles = ()
    stream: Annotated[
        bool, Option("--stream", help="a whole stream, to (ue, time, subband, tx, layer)")
    ] = False
    uplink: Annotated[
        Path | None, text("FILE", "a TDD BS's own estimates; the options below say how to read it")
    ] = None


class Evaluate(Command, FileOptions, Coding):
    """Score models on a file of channels, beside eType II."""

    file: ChannelsFile
    model: Annotated[
        tuple[str, ...], text("MODEL", f"{MODEL}; may be repeated (default: all for the panel)")
    ] = ()
    bits: Annotated[
        tuple[Budgets, ...],
        text("N,N", f"{_BUDGET}; or 45,73,137; over time, of one step", parser=Budgets),
    ] = ()
    rank: Annotated[
        Any, text("N", "layers, 1 to 4; or auto, with --snr-db", parser=rank_or_auto)
    ] = 1
    snr_db: Annotated[float | None, number(-100, 100, "add spectral efficiencies at this SNR")] = (
        None
    )
    calibration: CalibrationFile = None
    truth: Annotated[Path | None, text("FILE", "score against these channels instead")] = None
    truth_key: Annotated[str | None, text("NAME", "their array, in that file or else in FILE")] = (
        None
    )
    estimation_snr_db: Annotated[
        float | None, number(-100, 100, "add noise to what is encoded")
    ] = None
    denoise_snr_db: Annotated[
        Any,
        text("N", "denoise what is encoded, as estimates at this SNR, or auto", parser=snr_or_auto),
    ] = None
    uplink_snr_db: Annotated[
        float | None, number(-100, 100, "add a TDD BS's rows: its SRS at this SNR, alone and fused")
    ] = None
    uplink_antennas: Annotated[int | None, number(1, None, "how many the UE sounds")] = None
    uplink: Annotated[
        Path | None, text("FILE", "the BS's own estimates (default: the truth, with noise)")
    ] = None
    stream: Stream = False
    ahead: Annotated[float, declared("ahead")] = 0.0
    every: Annotated[
        int | None,
        number(1, MAX_EVERY, "report N times the bits at every Nth step (default: the best N)"),
    ] = None
    refresh: Annotated[int | None, declared("refresh")] = None
    delay: Annotated[float, number(0, None, "periods from an estimate to its precoder's use")] = 0
    loss: Annotated[float, number(0, 1, "the probability that a stream's report is lost")] = 0.0
    nack_delay: Annotated[int, number(0, None, "steps until the UE hears of a loss")] = 1
    no_nacks: Annotated[bool, Option("--no-nacks", help="the UE never hears of a loss")] = False
    warm_up: Annotated[
        int | None, number(0, None, "first steps to leave out of the means (default: half)")
    ] = None
    seed: Annotated[int, number(0, None, "of noise, losses and groups of users")] = 0
    precoders: Annotated[tuple[str, ...], text("NAME=W.npy:BITS", "score your own")] = ()
    compare: Annotated[
        tuple[str, ...],
        text("A,B", "a paired interval between two rows, each NAME, NAME@BITS or a position"),
    ] = ()
    no_baselines: Annotated[
        bool, Option("--no-baselines", help="leave out eType II and the one-beam floor")
    ] = False
    json: Json = False
    per_sample: Annotated[Path | None, text("FILE", "keep every score, as CSV")] = None
    plot: Annotated[Path | None, text("FILE", "draw the scores, as .png, .pdf or .svg")] = None


class Calibrate(Command, FileOptions):
    """Find each port's gain, phase and delay."""

    file: Annotated[Path, Argument(metavar="FILE", help="channels, or reports as .json")]
    output: Annotated[Path, writes("FILE", "array.json")]
    stream: Stream = False
    frequencies: Annotated[
        int | None, number(1, 10**6, "for reports: how many their channels had (default: subbands)")
    ] = None
    model: Annotated[str | None, text("MODEL", "for reports: as for `csilink decode`")] = None
    calibration: Annotated[
        Path | None, text("FILE", "for reports: the one that they were written with")
    ] = None
    plot: Annotated[
        Path | None, text("FILE", "draw the ports and the beams, as .png, .pdf or .svg")
    ] = None


class Simulate(Command, FileOptions, Coding):
    """Simulate the throughput of a cell or a network."""

    extras = ("data",)

    file: Annotated[
        Path | None, Argument(metavar="FILE", help="channels (ue, time, subband, rx, tx)")
    ] = None
    model: Annotated[tuple[str, ...], text("MODEL", f"{MODEL}; may be repeated")] = ()
    bits: Annotated[
        tuple[Numbers, ...],
        text("N,N", "a period's, with rank and CQI (default: 32,64,128)", parser=Numbers),
    ] = ()
    no_baselines: Annotated[bool, Option("--no-baselines", help="leave out the codebooks")] = False
    search: Annotated[
        bool, Option("--search", help="find each scheme's best period and combination")
    ] = False
    every: Annotated[
        int | None, number(1, MAX_EVERY, "the models report N times the bits at every Nth period")
    ] = None
    network: Annotated[
        bool, Option("--network", help="cells that interfere, in place of a lone one")
    ] = False
    sites: Annotated[int | None, text("N", "of three cells each: 1, 7 (default) or 19")] = None
    load: Annotated[
        float | None, number(5, 90, "files in place of full buffers, to fill this % of slots")
    ] = None
    files_per_s: Annotated[float | None, text("N", "or so many files a second in each cell")] = None
    file_kb: Annotated[int | None, number(1, 100_000, "a file's size (default: 500)")] = None
    bs_dbm: Annotated[float | None, number(0, 80, "a cell's power (default: 41 in 10 MHz)")] = None
    site_distance_m: Annotated[float | None, number(150, 5000, "default: 200; 1732 for rma")] = None
    tdd: Annotated[bool, Option("--tdd", help="the BS has SRS, alone and with reports")] = False
    ue_dbm: Annotated[float | None, number(-40, 40, "a UE's most power (default: 23)")] = None
    srs_antennas: Annotated[int | None, number(1, 4, "that a UE sounds (default: 4)")] = None
    srs_every: Annotated[int | None, number(1, 64, "periods between SRS (default: 1)")] = None
    carrier_ghz: Annotated[float | None, number(0.5, 100, "without a file (default: 2)")] = None
    slot_ms: Annotated[float, text("N", "1 or 0.5")] = 1.0
    calibration: CalibrationFile = None
    truth: Annotated[Path | None, text("FILE", "the true channels, if FILE holds estimates")] = None
    truth_key: Annotated[str | None, text("NAME", "their array, in that file or else in FILE")] = (
        None
    )
    mode: Annotated[Literal["su", "mu"], text("su|mu", "one UE a slot, or zero-forcing")] = "mu"
    max_rank: Annotated[
        int | None, number(1, 4, "default: 4 for su; for mu 1, or 2 in a network")
    ] = None
    ues: Annotated[int | None, number(1, 128, "in a cell (default: 16, or 10 in a network)")] = None
    drops: Annotated[
        int | None, number(2, 1000, "default: 8, 6 of a network, or all of a file")
    ] = None
    scene: Annotated[
        Literal["uma", "uma-19.2", "umi", "rma", "indoor"] | None,
        text("NAME", "without a file: uma (default), uma-19.2, umi, rma or indoor"),
    ] = None
    kmh: Annotated[
        float | None, number(0, 500, "the UEs' speed (default: 3; in a network, 30 outdoors)")
    ] = None
    ms: Annotated[
        int | None,
        number(1, 10**6, "of a drop (default: 120 periods, 2400 with a load, or a file's)"),
    ] = None
    step_ms: Annotated[
        int | None, number(1, 320, "between channels; a file needs it (default without one: 1)")
    ] = None
    subband_khz: Annotated[
        float | None, number(180, 100_000, "how wide each is (default: 720, or 1440 at 0.5 ms)")
    ] = None
    snr_db: Annotated[float | None, number(-50, 80, "of the median link (default: 10)")] = None
    noise_power: Annotated[float | None, text("N", "or the noise, in the channels' units")] = None
    pilot_db: Annotated[float, number(-50, 100, "the estimates' SNR over the link's")] = 6.0
    period_ms: Annotated[int, number(1, 320, "between reports")] = 5
    delay_ms: Annotated[
        int | None,
        number(0, 2560, "from an estimate to its first use (default: 5, in whole steps)"),
    ] = None
    loss: Annotated[float, number(0, 1, "the share of reports that are lost")] = 0.0
    no_predict: Annotated[bool, Option("--no-predict", help="report the present channel")] = False
    seed: Annotated[int, number(0, 2**31, "of the drops and all draws")] = 0
    workers: Annotated[int | None, number(1, 256, "processes (default: one a core)")] = None
    resume: Annotated[Path | None, text("DIR", "keep finished drops here, and go on from them")] = (
        None
    )
    json: Json = False
    plot: Annotated[Path | None, text("FILE", "draw it, as .png, .pdf or .svg")] = None


class Inspect(Command, FileOptions):
    """Draw your channels after each of the paper's steps."""

    file: ChannelsFile
    output: Annotated[Path | None, writes("FILE", ".png, .pdf or .svg (default: stages.png)")] = (
        None
    )
    reports: Annotated[
        Numbers | None, text("N,N", "which to draw (default: four, evenly spread)", parser=Numbers)
    ] = None


class Models(Command, Array):
    """List the models and codebooks, or those for a panel."""

    model: Annotated[tuple[str, ...], text("MODEL", f"show only these: {MODEL}")] = ()
    subbands: Annotated[int | None, number(1, 64, "with --panel (default: 13)")] = None
    json: Json = False


class Check(Command, Array):
    """Test a codec against what the link asks of it."""

    model: Annotated[str, Argument(metavar="MODEL", help=MODEL)]
    json: Json = False


class Data(Command, Array):
    """Make channels with Sionna, for any panel and band."""

    extras = ("data",)

    scene: Annotated[
        Scene, text("NAME", f"{', '.join(get_args(Scene))}; sample needs no Sionna")
    ] = "cities"
    output: Annotated[
        Path | None, writes("FILE", ".npy for channels, or .npz for lists to train on")
    ] = None
    sites: Annotated[int | None, number(1, 10**5, "in each ray-traced city")] = None
    ues: Annotated[int | None, number(1, 10**6, "for each traced site, or links in all")] = None
    seed: Seed = None
    subbands: Annotated[int, number(1, 4096, "how many")] = 13
    subband_khz: Annotated[float, number(1, 100_000, "how wide each is")] = 720.0
    points: Annotated[int, number(1, 64, "frequencies in each subband")] = 1
    delay_spread_ns: Annotated[float | None, number(1, 10_000, "of CDL (default: 100)")] = None
    steps: Annotated[int | None, number(1, 10**6, "add a time axis behind the UEs")] = None
    period_ms: Annotated[float | None, number(0.01, 1000, "between steps (default: 5)")] = None
    kmh: Annotated[float | None, number(0, 1000, "each UE's speed (default: 3)")] = None


class Train(Command, FileOptions):
    """Train a model into a folder, or resume that."""

    extras = ("train", "data")

    output: Annotated[Path, writes("DIR", "the model's folder")]
    config: Annotated[
        str | None, text("NAME", "a shipped model's name or a TOML file (default: universal)")
    ] = None
    data: Annotated[str | None, text("FILE", "your own channels, or lists from `csilink data`")] = (
        None
    )
    subband_khz: Annotated[
        float | None, number(1, 100_000, "for lists: how wide each is (default: their own, or 720)")
    ] = None
    scene: Annotated[str | None, text("NAME", "of a ray list that does not state its own")] = None
    start_from: Annotated[
        str | None, text("MODEL", "go on from this model: a name or a folder", "--from")
    ] = None
    minutes: Annotated[
        float | None, number(0.01, 100_000, "a time limit (default with --data or --from: 10)")
    ] = None
    seed: Seed = None


class Study(Command, FileOptions):
    """Rerun and draw the paper's experiments, or resume that."""

    extras = ("train", "data")

    output: Annotated[Path, writes("DIR", "the study's folder")] = Path("study")
    test: Annotated[
        Path | None, text("FILE", "8x4 channels of another city (default: Florence)")
    ] = None
    data: Annotated[
        Path | None, text("FILE", "path lists to train on (default: --scene study)")
    ] = None
    quick: Annotated[
        bool, Option("--quick", help="a few tiny runs on shipped data, without Sionna")
    ] = False
