"""Finished drops in a folder, so that a run can go on where it stopped."""

import hashlib
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from csilink.formats.files import atomic_write
from csilink_sim.drop import Drop

# Raise it with any change to what a drop gives.
_FORMAT = 1


class KeptResult(NamedTuple):
    """A result's file, named by a hash of all that decides it. None keeps nothing."""

    file: Path | None

    @classmethod
    def of(cls, folder: Path | None, drop: Drop, *rest: object) -> Self:
        """`rest` goes in by its `repr`. Channels are told apart by their gains and a sample."""
        if folder is None:
            return cls(None)
        digest = hashlib.sha256(repr((_FORMAT, version("csilink"), drop.number, rest)).encode())
        # Rounded, since the last bits of a product depend on the number of threads.
        digest.update(np.rint(100 * np.log10(drop.gains[:, 0] + 1e-30)).astype(int).tobytes())
        samples = (drop.served(slice(0, 1), range(2), read) for read in (drop.read, drop.estimates))
        for values in map(np.ravel, samples):
            sizes = abs(values).astype(float)
            sums = sizes.sum(), sizes[::2].sum(), abs(np.diff(values)).sum(dtype=float)
            digest.update(" ".join(f"{one:.3e}" for one in sums).encode())
        return cls(folder / f"drop-{drop.number}-{digest.hexdigest()[:20]}.json")

    def get(self, work: Callable[[], Any]) -> Any:
        """What the file holds, or else the result of `work`, as JSON gives it back."""
        if self.file and self.file.exists():
            try:
                return orjson.loads(self.file.read_bytes())
            except orjson.JSONDecodeError:
                pass  # A damaged file is made again.
        stored = orjson.dumps(work(), option=orjson.OPT_SERIALIZE_NUMPY)
        if self.file:
            with atomic_write(self.file) as stream:
                stream.write(stored)
        return orjson.loads(stored)
