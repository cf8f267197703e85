"""The true channels of many UEs over time, from ray lists or from a user's own array."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from csilink.calibration.array import CalibrationLike, load_calibration
from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, fit
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.channel.timeline import Timeline
from csilink.errors import ChannelError, OptionError, quote, require_whole
from csilink.panel import Panel
from csilink_data import clusters, sets
from csilink_data.band import DRAWN_HZ, SUBBAND_KHZ, Band
from csilink_data.rays import wavelengths
from csilink_sim.drop import RaySum, Read

SCENES = (*sets.DROPPED, "indoor")
_SAMPLED_STEPS, _SAMPLED_LINKS = 4, 16


class Links(NamedTuple):
    """So many `ues` for so many `steps`, from `of_scene` or `of_channels`.

    `read` takes ranges of links and steps, and gives complex64 (link, step, frequency, rx, tx).
    They keep their path loss, and are in the panel's own port order. `estimates` reads what the
    UEs make of them, if that is known.
    """

    name: str
    ues: int
    steps: int
    step_ms: int
    subband_khz: float
    geometry: Geometry
    read: Read
    estimates: Read | None = None

    @classmethod
    def of_scene(
        cls,
        scene: str = "uma",
        *,
        panel: str | Panel = clusters.PANEL,
        ues: int = 128,
        kmh: float = 3.0,
        ms: int = 600,
        step_ms: int = 1,
        subbands: int = DEFAULT_SUBBANDS,
        subband_khz: float = SUBBAND_KHZ,
        carrier_ghz: float = DRAWN_HZ / 1e9,
        seed: int = 0,
    ) -> Self:
        """Drops from Sionna, whose UEs move straight on, with one channel a step and a subband."""
        if scene not in SCENES:
            raise OptionError(f"{quote(scene)} is not a scene. Give {', '.join(SCENES)}.")
        require_whole(1, ues=ues, ms=ms, step_ms=step_ms, subbands=subbands)
        antennas = sets.antennas(scene, Panel.of(panel))
        rays = sets.draw(scene, ues, seed, carrier_hz=carrier_ghz * 1e9)
        pace = wavelengths(np.full(ues, kmh), step_ms / 1000, carrier_ghz * 1e9)
        read = RaySum(rays, antennas, Band(subbands, subband_khz).frequencies, pace)
        name = f"{scene} at {carrier_ghz:g} GHz and {kmh:g} km/h"
        geometry = Geometry(antennas.panel, (*range(subbands + 1),))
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
        calibration: CalibrationLike | None = None,
        truth: ArrayLike | Channels | None = None,
        name: str = "channels",
    ) -> Self:
        """An array (ue, time, subband, rx, tx), or what `read_channels(stream=True)` gives.

        step_ms: from one channel to the next, which no array says.
        model_subbands: the one count that the model takes, if it has one.
        calibration: the array's, or its file, for every model and codebook alike.
        truth: the channels that data goes through, where `channels` are the UEs' estimates.
        """
        require_whole(1, step_ms=step_ms)
        array = None if calibration is None else load_calibration(calibration)
        panel = panel or (array.panel if array else None)
        own = Panel.of(panel) if panel else None

        def reader(given: ArrayLike | Channels) -> tuple[Timeline, Geometry, Read]:
            timeline = Timeline.of(given)
            batch = timeline.channels.in_known_order() if array else timeline.channels
            geometry = fit(batch, own, model_subbands)

            def read(links: range, steps: range) -> np.ndarray:
                runs = [steps] if steps.step == 1 else [range(step, step + 1) for step in steps]
                each = [one for run in runs for one in timeline.follow(links, run.start, run.stop)]
                return geometry.ordered(np.stack(each, axis=1))

            return timeline, array.on(geometry) if array else geometry, read

        (timeline, geometry, read), estimates = reader(channels), None
        if truth is not None:
            estimates, (exact, _, read) = read, reader(truth)
            ours, theirs = ((t.ues, t.steps, *t.channels.shape[1:]) for t in (timeline, exact))
            if ours != theirs:
                raise ChannelError(f"The truth has the shape {theirs}, and the estimates {ours}.")
        ordered = geometry._replace(order=None)
        return cls(
            name, timeline.ues, timeline.steps, step_ms, subband_khz, ordered, read, estimates
        )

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
