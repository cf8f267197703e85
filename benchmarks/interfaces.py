"""Each codec through Python, the CLI and HTTP, from one report to many."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import channels, show
from csilink import Decoder, Encoder
from csilink.client import Client
from csilink_cli.processes import service

SIZES = (1, 32, 1024, 100_000)
MODELS = ("urban-8x4", "paper", "etype2-c3-8x4", "type1-8x4")
SEARCHING = ("urban-8x4", "etype2-c3-8x4")
# The largest size is left out where encoding it would take longer than this.
LONGEST_S = 10.0
CSILINK = [sys.executable, "-m", "csilink_cli"]
# Run by a small parent, since a child's peak memory starts from its parent's.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run() -> None:
    every = channels(SIZES[-1])
    with (
        tempfile.TemporaryDirectory() as name,
        service("ue") as ue,
        service("bs") as bs,
        Client(ue.url) as ue_client,
        Client(bs.url) as bs_client,
    ):
        ue.wait_for()
        bs.wait_for()
        folder = Path(name)
        for size in SIZES:
            np.save(folder / f"{size}.npy", every[:size])
        rows = []
        for model, rank, effort in product(MODELS, (1, 4), (0, 1)):
            if (effort and model not in SEARCHING) or rank > Encoder.load(model).codec.max_rank:
                continue
            options = {"model": model, "rank": rank, "effort": effort}
            rows += _case(every, options, folder, ue_client, bs_client)
        show("Milliseconds to encode / decode so many reports; the CLI's include its start", rows)
        help_s = _best(partial(_command, "--help"), 5)
        print(f"\ncsilink --help: {help_s:.2f} s")
        for size in SIZES[2:]:
            command = [*CSILINK, "encode", folder / f"{size}.npy", "-o", folder / "reports.json"]
            peak_kb = subprocess.check_output(
                [sys.executable, "-c", _PEAK, *command], stderr=subprocess.DEVNULL
            )
            print(f"csilink encode, {size:,} reports: {int(peak_kb) / 1e3:.0f} MB at the peak")


def _case(
    every: np.ndarray, options: dict[str, Any], folder: Path, ue: Client, bs: Client
) -> list[dict[str, str]]:
    model, rank, effort = options.values()
    encode = partial(Encoder.load(model).encode, rank=rank, effort=effort)
    flags = [f"--{name}={value}" for name, value in options.items()]
    title, file = f"{model}, rank {rank}, effort {effort}", folder / "reports.json"
    rows = {way: {"case": title, "through": way} for way in ("Python", "HTTP", "CLI")}
    each_s = _best(partial(encode, every[:32]), 2) / 32
    for size in (size for size in SIZES if size * each_s < LONGEST_S):
        some, repeats = every[:size], 9 if size <= 32 else 1
        reports = encode(some)
        jobs = {
            "Python": (partial(encode, some), partial(Decoder.load(model).decode, reports)),
            "HTTP": (partial(ue.encode, some, **options), partial(bs.decode, reports)),
            "CLI": (
                partial(_command, "encode", folder / f"{size}.npy", "-o", file, *flags),
                partial(_command, "decode", file, "-o", folder / "precoders.npy"),
            ),
        }
        for way, pair in jobs.items():
            times = (1e3 * _best(job, 1 if way == "CLI" else repeats) for job in pair)
            rows[way][f"{size:,}"] = " / ".join(
                f"{ms:.2f}" if ms < 10 else f"{ms:.0f}" for ms in times
            )
    return list(rows.values())


def _command(*arguments: object) -> None:
    subprocess.run([*CSILINK, *map(str, arguments)], check=True, capture_output=True)


def _best(job: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - started)
    return min(seconds)
