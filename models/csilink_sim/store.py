"""Finished results in a folder, so that a run can go on where it stopped."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson

from csilink.formats.files import atomic_write
from csilink_sim.drop import Drop, RaySum

# Raise it with any change to what a drop gives.
_FORMAT = 2


class Store:
    """The results of one drop of so many `steps`, each in a file. Without a folder, none is kept.

    A file is named by a hash of all that decides it: the channels, and the `repr` of `setup` and of
    its own key.
    """

    def __init__(self, folder: Path | None, drop: Drop, steps: int, setup: object) -> None:
        self._folder, self._name = folder, f"drop-{drop.number}"
        self._digest = hashlib.sha256(repr((_FORMAT, version("csilink"), setup)).encode())
        for part in _channels(drop, steps) if folder else ():
            self._digest.update(part)

    def get(self, keys: Sequence[object], work: Callable[[list[int]], Sequence[Any]]) -> list[Any]:
        """Each key's result, as JSON gives it. `work` makes the missing ones, by their indices."""
        files = [self._file(key) for key in keys]
        found = list(map(_kept, files))
        if missing := [index for index, one in enumerate(found) if one is None]:
            for index, result in zip(missing, work(missing), strict=True):
                stored = orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY)
                found[index] = orjson.loads(stored)
                if file := files[index]:
                    with atomic_write(file) as stream:
                        stream.write(stored)
        return found

    def _file(self, key: object) -> Path | None:
        digest = self._digest.copy()
        digest.update(repr(key).encode())
        return self._folder and self._folder / f"{self._name}-{digest.hexdigest()[:20]}.json"


def _kept(file: Path | None) -> Any:
    """None for a file that is missing or damaged."""
    try:
        return file and orjson.loads(file.read_bytes())
    except (FileNotFoundError, orjson.JSONDecodeError):
        return None


def _channels(drop: Drop, steps: int) -> Iterator[bytes]:
    """All of a file's values; or else what rays were drawn from, which the seed's phases tell.

    The sums of rays will not do, since their last bits depend on the number of threads.
    """
    if isinstance(read := drop.read, RaySum):
        yield repr((read.antennas, drop.first, f"{read.rays.gain_db.mean():.3f}")).encode()
        yield from (part.tobytes() for part in (read.rays.phase, read.frequencies, read.pace))
        return
    yield drop.gains.tobytes()
    for source in filter(None, (read, drop.estimates)):
        for step in range(steps):
            yield drop.served(slice(0, len(drop.gains)), range(step, step + 1), source).tobytes()
