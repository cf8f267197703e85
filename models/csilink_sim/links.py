"""The true channels of many UEs over time, from ray lists or from a user's own array."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from csilink.channel.observation import Geometry
from csilink.channel.timeline import Timeline
from csilink_data.paths import SUBBAND_HZ, centres
from csilink_data.rays import Antennas, Rays, wavelengths

CARRIER_HZ = 2e9
_SAMPLED_STEPS, _SAMPLED_LINKS = 4, 16


class Links(NamedTuple):
    """`read` takes ranges of links and steps, and gives complex64 (link, step, frequency, rx, tx).

    They keep their path loss, and are in the panel's own port order.
    """

    name: str
    ues: int
    steps: int
    geometry: Geometry
    read: Callable[[range, range], np.ndarray]

    @classmethod
    def of_rays(
        cls,
        name: str,
        rays: Rays,
        antennas: Antennas,
        subbands: int,
        subband_khz: float,
        kmh: float,
        steps: int,
        step_ms: int = 1,
    ) -> Self:
        """UEs that move straight on, with one channel a step and a subband."""
        frequencies = centres(subbands) * (subband_khz * 1e3 / SUBBAND_HZ)
        gains = 10 ** (rays.gain_db.astype(np.float32).reshape(-1, 1, 1, 1, 1) / 20)

        def read(links: range, some_steps: range) -> np.ndarray:
            some = slice(links.start, links.stop)
            travelled = wavelengths(kmh, np.array(some_steps) * (step_ms / 1000), CARRIER_HZ)
            return rays[some].sum(antennas, frequencies, travelled) * gains[some]

        geometry = Geometry(antennas.panel, tuple(range(subbands + 1)))
        return cls(f"{name} at {kmh:g} km/h", len(rays), steps, geometry, read)

    @classmethod
    def of_timeline(cls, name: str, timeline: Timeline, geometry: Geometry) -> Self:
        def read(links: range, steps: range) -> np.ndarray:
            runs = [steps] if steps.step == 1 else [range(step, step + 1) for step in steps]
            each = [one for run in runs for one in timeline.follow(links, run.start, run.stop)]
            return geometry.ordered(np.stack(each, axis=1))

        return cls(name, timeline.ues, timeline.steps, geometry._replace(order=None), read)

    def powers(self) -> np.ndarray:
        """Each link's mean power in an entry, from a few steps."""
        steps = range(0, self.steps, -(-self.steps // _SAMPLED_STEPS))
        starts = range(0, self.ues, _SAMPLED_LINKS)
        parts = (range(start, min(start + _SAMPLED_LINKS, self.ues)) for start in starts)
        return np.concatenate(
            [
                np.square(abs(self.read(part, steps)), dtype=float).mean(axis=(1, 2, 3, 4))
                for part in parts
            ]
        )
