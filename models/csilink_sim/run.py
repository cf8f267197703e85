"""`simulate`: what `csilink simulate` runs."""

import math
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from csilink.errors import ChannelError, OptionError, counted
from csilink.registry import ModelLike, load_model
from csilink_sim.assumptions import assumptions
from csilink_sim.counts import Counts
from csilink_sim.lineup import line_up
from csilink_sim.links import Links
from csilink_sim.results import Simulation
from csilink_sim.settings import CellSettings, RunSettings
from csilink_sim.summary import compare, result

# Drops run side by side up to so many channel entries, since the predictor keeps dozens of each.
_BATCH_ENTRIES = 1 << 19


def simulate(
    links: Links,
    cell: CellSettings | None = None,
    models: Sequence[ModelLike | None] = (None,),
    bits: Sequence[int] = (),
    baselines: bool = True,
) -> Simulation:
    """Run each model at each of `bits`, beside the codebooks and the bounds.

    Each run of `cell.ues` links is a drop. The first third of the time is a warm-up.
    """
    settings = RunSettings.of(cell or CellSettings.checked(), links.step_ms, links.subband_khz)
    drops, duration_ms = links.ues // settings.ues, links.steps * settings.step_ms
    if drops < 2:
        raise OptionError(
            f"An interval needs two drops of {counted(settings.ues, 'UE')}, and the channels have "
            f"{counted(links.ues, 'link')}. Give fewer UEs a drop (--ues)."
        )
    warm_up_ms = duration_ms // settings.period_ms // 3 * settings.period_ms
    if warm_up_ms <= settings.delay_ms:
        raise OptionError(
            f"{duration_ms} ms are too short: no report would arrive in the first third, which is "
            f"the warm-up. Give at least {3 * (settings.late_periods + 1) * settings.period_ms} ms."
        )
    rows = line_up(list(map(load_model, models)), bits, baselines, links.geometry, settings)
    powers = links.powers()[: drops * settings.ues]
    if not powers.any():
        raise ChannelError("Every channel is all zero, so there is nothing to send.")
    median = np.median(powers[powers > 0])
    gain = 1 / (settings.noise_power or median / 10 ** (settings.snr_db / 10))
    entries = settings.ues * math.prod(links.read(range(1), range(1)).shape)
    step, parts = max(1, _BATCH_ENTRIES // entries), []
    # Only now, since this starts Sionna.
    from csilink_sim.cells import Drops, run

    with tqdm(
        total=drops * duration_ms,
        desc="Simulating",
        unit="slot",
        delay=2,
        mininterval=0.5,
        leave=False,
    ) as bar:
        for first in range(0, drops, step):
            some = Drops(
                links, range(first, min(first + step, drops)), settings, gain**0.5, gain * powers
            )
            parts.append(run(some, [row.scheme for row in rows], warm_up_ms, bar.update))
    counts = Counts(*(np.concatenate(sums, axis=1) for sums in zip(*parts, strict=True)))
    counted_ms = duration_ms - warm_up_ms
    results = [
        result(row, Counts(*sums), counted_ms, settings.period_ms)
        for row, *sums in zip(rows, *counts, strict=True)
    ]
    gains, matches = compare(results, counts.bits.sum(axis=2))
    return Simulation(
        channels=links.name,
        panel=str(links.geometry.panel),
        subbands=links.geometry.subbands,
        drops=drops,
        median_snr_db=10 * np.log10(gain * median),
        warm_up_ms=warm_up_ms,
        counted_ms=counted_ms,
        settings=settings,
        assumed=assumptions(links, settings, powers),
        results=results,
        gains=gains,
        matches=matches,
    )
