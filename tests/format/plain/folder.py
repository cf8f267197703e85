"""A model folder: its manifest, tables and networks."""

import hashlib
import json

import numpy as np
import onnxruntime


def manifest(folder):
    found = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    for name, digest in found["files"].items():
        if hashlib.sha256((folder / name).read_bytes()).hexdigest() != digest:
            raise ValueError(f"{name} is not the manifest's")
    return found


def tables(file):
    """With integers widened, so that no sum overflows."""
    with np.load(file) as arrays:
        return {k: v.astype(np.int64) if v.dtype.kind in "iu" else v for k, v in arrays.items()}


def parts(z):
    """Real and imaginary parts in turn."""
    return np.ascontiguousarray(z, complex).view(float)


def network(file):
    """A function from a batch of real inputs to complex outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    return lambda x: session.run(["output"], {"input": np.float32(x)})[0].view(np.complex64)
