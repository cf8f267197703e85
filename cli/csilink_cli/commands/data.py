"""`csilink data`."""

import sys
from itertools import chain
from pathlib import Path

import numpy as np

from csilink.errors import FileError, OptionError, counted
from csilink.formats import npy
from csilink.formats.files import atomic_write
from csilink.panel import Panel
from csilink_cli.arguments import Data
from csilink_cli.common import check_outputs, output_or_default
from csilink_data import sets
from csilink_data.band import Band
from csilink_data.link_set import LinkSet
from csilink_data.motion import moving_channels

_TRAINING_SETS = ("cities", "study", "uma-train")
_PERIOD_MS, _KMH = 5.0, 3.0
_MOST_TRAINED_SUBBANDS = 64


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
    band = Band(args.subbands, args.subband_khz, args.points)
    if output.suffix == ".npz" and band.subbands > _MOST_TRAINED_SUBBANDS:
        raise OptionError(
            f"Lists are to train on, with up to {_MOST_TRAINED_SUBBANDS} subbands. For more "
            "frequencies, give each subband several --points."
        )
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
        LinkSet(links, args.scene, panel, band).save(output)
        print(
            f"{output}: {counted(len(links), 'link')}, for the panel {panel} and "
            f"{counted(band.subbands, 'subband')} of {band.subband_khz:g} kHz",
            file=sys.stderr,
        )
        return
    frequencies = band.frequencies
    chunks = sets.channels(args.scene, links, panel, frequencies)
    leading = {"report": len(links)}
    if args.steps:
        seconds = np.arange(args.steps) * (args.period_ms or _PERIOD_MS) / 1e3
        kmh = _KMH if args.kmh is None else args.kmh
        chunks = moving_channels(args.scene, links, panel, frequencies, seconds, kmh)
        leading = {"ue": len(links), "time": args.steps}
    first = next(chunks)
    shape, axes = (*leading.values(), *first.shape[-3:]), ", ".join(leading)
    with atomic_write(output) as stream:
        stream.write(npy.header_bytes(shape, np.dtype(np.complex64)))
        for chunk in chain([first], chunks):
            stream.write(chunk.astype(np.complex64, copy=False).tobytes())
    print(f"{output}: channels ({axes}, subband, rx, tx) = {shape}, panel {panel}", file=sys.stderr)
