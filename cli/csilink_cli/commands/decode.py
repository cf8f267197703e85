"""`csilink decode`."""

import math
import sys
from typing import Any

import numpy as np

from csilink import Decoder, Reports
from csilink.errors import FileError
from csilink.formats import npy
from csilink.formats.files import atomic_write
from csilink.link import Csi
from csilink.registry import Catalog
from csilink_cli.arguments import Decode
from csilink_cli.common import check_outputs, model_folders, progress

# MATLAB reads no larger variable from a v5 file.
_MAT_BYTES = 1 << 31


def run(args: Decode) -> None:
    check_outputs([args.output], [args.file, *model_folders([args.model])])
    kind = args.output.suffix.lower()
    if kind not in (".npy", ".npz", ".mat"):
        raise FileError(f"Precoders are written as .npy, .npz or .mat, and not as {args.output}.")
    reports = Reports.load(args.file)
    decoder = Decoder(Catalog([args.model] if args.model else []), args.panel)
    chunks, shape = decoder.decode_chunks(reports), decoder.shape(reports)
    with atomic_write(args.output) as stream, progress(len(reports), "Decoding") as bar:
        if kind == ".mat":
            from scipy.io import savemat

            if 8 * math.prod(shape) >= _MAT_BYTES:
                raise FileError("These precoders are over the 2 GiB of a .mat file. Write .npy.")
            arrays = _arrays(decoder.read(reports))
            savemat(stream, {"W": arrays.pop("precoders"), **_for_matlab(arrays)}, oned_as="column")
        elif kind == ".npz":
            np.savez(stream, **_arrays(decoder.read(reports)))
        else:
            stream.write(npy.header_bytes(shape, np.dtype(np.complex64)))
            for chunk in chunks:
                stream.write(chunk.tobytes())
                bar.update(len(chunk))
    print(f"{args.output}: precoders (report, subband, tx, layer) = {shape}", file=sys.stderr)
    if reports.cqi and kind == ".npy":
        print("For their ranks and CQIs too, write .npz or .mat.", file=sys.stderr)


def _arrays(csi: Csi) -> dict[str, Any]:
    return {name: array for name, array in vars(csi).items() if array is not None}


def _for_matlab(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As doubles, since its integers round in every sum, and without hiding its function `rank`."""
    return {"ri" if name == "rank" else name: array.astype(float) for name, array in arrays.items()}
