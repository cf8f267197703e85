"""HDF5 files, which MATLAB's v7.3 files are too."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from csilink.reading.nested import Value
from csilink.reading.stored import Stored, numeric


def variables(file: Path) -> Iterator[tuple[str, Value]]:
    """Every dataset by its path. MATLAB keeps what its cells refer to under `#refs#`."""
    root = h5py.File(file, rdcc_nbytes=1 << 27, rdcc_nslots=100_003, locking=False)
    names: list[str] = []
    root.visit(names.append)
    for name in names:
        if not name.startswith("#") and isinstance(root[name], h5py.Dataset):
            yield name, _value(root, name)


def _value(group: Any, name: Any) -> Value:
    item = group[name]
    if isinstance(item, h5py.Group):
        return {field: partial(_value, item, field) for field in item}
    if h5py.check_ref_dtype(item.dtype):
        return [partial(_value, item.file, reference) for reference in item[...].ravel()]
    if not item.shape or item.attrs.get("MATLAB_class") in (b"char", b"logical"):
        return None
    if "MATLAB_empty" in item.attrs:
        return Stored((0, 0), False, item.__getitem__)
    if "MATLAB_class" not in item.attrs and "OCTAVE_NEW_FORMAT" not in item.parent.attrs:
        return numeric(item.shape, item.dtype, item.__getitem__)
    # Column-major arrays are written with their axes reversed.
    return numeric(item.shape[::-1], item.dtype, lambda box: item[box[::-1]].T)
