"""The UEs' end of a stream."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from csilink.adaptation.options import Options, RankLike
from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, Observation, observe
from csilink.channel.ports import PortOrder
from csilink.errors import ChannelError, OptionError, is_whole, quote
from csilink.formats.per_report import PerReportLike, largest
from csilink.formats.reports import Reports
from csilink.link import Encoder
from csilink.plan import Plan
from csilink.streams.masks import ue_mask
from csilink.streams.writer import Writer
from csilink.tracking.predict import Predictor

MAX_AHEAD = 32
_NUMBERS = int, float, np.integer, np.floating


class StepOptions(Options, total=False):
    """Those of `Encoder.encode`, and how many periods to predict."""

    bits: PerReportLike | None
    rank: RankLike
    effort: int
    ports: PortOrder
    subbands: int | None
    subband_size: int | None
    ahead: float


class Sender:
    """Encodes the same UEs once a period. A call that is refused changes nothing."""

    def __init__(
        self, encoder: Encoder, refresh: int | None = None, **options: Unpack[StepOptions]
    ) -> None:
        self._encoder, self._options, self._writer = encoder, _known(options), Writer(refresh)
        # Those of the first step, which all others must share.
        self._shape: tuple[int, ...] = ()
        self._geometry: Geometry | None = None
        self._predictor: Predictor | None = None

    @property
    def steps(self) -> int:
        """How many have been encoded, which is the next one's number."""
        return self._writer.steps

    def encode(self, channels: ArrayLike | Channels, **options: Unpack[StepOptions]) -> Reports:
        """The next step's reports. Options hold for this step alone.

        channels: complex (ue, frequency, rx, tx), of one shape at every step. All zero is idle.
        """
        return self.send(*self.plan(channels, **options))

    def plan(
        self, channels: ArrayLike | Channels, **options: Unpack[StepOptions]
    ) -> tuple[Plan, float]:
        """All of `encode` but the work: the arguments of `send`, checked."""
        told = self._options | _known(options)
        if "max_rank" not in options and not isinstance(options.get("rank", "auto"), str):
            told.pop("max_rank", None)
        ahead, batch = told.pop("ahead", 0.0), Channels.of(channels)
        if self._shape not in ((), batch.shape):
            raise ChannelError(
                f"This stream's channels have the shape {self._shape}, and not "
                f"{batch.shape}. A UE that has left is an all-zero channel."
            )
        if not len(batch):
            raise ChannelError("A stream needs at least one UE.")
        grouping = (told.pop(name, None) for name in ("ports", "subbands", "subband_size"))
        plan = self._encoder.plan(batch.told(*grouping), **told)
        if self._geometry not in (None, plan.geometry):
            raise OptionError("A stream keeps the port order and the subbands of its first step.")
        return plan, float(ahead)

    def bytes_for(self, plan: Plan, ahead: float) -> int:
        """About what this sender holds from that step on."""
        held = Writer.bytes_for(plan.codec, len(plan.channels), largest(plan.request.rank))
        predicts = self._predictor or needs_predictor(plan, ahead)
        return held + (Predictor.bytes_for(plan.channels.shape) if predicts else 0)

    def send(self, plan: Plan, ahead: float) -> Reports:
        estimates = plan.channels.chunk(0, len(plan.channels))
        if self._predictor is None and needs_predictor(plan, ahead):
            self._predictor = Predictor(estimates.shape, plan.geometry.panel)
        aheads = [ahead + period for period in range(self._writer.periods(plan.codec))]
        seen = foresee(self._predictor, estimates, plan, aheads)
        reports = self._writer.write(plan, seen, plan.adaptation.noise(estimates))
        self._shape, self._geometry = plan.channels.shape, plan.geometry
        return reports

    def lost(self, mask: ArrayLike, ago: int = 0) -> None:
        """The BS's NACKs, for the reports of `ago` steps before the last that was encoded.

        Those UEs go on from what the BS has; or afresh, if `ago` is over 8.
        """
        if not is_whole(ago) or ago < 0:
            raise OptionError(f"ago is a number of steps from 0 up, not {quote(ago)}.")
        chosen = ue_mask(mask, self._shape[0] if self._shape else np.size(mask), "lost")
        if ago >= self.steps and chosen.any():
            raise OptionError(f"No report is {quote(ago)} steps old: {self.steps} were encoded.")
        self._writer.lost(chosen, ago)

    def restart(self, mask: ArrayLike = True) -> None:
        """Forget these UEs, or all: their places go to new ones, or the BS has lost its state."""
        if self._shape:
            chosen = ue_mask(mask, self._shape[0], "restart")
            self._writer.restart(chosen)
            if self._predictor:
                self._predictor.restart(chosen)


def needs_predictor(plan: Plan, ahead: float) -> bool:
    return bool(ahead) or plan.codec.periods > 1 or plan.adaptation.denoise_snr_db is not None


def foresee(
    predictor: Predictor | None, estimates: np.ndarray, plan: Plan, aheads: Sequence[float]
) -> list[Observation]:
    """Observe the channels so many periods after the estimates. Without a predictor, these."""
    geometry, rank = plan.geometry, largest(plan.request.rank)
    if predictor is None:
        return [observe(estimates, geometry, rank)]
    future = predictor.step(geometry.ordered(estimates), plan.adaptation.denoise_snr_db, aheads)
    return [observe(channels, geometry._replace(order=None), rank) for channels in future]


def check_periods(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, _NUMBERS) or not 0 <= value <= MAX_AHEAD:
        raise OptionError(f"{name} is from 0 to {MAX_AHEAD} periods, not {quote(value)}.")
    return float(value)


def _known(options: StepOptions) -> dict[str, Any]:
    if unknown := options.keys() - StepOptions.__optional_keys__:
        known = ", ".join(sorted(StepOptions.__optional_keys__))
        raise OptionError(f"{quote(min(unknown))} is no option of a step. Those are {known}.")
    check_periods(options.get("ahead", 0), "ahead")
    return dict(options)
