"""`csilink data`."""

import sys
from pathlib import Path

import numpy as np

from csilink.errors import FileError, OptionError
from csilink.formats import npy
from csilink.formats.files import atomic_write
from csilink.panel import Panel
from csilink_cli.arguments import Data
from csilink_cli.common import check_outputs, output_or_default
from csilink_train.data import clusters, sets
from csilink_train.data.paths import SUBBAND_HZ, centres

_TRAINING_SETS = ("cities", "study", "uma-train")


def run(args: Data) -> None:
    suffix = ".npz" if args.scene in _TRAINING_SETS else ".npy"
    output = output_or_default(args.output, Path(args.scene + suffix))
    check_outputs([output], [])
    if output.suffix not in (".npy", ".npz"):
        raise FileError(f"Channels are written as .npy and lists as .npz; {output} is neither.")
    usual = Panel(8, 4) if args.scene in sets.TRACED else clusters.PANEL
    panel = Panel.parse(args.panel) if args.panel else usual
    if panel != usual and (usual.polarisations, panel.polarisations) != (1, 1):
        raise OptionError(f"{args.scene} cannot give the panel {panel}.")
    changes = args.sites, args.ues, args.seed
    is_stored = args.scene == "sample" and changes == (None, None, None)
    links = sets.stored("sample") if is_stored else sets.make(args.scene, *changes)
    if output.suffix == ".npz":
        links.save(output)
        print(f"{output}: {len(links):,} links", file=sys.stderr)
        return
    within = (np.arange(args.points, dtype=np.float32) + 0.5) / args.points - 0.5
    frequencies = (
        (centres(args.subbands)[:, None] / SUBBAND_HZ + within).ravel() * args.subband_khz * 1e3
    )
    shape = len(links), *links[:1].channels(panel, frequencies).shape[1:]
    step = max(1, 4096 // len(frequencies))
    with atomic_write(output) as stream:
        stream.write(npy.header_bytes(shape, np.dtype(np.complex64)))
        for start in range(0, len(links), step):
            stream.write(links[start : start + step].channels(panel, frequencies).tobytes())
    print(f"{output}: channels (report, subband, rx, tx) = {shape}, panel {panel}", file=sys.stderr)
