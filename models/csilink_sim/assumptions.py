"""What a simulation takes its channels to be, since an array says none of it."""

import numpy as np

from csilink.errors import counted
from csilink_sim.links import Links
from csilink_sim.network import INDOOR_KMH, OUTDOOR_KMH, Network
from csilink_sim.settings import RunSettings


def network_assumptions(network: Network, settings: RunSettings) -> list[str]:
    """Sentences, each with the option that changes it."""
    speeds = f"UEs indoors move at {INDOOR_KMH:g} km/h, and the others at {OUTDOOR_KMH:g}"
    if network.kmh is not None:
        speeds = f"All UEs move at {network.kmh:g} km/h"
    traffic = f"A cell has {counted(settings.ues, 'UE')} in the mean (--ues), with full buffers."
    if settings.files:
        traffic = (
            f"A cell gets {settings.files_per_s:g} files of {settings.file_kb} kB a second, each "
            "for a new UE (--load, --files-per-s, --file-kb)."
        )
    srs = (
        f"Each fifth slot is the uplink's. A UE sounds {counted(settings.srs_antennas, 'antenna')} "
        f"(--srs-antennas) every {settings.srs_every * settings.period_ms} ms (--srs-every), with "
        f"up to {settings.ue_dbm:g} dBm (--ue-dbm). Reciprocity is exact."
    )
    return [
        f"A cell sends {network.power_dbm:.1f} dBm (--bs-dbm) on "
        f"{network.subbands * network.subband_khz / 1000:g} MHz (--subband-khz), in slots of "
        f"{settings.slot_ms:g} ms (--slot-ms). A UE's noise is {network.noise_dbm:.1f} dBm.",
        f"{speeds} (--kmh).",
        traffic,
        f"The UEs' estimates have {settings.pilot_db:g} dB more SNR than their SINR under full "
        "load (--pilot-db).",
        *[srs] * settings.tdd,
    ]


def cell_assumptions(links: Links, settings: RunSettings, powers: np.ndarray) -> list[str]:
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
    estimates = (
        "The UEs have the given estimates, and data goes through the truth (--truth)."
        if links.estimates
        else f"The channels are exact, and the UEs' estimates have {settings.pilot_db:g} dB more "
        "SNR than their links (--pilot-db)."
    )
    return [
        time,
        f"A subband is {links.subband_khz:g} kHz wide, so the band has "
        f"{links.geometry.subbands * links.subband_khz / 1000:g} MHz (--subband-khz).",
        cell,
        f"{noise} The links' own powers span {spread_db:.0f} dB.",
        estimates,
    ]
