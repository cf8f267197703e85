"""`csilink simulate`."""

from pathlib import Path

from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.codecs.base import Model
from csilink.errors import OptionError, counted
from csilink.evaluation.api import shared_geometry
from csilink.formats.pictures import check_picture, save_picture
from csilink.registry import load_model
from csilink_cli.arguments import Simulate
from csilink_cli.common import check_outputs, model_folders, open_channels, refuse_file_options
from csilink_data import clusters
from csilink_sim import CellSettings, Links, simulate
from csilink_sim.plot import draw

_DROPS, _PERIODS, _KMH = 8, 60, 3.0


def run(args: Simulate) -> None:
    check_outputs([args.plot], [args.file, *model_folders(args.model)])
    if args.plot:
        check_picture(args.plot)
    models = [load_model(model) for model in args.model or [None]]
    given = {
        name: value
        for name, value in vars(args).items()
        if name in CellSettings.model_fields and value is not None
    }
    cell = CellSettings.checked(**given, predict=not args.no_predict)
    links = _of_file(args, args.file, models) if args.file else _of_scene(args, models)
    bits = [bits for given in args.bits for bits in given]
    simulation = simulate(links, cell, models, bits, not args.no_baselines)
    print(simulation.model_dump_json(indent=2) if args.json else simulation)
    if args.plot:
        save_picture(draw(simulation), args.plot)


def _of_scene(args: Simulate, models: list[Model]) -> Links:
    refuse_file_options(args, "a scene")
    panel, only = shared_geometry(models, args.panel)
    return Links.of_scene(
        args.scene or "uma",
        panel=panel or clusters.PANEL,
        ues=(args.drops or _DROPS) * args.ues,
        kmh=_KMH if args.kmh is None else args.kmh,
        ms=args.ms or _PERIODS * args.period_ms,
        step_ms=args.step_ms or 1,
        subbands=args.subbands or only or DEFAULT_SUBBANDS,
        subband_khz=args.subband_khz,
        seed=args.seed,
    )


def _of_file(args: Simulate, file: Path, models: list[Model]) -> Links:
    if args.kmh is not None or args.scene:
        raise OptionError(f"--scene and --kmh make channels, and cannot go with {file}.")
    if args.step_ms is None:
        raise OptionError(
            f"{file} does not say how far apart in time its channels are, and that decides how "
            "they age. Give --step-ms."
        )
    panel, only = shared_geometry(models, args.panel)
    links = Links.of_channels(
        open_channels(file, args, models, stream=True),
        panel=panel,
        step_ms=args.step_ms,
        subband_khz=args.subband_khz,
        model_subbands=only,
        name=file.name,
    )
    return links._replace(
        ues=_first(links.ues, args.drops and args.drops * args.ues, "link"),
        steps=_first(links.steps, args.ms and args.ms // args.step_ms, "step"),
    )


def _first(held: int, wanted: int | None, noun: str) -> int:
    if wanted and wanted > held:
        raise OptionError(f"That takes {counted(wanted, noun)}, and the file has {held:,}.")
    return held if wanted is None else wanted
