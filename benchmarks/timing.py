"""Time jobs in turn, so that a drift in the machine falls on all of them alike."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from csilink.formats.tables import tabulate
from csilink.panel import Panel
from csilink_train.data.paths import centres
from csilink_train.data.sets import stored


def channels(count: int) -> np.ndarray:
    """Fresh variations of ray-traced links at sites that no model trained on."""
    links, rng = stored("sample"), np.random.default_rng(0)
    parts = [
        links.augmented(rng).channels(Panel(8, 4), centres(13)) for _ in range(0, count, len(links))
    ]
    return np.concatenate(parts)[:count]


def side_by_side(
    jobs: Mapping[str, Callable[[int], object]], turns: int, calls: int
) -> dict[str, np.ndarray]:
    """The seconds of each call. A job gets the call's number, and a turn of `calls` at a time."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(turns):
        for name, job in jobs.items():
            job(0)
            for number in range(turn * calls, (turn + 1) * calls):
                started = time.perf_counter()
                job(number)
                seconds[name].append(time.perf_counter() - started)
    return {name: np.array(values) for name, values in seconds.items()}


def show(title: str, rows: list[dict[str, str]]) -> None:
    print(f"\n{title}", tabulate(rows), sep="\n", flush=True)
