"""`csilink encode`."""

import sys
from dataclasses import replace

import numpy as np

from csilink import Encoder, read_channels
from csilink.registry import DEFAULT_MODEL
from csilink_cli.arguments import Encode
from csilink_cli.common import check_outputs, model_folders, progress


def run(args: Encode) -> None:
    check_outputs([args.output], [args.file, *model_folders([args.model])])
    encoder = Encoder.load(args.model or DEFAULT_MODEL)
    codec = encoder.codec
    codec.check_options(args.bits, args.rank, args.effort)
    channels = read_channels(args.file, panel=codec.panel, subbands=codec.subbands, **args.reading)
    with progress(len(channels), "Encoding") as bar:

        def read(start: int, stop: int) -> np.ndarray:
            bar.update(start - bar.n)
            return channels.read(start, stop)

        reports = encoder.encode(replace(channels, read=read), args.bits, args.rank, args.effort)
    reports.save(args.output)
    longest = max(map(len, reports))
    print(
        f"{args.output}: {len(reports):,} reports of up to {longest} bits, by {codec.name}",
        file=sys.stderr,
    )
