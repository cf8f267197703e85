"""The command: how soon it starts, and a large file on one core and on two."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import CORES, channels, figure, markdown, pinned, times
from csilink.formats import npy

SOME, MANY, TURNS = 2_000, 200_000, 2
# An evaluation runs the baselines too, and gets fewer.
EVALUATED = 40_000
PANEL = ("--panel", "8x4")
# A small parent, since a child's peak memory starts from its parent's.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def run() -> None:
    some = channels(SOME)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (1, SOME, EVALUATED, MANY):
            with (folder / f"{count}.npy").open("wb") as file:
                file.write(npy.header_bytes((count, *some.shape[1:]), some.dtype))
                for start in range(0, count, SOME):
                    file.write(some[: count - start].tobytes())
        _start(folder)
        _large(folder)


def _encode(folder: Path, count: int) -> list[object]:
    return ["encode", folder / f"{count}.npy", *PANEL, "-o", folder / f"{count}.json"]


def _decode(folder: Path, count: int) -> list[object]:
    return ["decode", folder / f"{count}.json", "-o", folder / "precoders.npy"]


def _start(folder: Path) -> None:
    fresh = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    encode, decode = _encode(folder, 1), _decode(folder, 1)
    found = {
        "the first `encode` after installing": measure(encode, 1, fresh),
        "the first `decode`": measure(decode, 1, fresh),
        "`encode`, one report": min(measure(encode, 1, fresh) for _ in range(3)),
        f"`encode`, {SOME:,} reports": measure(_encode(folder, SOME), 1, fresh),
        "`decode`, one report": min(measure(decode, 1, fresh) for _ in range(3)),
        "`--help`": min(measure(["--help"], 1) for _ in range(3)),
    }
    markdown([
        {"On one core": name, "CPU seconds": figure(used.cpu_seconds), "MB": figure(used.peak_mb)}
        for name, used in found.items()
    ])  # fmt: skip


def _large(folder: Path) -> None:
    def evaluate(folder: Path, count: int) -> list[object]:
        return ["evaluate", folder / f"{count}.npy", *PANEL, "--model", "universal"]

    rows = []
    for command, count in ((_encode, MANY), (_decode, MANY), (evaluate, EVALUATED)):
        measure(command(folder, SOME), 1)
        words = command(folder, count)
        turns = [[measure(words, cores) for cores in (1, 2)] for _ in range(TURNS)]
        one, two = map(min, zip(*turns, strict=True))
        rows.append({
            "A large file": f"`{words[0]}`, {count:,} reports",
            "One core, s": figure(one.seconds),
            "Two, s": figure(two.seconds),
            "Speed-up": times(one.seconds / two.seconds),
            "One core, MB": figure(one.peak_mb),
            "Two, MB": figure(two.peak_mb),
        })  # fmt: skip
    markdown(rows)


def measure(words: Sequence[object], cores: int, settings: dict[str, str] | None = None) -> Usage:
    command = [
        sys.executable,
        "-c",
        _MEASURE,
        sys.executable,
        "-m",
        "csilink_cli",
        *map(str, words),
    ]
    with pinned(*CORES[:cores]):
        done = subprocess.run(command, env=os.environ | (settings or {}), capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return Usage(*np.array(done.stdout.split(), float))
