"""FTP model 1: files arrive at random, each for a new UE."""

import math

import numpy as np

from csilink.channel.observation import Geometry
from csilink_sim.drop import Drop
from csilink_sim.feedback import Feedback
from csilink_sim.play import DropRun
from csilink_sim.settings import RunSettings

# The run that finds a load's rate has a drop of its own, with so many files for each cell.
TRIAL_DROP, TRIAL_FILES = 2**31, 40
_SETTLING_MS, _LONGEST_TRIAL_MS = 200, 60_000


def arrivals(number: int, files_per_s: float, ms: int, seed: int) -> np.ndarray:
    """The times of one drop's files, in ms: a Poisson process, given its mean count."""
    rng = np.random.default_rng([seed, number, *b"files"])
    return np.sort(rng.uniform(0, ms, max(1, round(files_per_s * ms / 1000))))


def rate_for_load(drop: Drop, scheme: Feedback, geometry: Geometry, settings: RunSettings) -> float:
    """The files a second and cell with which a scheme has the load of `settings`.

    Files join whenever too few cells have one, until the drop has no more UEs. That holds the load
    from the start, and the rate is what joins after the first quarter.
    """
    assert settings.load
    (ues, cells), steps = drop.gains.shape, _LONGEST_TRIAL_MS // settings.step_ms
    run, load, first = DropRun(drop, [scheme], geometry, settings, steps), settings.load / 100, 0
    (one,), wanted = run.contenders, load * cells
    for step in range(steps):
        if run.joined == ues:
            break
        if not step * settings.step_ms % settings.period_ms:
            waiting = np.isinf(one.finished_ms[: run.joined])
            busy = len(set(drop.cells[: run.joined, 0][waiting]))
            run.admit(min(max(math.ceil(wanted - busy), 0), ues - run.joined), step)
            # A cell also waits for reports and for HARQ, so more must have a file than send.
            wanted += (
                (load - one.stations.activity.mean()) * cells * settings.period_ms / _SETTLING_MS
            )
            wanted = min(wanted, cells)
        if not first and ues / 4 <= run.joined < ues:
            first = run.joined
            run.restart_counts()
        run.step(step)
    busy_s = max(one.counts.busy_slots, 1) * settings.slot_ms / settings.downlink_share / 1000
    return float(f"{load * max(run.joined - first, 1) / busy_s:.3g}")
