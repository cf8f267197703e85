"""`csilink train`."""

from pathlib import Path
from typing import Any

from csilink import evaluate
from csilink.channel.channels import Channels
from csilink.channel.observation import fit
from csilink.codecs.base import Codec
from csilink.evaluation.api import shared_geometry
from csilink.panel import Panel
from csilink.registry import load_model, shipped_names
from csilink_cli.arguments import Train
from csilink_cli.common import open_channels, refuse_file_options
from csilink_data.link_set import LinkSet
from csilink_train.config import NAMED_SOURCES
from csilink_train.derive import derive
from csilink_train.run import train
from csilink_train.samples import Samples

_TABLE_BUDGETS = (None, 73, 137)
_TABLE_LINKS = 1000


def run(args: Train) -> None:
    def read(file: str, panel: Panel, subbands: int) -> Channels:
        return open_channels(file, args, panel=panel, model_subbands=subbands)

    config = derive(
        args.output,
        args.config,
        args.data,
        args.start_from,
        args.subband_khz,
        args.scene,
        minutes=args.minutes,
        seed=args.seed,
        **_geometry(args),
    )
    if not _holds_channels(config.data.source):
        refuse_file_options(args, config.data.source)
    samples = train(config, args.output, read)
    old = [args.start_from] if args.start_from else shipped_names(samples.panel, samples.subbands)
    models = map(load_model, [str(args.output.resolve()), *old[:1]])
    print(f"The model is in {args.output}. On the links that were held out to pick its weights:\n")
    learned = [model for model in models if model.learned]
    print(_table([model.codec_for(samples.panel, samples.subbands) for model in learned], samples))


def _holds_channels(source: str) -> bool:
    return source not in NAMED_SOURCES and LinkSet.load(Path(source)) is None


def _geometry(args: Train) -> dict[str, Any]:
    """None keeps the config's or a list's. A file of channels has its own, which must be known."""
    if not args.data or args.config or not _holds_channels(args.data):
        return {"panel": args.panel, "subbands": args.subbands}
    start = [load_model(args.start_from)] if args.start_from else []
    channels = open_channels(args.data, args, start)
    geometry = fit(channels, *shared_geometry(start, args.panel))
    return {"panel": str(geometry.panel), "subbands": geometry.subbands}


def _table(codecs: list[Codec], samples: Samples) -> str:
    channels = samples.channels(samples.held_out[:_TABLE_LINKS])
    least = max(codec.budget(1).least for codec in codecs)
    budgets = [max(bits or codecs[0].budget(1).default, least) for bits in _TABLE_BUDGETS]
    return str(evaluate(channels, codecs, bits=budgets))
