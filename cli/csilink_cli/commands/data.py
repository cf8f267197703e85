"""`csilink data`."""

import sys
from itertools import chain
from pathlib import Path

import numpy as np

from csilink.errors import FileError
from csilink.formats import npy
from csilink.formats.files import atomic_write
from csilink.panel import Panel
from csilink_cli.arguments import Data
from csilink_cli.common import check_outputs, output_or_default
from csilink_train.data import sets
from csilink_train.data.paths import SUBBAND_HZ, centres

_TRAINING_SETS = ("cities", "study", "uma-train")


def run(args: Data) -> None:
    suffix = ".npz" if args.scene in _TRAINING_SETS else ".npy"
    output = output_or_default(args.output, Path(args.scene + suffix))
    check_outputs([output], [])
    if output.suffix not in (".npy", ".npz"):
        raise FileError(f"Channels are written as .npy and lists as .npz; {output} is neither.")
    panel = Panel.of(args.panel or sets.usual_panel(args.scene))
    if args.scene == "sample" and (args.sites, args.ues, args.seed) == (None, None, None):
        links: sets.Lists = sets.stored("sample")
    else:
        links = sets.make(args.scene, args.sites, args.ues, args.seed, panel, args.delay_spread_ns)
    if output.suffix == ".npz":
        links.save(output)
        print(f"{output}: {len(links):,} links", file=sys.stderr)
        return
    within = (np.arange(args.points, dtype=np.float32) + 0.5) / args.points - 0.5
    frequencies = (
        (centres(args.subbands)[:, None] / SUBBAND_HZ + within).ravel() * args.subband_khz * 1e3
    )
    chunks = sets.channels(args.scene, links, panel, frequencies)
    first = next(chunks)
    shape = len(links), *first.shape[1:]
    with atomic_write(output) as stream:
        stream.write(npy.header_bytes(shape, np.dtype(np.complex64)))
        for chunk in chain([first], chunks):
            stream.write(chunk.astype(np.complex64, copy=False).tobytes())
    print(f"{output}: channels (report, subband, rx, tx) = {shape}, panel {panel}", file=sys.stderr)
