"""Files as the field's tools save them."""

import struct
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


def save_oai(folder, channel, frame, slot, time_us=None, fft=1024, shift=0):
    """As OpenAirInterface's UE records a channel (resource block, rx, tx) of whole numbers.

    Between the blocks' first subcarriers lie other numbers. So they do where the UE's interpolation
    leaves its remains: at the centre of an odd band, and at the end of the row before.
    """
    blocks, rx, ports = channel.shape
    rows = np.zeros((rx, ports, fft + 32), np.complex64)
    if blocks % 2 and channel.any():
        rows[..., np.arange(shift - 6, shift + 6)] = 77
    for block in np.flatnonzero(channel.any(axis=(1, 2))):
        first = (fft - 6 * blocks + 12 * block) % fft + shift
        rows[..., first : first + 12] = 99j
        rows[..., first] = channel[block]
    header = struct.pack("<5i", frame, slot, *rows.shape)
    name, time = ("H", b"") if time_us is None else (f"H_{time_us}", struct.pack("<q", time_us))
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}_f{frame}_s{slot}.bin"
    file.write_bytes(header + time + rows.view(np.float32).astype("<i2").tobytes())
    return file


def whole(channels):
    """In whole numbers, as a receiver of 16 bits has them."""
    return np.round(4000 * channels / abs(channels).max(axis=(1, 2, 3), keepdims=True))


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
