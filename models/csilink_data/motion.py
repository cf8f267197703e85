"""A set's channels over time, as its UEs move in straight lines."""

from collections.abc import Iterator

import numpy as np

from csilink.errors import OptionError
from csilink.panel import Panel
from csilink_data import sets
from csilink_data.band import DRAWN_HZ, TRACED_HZ
from csilink_data.paths import UE_PANEL, Paths
from csilink_data.rays import Rays, wavelengths

_CHUNK_CHANNELS, _CHUNK_FREQUENCIES = 1024, 1 << 15


def moving_channels(
    name: str,
    links: sets.Lists,
    panel: Panel,
    frequencies: np.ndarray,
    seconds: np.ndarray,
    kmh: float,
) -> Iterator[np.ndarray]:
    """(link, step, frequency, rx, tx): a few whole links at a time, or a stretch of one.

    Each ray keeps its angles, delay and gain, and turns by its Doppler shift. Traced links keep
    their path loss, and the others have unit mean power, over their first stretch.
    """
    antennas, traced = sets.antennas(name, panel), name in sets.TRACED
    if isinstance(links, Paths):
        links = Rays.from_paths(links, np.random.default_rng(0))
        antennas = antennas if panel.polarisations == 2 else antennas._replace(ue=UE_PANEL)
    if not isinstance(links, Rays):
        raise OptionError(f"{name} keeps no rays, so its UEs cannot move. Those of uma can.")
    travelled = wavelengths(kmh, seconds, TRACED_HZ if traced else DRAWN_HZ)
    stretch = max(1, min(_CHUNK_CHANNELS, _CHUNK_FREQUENCIES // len(frequencies)))
    together = max(1, stretch // len(seconds))
    for start in range(0, len(links), together):
        some = links[start : start + together]
        gain = 10 ** (some.gain_db / 20)
        for first in range(0, len(seconds), stretch):
            channels = some.sum(antennas, frequencies, travelled[first : first + stretch])
            if not (traced or first):
                gain = np.mean(abs(channels) ** 2, axis=(1, 2, 3, 4)) ** -0.5
            yield channels * gain[:, None, None, None, None]
