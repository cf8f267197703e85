"""The commands and their options. Nothing heavy is imported, so that `--help` is quick."""

from argparse import ArgumentParser, ArgumentTypeError, _SubParsersAction
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"
_MODEL = "a name from `csilink models`, or a model's folder"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="csilink", description="CSI feedback in a few dozen bits.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (
        _demo,
        _serve,
        _encode,
        _decode,
        _evaluate,
        _inspect,
        _models,
        _data,
        _train,
        _study,
    ):
        add(commands)
    return parser


def _command(commands: Commands, name: str, summary: str) -> ArgumentParser:
    return commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )


def _demo(commands: Commands) -> None:
    parser = _command(commands, "demo", "start both services and send ray-traced channels through")
    parser.add_argument("--model", action="append", help=f"{_MODEL}, for 8x4; may be repeated")
    _codec_options(parser)


def _serve(commands: Commands) -> None:
    parser = _command(commands, "serve", "run the UE or the BS service")
    parser.add_argument("end", choices=("ue", "bs"))
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=_whole(0, 65535), help="default: 8001 (UE), 8002 (BS)")
    parser.add_argument("--workers", type=_whole(1, 256), default=1, help="processes")
    parser.add_argument("--bs-url", help="where the UE finds the BS; /ready then checks it")
    parser.add_argument(
        "--model", action="append", default=[], help=f"serve only this, {_MODEL}; may be repeated"
    )
    parser.add_argument(
        "--allow-open", action="store_true", help="listen beyond loopback without CSILINK_TOKEN"
    )


def _encode(commands: Commands) -> None:
    parser = _command(commands, "encode", "turn a file of channels into reports")
    parser.add_argument("file", type=Path, help=".npy, .npz, MATLAB or HDF5")
    parser.add_argument("-o", "--output", type=Path, required=True, help="reports.json")
    parser.add_argument("--model", help=f"{_MODEL} (default: urban-8x4)")
    _codec_options(parser)
    _file_options(parser)


def _decode(commands: Commands) -> None:
    parser = _command(
        commands, "decode", "turn reports into precoders (report, subband, tx, layer)"
    )
    parser.add_argument("file", type=Path, help="reports.json")
    parser.add_argument("-o", "--output", type=Path, required=True, help=".npy, or .mat with W")
    parser.add_argument("--model", help="a model's folder; shipped ones are found by pairing ID")


def _evaluate(commands: Commands) -> None:
    parser = _command(commands, "evaluate", "score models on a file of channels, beside eType II")
    add = parser.add_argument
    add("file", type=Path, help=".npy, .npz, MATLAB or HDF5")
    add("--model", action="append", help=f"{_MODEL}; may be repeated (default: all for the panel)")
    add("--panel", help="like 8x2-dualpol (default: the models', or 8x4)")
    add("--subbands", type=_whole(1, 64), help="default: the models', or 13")
    _codec_options(parser, several_budgets=True)
    add("--snr-db", type=_finite(-100, 100), help="add spectral efficiencies at this SNR")
    add("--truth", type=Path, metavar="FILE", help="score against these channels instead")
    add("--truth-key", help="its array, if not the one of --key")
    add("--estimation-snr-db", type=_finite(-100, 100), help="add noise to what is encoded")
    add("--seed", type=_whole(0, 2**63), default=0, help="of that noise and of the groups of users")
    add(
        "--precoders", action="append", default=[], metavar="NAME=W.npy:BITS", help="score your own"
    )
    add("--no-baselines", action="store_true", help="leave out eType II and the one-beam floor")
    add("--json", action="store_true", help="print JSON, not a table")
    add("--per-sample", type=Path, metavar="FILE", help="keep every score, as CSV")
    add("--plot", type=Path, metavar="FILE", help="draw the scores, as .png, .pdf or .svg")
    _file_options(parser)


def _inspect(commands: Commands) -> None:
    parser = _command(commands, "inspect", "draw what the paper's pose does to your channels")
    add = parser.add_argument
    add("file", type=Path, help=".npy, .npz, MATLAB or HDF5")
    add("-o", "--output", type=Path, help=".png, .pdf or .svg (default: stages.png)")
    add("--reports", type=_numbers, help="which to draw, like 0,5,9 (default: four, evenly spread)")
    add("--panel", default="8x4", help="default: %(default)s")
    add("--subbands", type=_whole(1, 64), default=13, help="default: %(default)s")
    _file_options(parser)


