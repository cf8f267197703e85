"""`csilink simulate`."""

from pathlib import Path
from typing import Any

from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.codecs.base import Model
from csilink.cores import core_count
from csilink.errors import OptionError, counted
from csilink.evaluation.api import shared_geometry
from csilink.formats.pictures import check_picture, save_picture
from csilink.registry import load_model
from csilink_cli.arguments import Simulate
from csilink_cli.common import (
    check_outputs,
    model_folders,
    open_channels,
    open_truth,
    refuse_file_options,
)
from csilink_data.band import SUBBAND_KHZ
from csilink_sim import CellSettings, Links, Network, simulate
from csilink_sim.plot import draw
from csilink_sim.settings import CELL_UES

_DROPS, _PERIODS, _FILES_MS = 8, 120, 2400
_OF_A_NETWORK = "sites", "site_distance_m", "bs_dbm"


def run(args: Simulate) -> None:
    inputs = [args.file, args.truth, args.calibration, *model_folders(args.model)]
    check_outputs([args.plot], inputs)
    if args.plot:
        check_picture(args.plot)
    if not args.network:
        _refuse(args, "is for --network", *_OF_A_NETWORK, "load", "files_per_s", "file_kb", "tdd")
    if not args.tdd:
        _refuse(args, "is for --tdd", "ue_dbm", "srs_antennas", "srs_every")
    names = args.model or [None]
    models = [load_model(name) for name in names]
    cell = CellSettings.checked(
        **_given(args, *CellSettings.model_fields.keys() & vars(args)), predict=not args.no_predict
    )
    simulation = simulate(
        _of_file(args, args.file, models) if args.file else _of_scene(args, cell, models),
        cell,
        names,
        [bits for given in args.bits for bits in given],
        not args.no_baselines,
        search=args.search,
        every=args.every,
        workers=args.workers or core_count(),
        resume=args.resume,
    )
    print(simulation.model_dump_json(indent=2) if args.json else simulation)
    if args.plot:
        save_picture(draw(simulation), args.plot)


def _of_scene(args: Simulate, cell: CellSettings, models: list[Model]) -> Links | Network:
    refuse_file_options(args, "a scene")
    _refuse(args, "is for a file of channels", "truth", "truth_key", "calibration")
    panel, only = shared_geometry(models, args.panel)
    options = _given(args, "scene", "kmh", "step_ms", "carrier_ghz", "seed")
    options |= {"panel": panel} if panel else {}
    options |= {
        "ms": args.ms or (_FILES_MS if cell.files else _PERIODS * args.period_ms),
        "subbands": args.subbands or only or DEFAULT_SUBBANDS,
        "subband_khz": _subband_khz(args),
    }
    if args.network:
        return Network(**options, **_given(args, "drops", *_OF_A_NETWORK))
    return Links.of_scene(**options, ues=(args.drops or _DROPS) * (args.ues or CELL_UES))


def _of_file(args: Simulate, file: Path, models: list[Model]) -> Links:
    reason = f"makes channels, and cannot go with {file}"
    _refuse(args, reason, "scene", "kmh", "carrier_ghz", "network")
    if args.step_ms is None:
        raise OptionError(
            f"{file} does not say how far apart in time its channels are, and that decides how "
            "they age. Give --step-ms."
        )
    if args.ms and args.ms < args.step_ms:
        raise OptionError(f"--ms {args.ms} is under one step of {args.step_ms} ms.")
    panel, only = shared_geometry(models, args.panel)
    links = Links.of_channels(
        open_channels(file, args, models, stream=True),
        panel=panel,
        step_ms=args.step_ms,
        subband_khz=_subband_khz(args),
        model_subbands=only,
        calibration=args.calibration,
        truth=open_truth(file, args, models, stream=True),
        name=file.name,
    )
    return links._replace(
        ues=_first(links.ues, args.drops and args.drops * (args.ues or CELL_UES), "link"),
        steps=_first(links.steps, args.ms and args.ms // args.step_ms, "step"),
    )


def _subband_khz(args: Simulate) -> float:
    """By default four resource blocks, which are wider in shorter slots."""
    return args.subband_khz or SUBBAND_KHZ / args.slot_ms


def _given(args: Simulate, *names: str) -> dict[str, Any]:
    values = {name: getattr(args, name) for name in names}
    return {name: one for name, one in values.items() if one is not None and one is not False}


def _refuse(args: Simulate, reason: str, *names: str) -> None:
    for name in _given(args, *names):
        raise OptionError(f"--{name.replace('_', '-')} {reason}.")


def _first(held: int, wanted: int | None, noun: str) -> int:
    if wanted and wanted > held:
        raise OptionError(f"That takes {counted(wanted, noun)}, and the file has {held:,}.")
    return held if wanted is None else wanted
