"""`csilink decode`."""

import math
import sys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from csilink import Channels, Decoder, Reports, load_stream
from csilink.channel.channels import CHUNK_REPORTS
from csilink.errors import FileError, OptionError
from csilink.formats import npy
from csilink.formats.files import atomic_write
from csilink.registry import Catalog
from csilink_cli.arguments import Decode
from csilink_cli.common import (
    check_outputs,
    model_folders,
    open_channels,
    progress,
    refuse_file_options,
)
from csilink_cli.lists import numbers
from csilink_cli.streams import Progress, Replay

# MATLAB reads no larger variable from a v5 file.
_MAT_BYTES = 1 << 31


def run(args: Decode) -> None:
    inputs = [args.file, args.uplink, *args.calibration, *model_folders([args.model])]
    snr_db = vars(args)["uplink_snr_db"]
    check_outputs([args.output], [*inputs, snr_db] if isinstance(snr_db, Path) else inputs)
    kind = args.output.suffix.lower()
    if kind not in (".npy", ".npz", ".mat"):
        raise FileError(f"Precoders are written as .npy, .npz or .mat, and not as {args.output}.")
    decoder = Decoder(Catalog([args.model] if args.model else []), args.panel, args.calibration)
    snr_db = numbers(snr_db, whole=False)
    options = {"uplink_snr_db": snr_db}
    if args.uplink is None:
        if args.subbands or snr_db is not None:
            raise OptionError("--subbands and --uplink-snr-db go with --uplink.")
        refuse_file_options(args, "a file of reports")
    uplink = None if args.uplink is None else open_channels(args.uplink, args, stream=args.stream)
    source: Replay | _Batch = (
        Replay(decoder, load_stream(args.file), uplink, options)
        if args.stream
        else _Batch(decoder, Reports.load(args.file), uplink, options)
    )
    shape = source.shape
    if kind == ".mat" and 8 * math.prod(shape) >= _MAT_BYTES:
        raise FileError("These precoders are over the 2 GiB of a .mat file. Write .npy.")
    with atomic_write(args.output) as file, progress(math.prod(shape[:-3]), "Decoding") as bar:
        if kind == ".mat":
            from scipy.io import savemat

            arrays = source.arrays(bar.update)
            savemat(file, {"W": arrays.pop("precoders"), **_for_matlab(arrays)}, oned_as="column")
        elif kind == ".npz":
            np.savez(file, **source.arrays(bar.update))
        else:
            source.write_npy(file, bar.update)
    axes = "ue, time" if args.stream else "report"
    print(f"{args.output}: precoders ({axes}, subband, tx, layer) = {shape}", file=sys.stderr)
    if isinstance(source, Replay) and source.times.start:
        print(f"The time axis begins at step {source.times.start:,}.", file=sys.stderr)
    if isinstance(source, Replay) and source.stale:
        print(f"{source.staleness()} `fresh` is false for them.", file=sys.stderr)
    if source.has_fields and kind == ".npy":
        print("For all else that the reports hold, write .npz or .mat.", file=sys.stderr)


class _Batch:
    def __init__(
        self, decoder: Decoder, reports: Reports, uplink: Channels | None, options: dict[str, Any]
    ) -> None:
        self._fusion = decoder.fusion(reports, uplink, options)
        self._decoder, self._reports = decoder, reports
        codec, self.has_fields = decoder.reader(reports).codec, any(reports.header)
        self.shape = len(reports), codec.subbands, codec.panel.ports, reports.layers

    def write_npy(self, file: BinaryIO, progress: Progress) -> None:
        file.write(npy.header_bytes(self.shape, np.dtype(np.complex64)))
        for number, csi in enumerate(self._decoder.read_chunks(self._reports)):
            file.write(self._fusion(csi, number * CHUNK_REPORTS).precoders.tobytes())
            progress(len(csi.rank))

    def arrays(self, progress: Progress) -> dict[str, Any]:
        return self._fusion(self._decoder.read(self._reports)).arrays()


def _for_matlab(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As doubles, since its integers round in every sum, and without hiding its function `rank`."""
    return {"ri" if name == "rank" else name: array.astype(float) for name, array in arrays.items()}
