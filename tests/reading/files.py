"""Files as the field's tools save them."""

from itertools import count

import h5py
import numpy as np
from scipy.io import savemat


def save_npy(file, array):
    with file.open("wb") as stream:
        np.save(stream, array)


def save_npz(file, **arrays):
    with file.open("wb") as stream:
        np.savez_compressed(stream, **arrays)


def save_hdf5(file, **arrays):
    with h5py.File(file, "w") as root:
        root.update({name.replace("__", "/"): array for name, array in arrays.items()})


def save_v73(file, **variables):
    """As MATLAB does: behind a text header, with axes reversed and parts as fields.

    A dict is a struct, and a list a cell, whose contents lie under `#refs#`.
    """

    def store(group, name, value):
        if isinstance(value, dict):
            stored, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                store(stored, field, inner)
        elif isinstance(value, list):
            refs = group.file.require_group("#refs#")
            cells = [[store(refs, next(names), inner).ref] for inner in value]
            stored, kind = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        else:
            array = np.atleast_2d(value).T
            array = fields(array) if array.dtype.kind == "c" else array
            stored, kind = group.create_dataset(name, data=array, compression="gzip"), "double"
        stored.attrs["MATLAB_class"] = np.bytes_(kind)
        return stored

    names = map(str, count())
    with h5py.File(file, "w", userblock_size=512) as root:
        for name, value in variables.items():
            store(root, name, value)
    with file.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_v5(file, compressed=False, **variables):
    """A dict is a struct, and a list a cell."""

    def stored(value):
        if isinstance(value, list):
            return np.fromiter(map(stored, value), object)
        return {k: stored(v) for k, v in value.items()} if isinstance(value, dict) else value

    savemat(file, stored(variables), appendmat=False, do_compression=compressed)


def fields(array):
    return np.rec.fromarrays([array.real, array.imag], [("real", "f8"), ("imag", "f8")])


def across(channels):
    """Ports running along each row from the bottom."""
    return channels.reshape(*channels.shape[:3], 8, 4).swapaxes(-1, -2).reshape(channels.shape)


def down(channels):
    return channels.reshape(*channels.shape[:3], 8, 4)[..., ::-1].reshape(channels.shape)


LAYOUTS = {
    "deepmimo": lambda h: across(h).transpose(0, 2, 3, 1),
    "sionna": lambda h: down(h).reshape(8, 3, 2, 13, 4, 32).transpose(0, 4, 1, 5, 2, 3),
    "matlab": lambda h: down(h).transpose(1, 0, 2, 3),
    "quadriga": lambda h: h.transpose(2, 3, 1, 0),
}