def _models(commands: Commands) -> None:
    parser = _command(commands, "models", "list the shipped models and codebooks")
    parser.add_argument("--model", action="append", default=[], help=f"show only this, {_MODEL}")
    parser.add_argument("--panel", help="list those for this panel")
    parser.add_argument("--subbands", type=_whole(1, 64), default=13, help="with --panel")
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")


def _data(commands: Commands) -> None:
    parser = _command(commands, "data", "make channels with Sionna")
    scenes = "cities", "florence", "sample", "study", "uma", "uma-19.2", "uma-train"
    add = parser.add_argument
    add(
        "--scene", choices=scenes, default="cities", help="sample needs no Sionna (default: cities)"
    )
    add("-o", "--output", type=Path, help=".npy for channels, or .npz for lists to train on")
    add("--sites", type=_whole(1, 10**5), help="in each city")
    add("--ues", type=_whole(1, 10**6), help="for each site, or drops in all")
    add("--seed", type=_whole(0, 2**31))
    add("--panel", help="of ray-traced channels (default: 8x4)")
    add("--subbands", type=_whole(1, 4096), default=13, help="default: %(default)s")
    add("--subband-khz", type=_finite(1, 1e5), default=720.0, help="default: %(default)g")
    add("--points", type=_whole(1, 64), default=1, help="frequencies in each subband (default: 1)")


def _train(commands: Commands) -> None:
    parser = _command(commands, "train", "train a model into a folder, or resume that")
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add("--config", help="a shipped model's name or a TOML file (default: urban-8x4)")
    add("--data", metavar="FILE", help="your own channels, or lists from `csilink data`")
    add("--from", dest="start_from", metavar="MODEL", help=f"go on from this, {_MODEL}")
    add("--panel", help="like 4x4 or 8x2-dualpol (default: the config's)")
    add("--subbands", type=_whole(1, 64), help="default: the file's own up to 19, or the config's")
    add(
        "--minutes",
        type=_finite(0.01, 1e5),
        help="a time limit (default with --data or --from: 10)",
    )
    add("--seed", type=_whole(0, 2**31))
    _file_options(parser)


def _study(commands: Commands) -> None:
    parser = _command(commands, "study", "rerun and draw the paper's experiments, or resume that")
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("study"), metavar="DIR", help="default: study")
    add(
        "--test", type=Path, metavar="FILE", help="8x4 channels of another city (default: Florence)"
    )
    add("--data", type=Path, metavar="FILE", help="path lists to train on (default: --scene study)")
    add("--quick", action="store_true", help="a few tiny runs on shipped data, without Sionna")
    _file_options(parser)


def _codec_options(parser: ArgumentParser, several_budgets: bool = False) -> None:
    budget = "the budget for all layers (default: 45 a layer, or a codebook's own most)"
    if several_budgets:
        parser.add_argument(
            "--bits", type=_numbers, action="extend", help=f"{budget}; or 45,73,137"
        )
    else:
        parser.add_argument("--bits", type=int, help=budget)
    parser.add_argument("--rank", type=int, default=1, help="layers, 1 to 4 (default: 1)")
    parser.add_argument(
        "--effort", type=int, choices=(0, 1, 2), default=0, help="more is slower and better"
    )


def _file_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the channels").add_argument
    add("--key", help="which of the file's arrays")
    add("--layout", help="deepmimo, sionna, matlab, quadriga or eigenvectors")
    add("--axes", help="any other order (default: report,subband,rx,tx)")
    add("--ports", help="up, down, across-bottom or across-top, each with -paired too; or a list")
    add(
        "--subband-size", type=int, help="frequencies to a subband, where they do not divide evenly"
    )


def _numbers(text: str) -> list[int]:
    return [_whole(0, 10**9)(part) for part in text.split(",")]


def _whole(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise ArgumentTypeError(f"must be from {least} to {most}")
        return int(text)

    return number


def _finite(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= float(text) <= most:
            raise ArgumentTypeError(f"must be from {least:g} to {most:g}")
        return float(text)

    return number
