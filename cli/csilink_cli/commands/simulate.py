"""`csilink simulate`."""

from pathlib import Path

from pydantic import ValidationError

from csilink.channel.observation import fit
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.channel.timeline import Timeline
from csilink.codecs.base import Model
from csilink.errors import OptionError, explain
from csilink.evaluation.api import shared_geometry
from csilink.formats.pictures import check_picture, save_picture
from csilink.registry import load_model
from csilink_cli.arguments import Simulate
from csilink_cli.common import check_outputs, model_folders, open_channels
from csilink_data import clusters, sets
from csilink_data.rays import Rays
from csilink_sim.links import Links
from csilink_sim.run import simulate
from csilink_sim.settings import Settings
from csilink_sim.table import draw

_DROPS, _PERIODS, _KMH, _DELAY_MS = 8, 60, 3.0, 5


def run(args: Simulate) -> None:
    check_outputs([args.plot], [args.file, *model_folders(args.model)])
    if args.plot:
        check_picture(args.plot)
    models = [load_model(model) for model in args.model or [None]]
    settings = _settings(args, args.step_ms or (args.period_ms if args.file else 1))
    if args.file:
        links = _of_file(args, args.file, models, settings)
    else:
        links = _of_scene(args, models, settings)
    bits = [bits for given in args.bits for bits in given]
    summary = simulate(links, settings, models, bits, not args.no_baselines)
    print(summary.model_dump_json(indent=2) if args.json else summary)
    if args.plot:
        save_picture(draw(summary), args.plot)


def _settings(args: Simulate, step_ms: int) -> Settings:
    if args.snr_db is not None and args.noise_power is not None:
        raise OptionError("Give --snr-db or --noise-power, and not both.")
    given = {name: value for name, value in vars(args).items() if value is not None}
    usual = {"delay_ms": -(-_DELAY_MS // step_ms) * step_ms, "step_ms": step_ms}
    try:
        return Settings.model_validate(
            usual
            | {name: given[name] for name in Settings.model_fields if name in given}
            | {"predict": not args.no_predict}
        )
    except ValidationError as error:
        raise OptionError(f"{explain(error).removeprefix('Value error, ')}.") from None


def _of_scene(args: Simulate, models: list[Model], settings: Settings) -> Links:
    if args.key or args.layout or args.shape or args.axes or args.ports or args.subband_size:
        raise OptionError(
            "--key, --layout, --shape, --axes, --ports and --subband-size are for a file."
        )
    panel, only = shared_geometry(models, args.panel)
    scene, panel = args.scene or "uma", panel or clusters.PANEL
    rays = sets.make(scene, ues=(args.drops or _DROPS) * args.ues, seed=args.seed, moving=True)
    assert isinstance(rays, Rays)
    return Links.of_rays(
        scene,
        rays,
        sets.antennas(scene, panel),
        args.subbands or only or DEFAULT_SUBBANDS,
        args.subband_khz,
        _KMH if args.kmh is None else args.kmh,
        (args.ms or _PERIODS * args.period_ms) // settings.step_ms,
        settings.step_ms,
    )


def _of_file(args: Simulate, file: Path, models: list[Model], settings: Settings) -> Links:
    if args.kmh is not None or args.scene:
        raise OptionError(f"--scene and --kmh make channels, and cannot go with {file}.")
    timeline = Timeline.of(open_channels(file, args, models, stream=True))
    links = Links.of_timeline(
        file.name, timeline, fit(timeline.channels, *shared_geometry(models, args.panel))
    )
    return links._replace(
        ues=_first(links.ues, args.drops and args.drops * args.ues, "links"),
        steps=_first(links.steps, (args.ms and args.ms // settings.step_ms) or None, "steps"),
    )


def _first(held: int, wanted: int | None, what: str) -> int:
    if wanted and wanted > held:
        raise OptionError(f"That takes {wanted:,} {what}, and the file has {held:,}.")
    return wanted or held
