"""The UE's end of the link."""

from typing import Literal, Self, Unpack

from numpy.typing import ArrayLike

from csilink.calibration.array import CalibrationLike, load_calibration
from csilink.channel.channels import Channels
from csilink.codecs.base import Codec, Model
from csilink.codecs.pairing import only_pairing_id
from csilink.formats.reports import Reports
from csilink.link.plan import Plan, Planner
from csilink.link.request import require_known
from csilink.link.sender import Sender
from csilink.options import Keywords, Options, StreamOptions, Wholes
from csilink.panel import Panel
from csilink.registry import ModelLike, load_codec, load_model


class Encoder:
    """Channels in, reports out. The panel is `panel`, or the model's, or the calibration's.

    `calibration` is that of the BS's array, or its file. A decoder of these reports needs it too.
    """

    def __init__(
        self,
        model: Model,
        panel: str | Panel | None = None,
        calibration: CalibrationLike | None = None,
    ) -> None:
        self.calibration = None if calibration is None else load_calibration(calibration)
        own = model.panel or (self.calibration.geometry.panel if self.calibration else None)
        self.model, self.panel = model, own if panel is None else Panel.of(panel)
        self._planner = Planner(model, self.panel, self.calibration)

    @classmethod
    def load(
        cls,
        model: ModelLike | None = None,
        panel: str | Panel | None = None,
        calibration: CalibrationLike | None = None,
    ) -> Self:
        """The default model, or one by its name, its folder or `package.module:Class`."""
        return cls(load_model(model), panel, calibration)

    @property
    def codec(self) -> Codec:
        """The model on the last channels' geometry. Before any, it is taken to have 13 subbands."""
        return self._planner.codec or load_codec(self.model, self.panel)

    @property
    def pairing_id(self) -> str:
        """That of its single reports, if they can have only one."""
        return only_pairing_id(self.model, self.panel, self._planner.pairing_ids)

    def encode(
        self,
        channels: ArrayLike | Channels,
        bits: Wholes | None = None,
        rank: Wholes | Literal["auto"] | None = 1,
        effort: int | None = 0,
        **options: Unpack[Keywords],
    ) -> Reports:
        """Describe the `rank` strongest eigenvectors of each channel in at most `bits` bits.

        channels: complex (report, subband, rx, tx); one report may leave the first axis out.
        options: those of `csilink.options.Options`. Most numbers may be one for each report.
        """
        return self.plan(channels, bits=bits, rank=rank, effort=effort, **options).encode()

    def plan(self, channels: ArrayLike | Channels, /, **options: Unpack[Options]) -> Plan:
        """All of `encode` but the work: check the channels and the options, and bind the model."""
        require_known(options, Options, "a single report")
        return self._planner.plan(Channels.of(channels), options)

    def stream(self, **options: Unpack[StreamOptions]) -> Sender:
        """A sender, which encodes each UE's estimates period by period.

        It takes the options of `encode`, and those that `csilink.options.StreamOptions` adds.
        """
        return Sender(Planner(self.model, self.panel, self.calibration), options)
