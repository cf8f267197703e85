"""`csilink train`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from csilink import evaluate, read_channels
from csilink.channel.channels import Channels
from csilink.codecs.base import Codec
from csilink.codecs.codebooks.base import SUBBAND_COUNTS
from csilink.codecs.learned import LearnedCodec
from csilink.registry import load_codec, shipped_names
from csilink_cli.arguments import Train
from csilink_train.data.paths import centres
from csilink_train.data.sets import load_lists
from csilink_train.derive import derive
from csilink_train.run import train
from csilink_train.samples import Samples

_TABLE_BUDGETS = (None, 73, 137)
_TABLE_LINKS = 1000


def run(args: Train) -> None:
    read: Callable[..., Channels] = partial(read_channels, **args.reading)
    given = {"panel": args.panel, "minutes": args.minutes, "seed": args.seed}
    configure = partial(derive, args.output, args.config, args.data, args.start_from, **given)
    config = configure(subbands=args.subbands)
    told = args.subbands or args.start_from or args.config or args.subband_size
    if args.data and not told and load_lists(Path(args.data)) is None:
        frequencies = read(args.data, panel=config.panel, subbands=1).shape[1]
        config = configure(subbands=frequencies if frequencies < SUBBAND_COUNTS.stop else None)
    samples = train(config, args.output, read)
    old = [args.start_from] if args.start_from else shipped_names(samples.panel, samples.subbands)
    codecs = map(load_codec, [str(args.output.resolve()), *old[:1]])
    print(f"The model is in {args.output}. On the links that were held out to pick its weights:\n")
    print(_table([codec for codec in codecs if isinstance(codec, LearnedCodec)], samples))


def _table(codecs: list[Codec], samples: Samples) -> str:
    channels = samples.held_out[:_TABLE_LINKS].channels(samples.panel, centres(samples.subbands))
    least = max(codec.budget(1).least for codec in codecs)
    budgets = [max(bits or codecs[0].budget(1).default, least) for bits in _TABLE_BUDGETS]
    return str(evaluate(channels, codecs, bits=budgets))
