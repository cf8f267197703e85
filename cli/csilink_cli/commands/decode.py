"""`csilink decode`."""

import math
import sys

import numpy as np

from csilink import Decoder, Reports
from csilink.errors import FileError
from csilink.formats import npy
from csilink.formats.files import atomic_write
from csilink.registry import Catalog
from csilink_cli.arguments import Decode
from csilink_cli.common import check_outputs, model_folders, progress

# MATLAB reads no larger variable from a v5 file.
_MAT_BYTES = 1 << 31


def run(args: Decode) -> None:
    check_outputs([args.output], [args.file, *model_folders([args.model])])
    kind = args.output.suffix.lower()
    if kind not in (".npy", ".mat"):
        raise FileError(f"Precoders are written as .npy or .mat, and {args.output} is neither.")
    reports = Reports.load(args.file)
    decoder = Decoder(Catalog([args.model] if args.model else []), args.panel)
    chunks, shape = decoder.decode_chunks(reports), decoder.shape(reports)
    with atomic_write(args.output) as stream, progress(len(reports), "Decoding") as bar:
        if kind == ".mat":
            from scipy.io import savemat

            if 8 * math.prod(shape) >= _MAT_BYTES:
                raise FileError("These precoders are over the 2 GiB of a .mat file. Write .npy.")
            savemat(stream, {"W": decoder.decode(reports)})
        else:
            stream.write(npy.header_bytes(shape, np.dtype(np.complex64)))
            for chunk in chunks:
                stream.write(chunk.tobytes())
                bar.update(len(chunk))
    print(f"{args.output}: precoders (report, subband, tx, layer) = {shape}", file=sys.stderr)
