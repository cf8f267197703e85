"""`csilink data`."""

import sys
from itertools import chain
from pathlib import Path

import numpy as np

from csilink.errors import FileError, OptionError
from csilink.formats import npy
from csilink.formats.files import atomic_write
from csilink.panel import Panel
from csilink_cli.arguments import Data
from csilink_cli.common import check_outputs, output_or_default
from csilink_data import sets
from csilink_data.motion import moving_channels
from csilink_data.paths import SUBBAND_HZ, centres

_TRAINING_SETS = ("cities", "study", "uma-train")
_PERIOD_MS, _KMH = 5.0, 3.0


def run(args: Data) -> None:
    suffix = ".npz" if args.scene in _TRAINING_SETS and not args.steps else ".npy"
    output = output_or_default(args.output, Path(args.scene + suffix))
    check_outputs([output], [])
    if output.suffix not in (".npy", ".npz"):
        raise FileError(f"Channels are written as .npy and lists as .npz; {output} is neither.")
    if not args.steps and (args.period_ms, args.kmh) != (None, None):
        raise OptionError("--period-ms and --kmh go with --steps.")
    if args.steps and output.suffix == ".npz":
        raise FileError(f"Channels over time are written as .npy, and {output} would hold lists.")
    if args.sites and args.scene not in sets.TRACED:
        raise OptionError(f"--sites is for ray-traced scenes. For {args.scene}, give --ues.")
    panel = Panel.of(args.panel or sets.usual_panel(args.scene))
    changes = args.sites, args.ues, args.seed, args.delay_spread_ns
    if args.scene == "sample" and all(change is None for change in changes):
        links: sets.Lists = sets.stored("sample")
    else:
        links = sets.make(
            args.scene,
            args.sites,
            args.ues,
            args.seed,
            panel,
            args.delay_spread_ns,
            bool(args.steps),
        )
    if output.suffix == ".npz":
        links.save(output)
        print(f"{output}: {len(links):,} links", file=sys.stderr)
        return
    within = (np.arange(args.points, dtype=np.float32) + 0.5) / args.points - 0.5
    frequencies = (
        (centres(args.subbands)[:, None] / SUBBAND_HZ + within).ravel() * args.subband_khz * 1e3
    )
    chunks = sets.channels(args.scene, links, panel, frequencies)
    counted = {"report": len(links)}
    if args.steps:
        seconds = np.arange(args.steps) * (args.period_ms or _PERIOD_MS) / 1e3
        kmh = _KMH if args.kmh is None else args.kmh
        chunks = moving_channels(args.scene, links, panel, frequencies, seconds, kmh)
        counted = {"ue": len(links), "time": args.steps}
    first = next(chunks)
    shape, axes = (*counted.values(), *first.shape[-3:]), ", ".join(counted)
    with atomic_write(output) as stream:
        stream.write(npy.header_bytes(shape, np.dtype(np.complex64)))
        for chunk in chain([first], chunks):
            stream.write(chunk.astype(np.complex64, copy=False).tobytes())
    print(f"{output}: channels ({axes}, subband, rx, tx) = {shape}, panel {panel}", file=sys.stderr)
