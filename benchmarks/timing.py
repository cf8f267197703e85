"""Time jobs in turn, so that a drift in the machine falls on all of them alike."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from csilink.formats.tables import tabulate
from csilink.panel import Panel
from csilink_data.paths import centres
from csilink_data.rays import Antennas, Rays, wavelengths
from csilink_data.sets import stored

Job = Callable[[int], object]
CORES = sorted(os.sched_getaffinity(0))


def channels(count: int, frequencies: int = 13) -> np.ndarray:
    """Fresh variations of ray-traced links at sites that no model trained on."""
    links, rng = stored("sample"), np.random.default_rng(0)
    parts = [
        links.augmented(rng).channels(Panel(8, 4), centres(frequencies))
        for _ in range(0, count, len(links))
    ]
    return np.concatenate(parts)[:count]


def walking(ues: int, steps: int, panel: str = "8x4", subbands: int = 13) -> np.ndarray:
    """The same links at 3 km/h, every 5 ms: (step, ue, subband, rx, tx)."""
    rays = Rays.from_paths(stored("sample"), np.random.default_rng(0))
    antennas = Antennas.usual(Panel.of(panel))
    travelled = wavelengths(3, np.arange(steps) * 5e-3, 2e9)
    found = rays[np.arange(ues) % len(rays)].sum(antennas, centres(subbands), travelled)
    return np.ascontiguousarray(found.swapaxes(0, 1), np.complex64)


@contextmanager
def pinned(*cores: int) -> Iterator[None]:
    """Keep this thread, and the threads and processes that it starts, on these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def side_by_side(
    jobs: Mapping[str, Job], turns: int, calls: int, clock: Callable[[], float] = time.perf_counter
) -> dict[str, np.ndarray]:
    """The seconds of each call. A job gets the call's number, and a turn of `calls` at a time.

    Call 0 comes before all turns, and is not timed.
    """
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for job in jobs.values():
        job(0)
    for turn in range(turns):
        for name, job in jobs.items():
            for number in range(1 + turn * calls, 1 + (turn + 1) * calls):
                started = clock()
                job(number)
                seconds[name].append(clock() - started)
    return {name: np.array(values) for name, values in seconds.items()}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def times(ratio: float) -> str:
    return f"{figure(ratio)}×"


def markdown(rows: list[dict[str, str]]) -> None:
    """Print a table of docs/speed.md. A row may leave out columns of the first."""
    lines = [f"| {' | '.join(row.get(key, '') for key in rows[0])} |" for row in rows]
    rule = "|---" * len(rows[0]) + "|"
    print("", f"| {' | '.join(rows[0])} |", rule, *lines, sep="\n", flush=True)


def show(title: str, rows: list[dict[str, str]]) -> None:
    print(f"\n{title}", tabulate(rows), sep="\n", flush=True)
