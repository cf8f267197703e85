"""What a simulation takes its channels to be, since an array says none of it."""

import numpy as np

from csilink.errors import counted
from csilink_sim.links import Links
from csilink_sim.settings import RunSettings


def assumptions(links: Links, settings: RunSettings, powers: np.ndarray) -> list[str]:
    """Sentences, each with the option that changes it. `powers` are those of the links in use."""
    time = f"Each link has {counted(links.steps, 'channel')}, {links.step_ms} ms apart (--step-ms)."
    if links.step_ms > 1:
        time += " A channel does not age until the next, which flatters throughput."
    cell = (
        f"The first {len(powers):,} of {counted(links.ues, 'link')} are UEs of one cell, "
        f"{settings.ues} to a drop (--ues)."
    )
    if dead := int(np.count_nonzero(powers == 0)):
        cell += f" All-zero links count as UEs that get nothing: {dead:,} here."
    spread_db = 10 * np.log10(powers.max() / powers[powers > 0].min())
    noise = (
        f"The noise leaves the median link {settings.snr_db:g} dB (--snr-db, --noise-power)."
        if settings.noise_power is None
        else f"The noise has the power {settings.noise_power:g}, and the BS 1 (--noise-power)."
    )
    return [
        time,
        f"A subband is {links.subband_khz:g} kHz wide, so the band has "
        f"{links.geometry.subbands * links.subband_khz / 1000:g} MHz (--subband-khz).",
        cell,
        f"{noise} The links' own powers span {spread_db:.0f} dB.",
        f"The channels are exact, and the UEs' estimates have {settings.pilot_db:g} dB more SNR "
        "than their links (--pilot-db).",
    ]
