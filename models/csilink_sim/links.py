"""The true channels of many UEs over time, from ray lists or from a user's own array."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, fit
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.channel.timeline import Timeline
from csilink.errors import OptionError, quote, require_whole
from csilink.panel import Panel
from csilink_data import clusters, sets
from csilink_data.band import DRAWN_HZ, SUBBAND_KHZ, Band
from csilink_data.rays import Rays, wavelengths

SCENES = (*sets.DROPPED, "indoor")
_SAMPLED_STEPS, _SAMPLED_LINKS = 4, 16


class Links(NamedTuple):
    """So many `ues` for so many `steps`, from `of_scene` or `of_channels`.

    `read` takes ranges of links and steps, and gives complex64 (link, step, frequency, rx, tx).
    They keep their path loss, and are in the panel's own port order.
    """

    name: str
    ues: int
    steps: int
    step_ms: int
    subband_khz: float
    geometry: Geometry
    read: Callable[[range, range], np.ndarray]

    @classmethod
    def of_scene(
        cls,
        scene: str = "uma",
        *,
        panel: str | Panel = clusters.PANEL,
        ues: int = 128,
        kmh: float = 3.0,
        ms: int = 300,
        step_ms: int = 1,
        subbands: int = DEFAULT_SUBBANDS,
        subband_khz: float = SUBBAND_KHZ,
        seed: int = 0,
    ) -> Self:
        """Drops from Sionna, whose UEs move straight on, with one channel a step and a subband."""
        if scene not in SCENES:
            raise OptionError(f"{quote(scene)} is not a scene. Give {', '.join(SCENES)}.")
        require_whole(1, ues=ues, ms=ms, step_ms=step_ms, subbands=subbands)
        antennas = sets.antennas(scene, Panel.of(panel))
        rays = sets.make(scene, ues=ues, seed=seed, moving=True)
        assert isinstance(rays, Rays)
        frequencies = Band(subbands, subband_khz).frequencies
        gains = 10 ** (rays.gain_db.astype(np.float32).reshape(-1, 1, 1, 1, 1) / 20)

        def read(links: range, steps: range) -> np.ndarray:
            some = slice(links.start, links.stop)
            travelled = wavelengths(kmh, np.array(steps) * (step_ms / 1000), DRAWN_HZ)
            return rays[some].sum(antennas, frequencies, travelled) * gains[some]

        name, geometry = (
            f"{scene} at {kmh:g} km/h",
            Geometry(antennas.panel, (*range(subbands + 1),)),
        )
        return cls(name, ues, ms // step_ms, step_ms, subband_khz, geometry, read)

    @classmethod
    def of_channels(
        cls,
        channels: ArrayLike | Channels,
        *,
        panel: str | Panel | None,
        step_ms: int,
        subband_khz: float = SUBBAND_KHZ,
        model_subbands: int | None = None,
        name: str = "channels",
    ) -> Self:
        """An array (ue, time, subband, rx, tx), or what `read_channels(stream=True)` gives.

        step_ms: from one channel to the next, which no array says.
        model_subbands: the one count that the model takes, if it has one.
        """
        require_whole(1, step_ms=step_ms)
        timeline = Timeline.of(channels)
        geometry = fit(timeline.channels, Panel.of(panel) if panel else None, model_subbands)

        def read(links: range, steps: range) -> np.ndarray:
            runs = [steps] if steps.step == 1 else [range(step, step + 1) for step in steps]
            each = [one for run in runs for one in timeline.follow(links, run.start, run.stop)]
            return geometry.ordered(np.stack(each, axis=1))

        ordered = geometry._replace(order=None)
        return cls(name, timeline.ues, timeline.steps, step_ms, subband_khz, ordered, read)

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
