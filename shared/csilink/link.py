"""The two ends of the link."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from csilink.adaptation.header import Parts, split
from csilink.adaptation.options import Adaptation, Levels, Options, RankLike
from csilink.channel.channels import CHUNK_REPORTS, Channels
from csilink.channel.observation import fit
from csilink.channel.ports import PortOrder, permutation
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.codecs.base import Codec, Model
from csilink.codecs.batches import read
from csilink.codecs.pairing import paired
from csilink.cores import in_order
from csilink.errors import (
    MalformedReportError,
    OptionError,
    PairingError,
    ReportError,
    quote,
)
from csilink.formats.packets import Cqi
from csilink.formats.per_report import PerReportLike, part
from csilink.formats.reports import Reports
from csilink.panel import Panel
from csilink.plan import Plan
from csilink.registry import Catalog, ModelLike, load_model

if TYPE_CHECKING:
    from csilink.streams.receiver import Receiver
    from csilink.streams.sender import Sender, StepOptions


@dataclass(frozen=True)
class Csi:
    """What the BS learns. `rank` is an integer array with one value a report.

    precoders: complex64 (report, subband, tx, layer), with unit-norm columns and the strongest
    layer first. Columns past a report's rank are zero, and so are all of an empty report.
    cqi, subband_cqi: integers from 0 to 15, (report,) and (report, subband); None if not reported.
    An empty report has CQI 0, and rank 0 where the UE chooses the rank.
    fresh: in a stream, whether each UE's precoder is from the report that was last due.
    """

    precoders: np.ndarray
    rank: np.ndarray
    cqi: np.ndarray | None = None
    subband_cqi: np.ndarray | None = None
    fresh: np.ndarray | None = None

    def __getitem__(self, which: slice | np.ndarray) -> "Csi":
        return Csi(**{name: one[which] for name, one in vars(self).items() if one is not None})


class _End:
    _models: Model | Catalog
    panel: Panel | None

    @property
    def model(self) -> Model:
        return self._models.default if isinstance(self._models, Catalog) else self._models

    @property
    def codec(self) -> Codec:
        """The model on this end's panel; at 13 subbands, if it takes any count."""
        panel = self.panel or self.model.panel
        if panel is None:
            raise OptionError(f"{self.model.name} has a codec for each panel. Give it `panel`.")
        return self.model.codec_for(panel, self.model.subbands or DEFAULT_SUBBANDS)

    @property
    def pairing_id(self) -> str:
        return self.codec.pairing_id


class Encoder(_End):
    """The UE's end: channels in, reports out. The panel is `panel`, or the model's only one."""

    _models: Model
    # The last codec, which so stays bound however many geometries other encoders take.
    _held: Codec | None = None

    def __init__(self, model: Model, panel: str | Panel | None = None) -> None:
        self._models, self.panel = model, model.panel if panel is None else Panel.of(panel)
        model.check_geometry(self.panel, None)

    @classmethod
    def load(cls, model: ModelLike | None = None, panel: str | Panel | None = None) -> Self:
        """The default model, or one by its name, its folder or `package.module:Class`."""
        return cls(load_model(model), panel)

    def encode(
        self,
        channels: ArrayLike | Channels,
        bits: PerReportLike | None = None,
        rank: RankLike = 1,
        effort: int = 0,
        *,
        ports: PortOrder = None,
        subbands: int | None = None,
        subband_size: int | None = None,
        max_rank: PerReportLike | None = None,
        snr_db: Levels | None = None,
        noise_power: Levels | None = None,
        cqi: Cqi | None = None,
        denoise_snr_db: Levels | None = None,
    ) -> Reports:
        """Describe the `rank` strongest eigenvectors of each channel in at most `bits` bits.

        channels: complex (report, subband, rx, tx); one report may leave the first axis out.
        bits, rank: one value, or one for each report, as for every number from `max_rank` on.
            The rank "auto" is the one that gives the most rate, and needs the noise.
        effort: 0 is the quickest; 1 and 2 search for better bits, for the same decoder.
        ports: the order of the tx axis, if it is not the panel's. Precoders come back in it.
        subbands: how many subbands the frequencies make, split as evenly as they can be.
        subband_size: or how many frequencies make one. The last may have fewer.
        max_rank: the most that "auto" may choose.
        snr_db: transmit power over noise, once a link has unit mean power. It adds a CQI.
        noise_power: or the noise in the channels' own units, for unit transmit power.
        cqi: "subband" adds a CQI for each subband to the "wideband" one.
        denoise_snr_db: the channels are estimates, with this SNR in each entry.
        """
        batch = Channels.of(channels).told(ports, subbands, subband_size)
        return self.plan(
            batch,
            bits,
            rank,
            effort,
            max_rank=max_rank,
            snr_db=snr_db,
            noise_power=noise_power,
            cqi=cqi,
            denoise_snr_db=denoise_snr_db,
        ).encode()

    def stream(self, *, refresh: int | None = None, **options: "Unpack[StepOptions]") -> "Sender":
        """A sender, which encodes the same UEs once a period, with the options of `encode`.

        ahead: how many periods after its estimate a precoder is for. It may be a fraction.
        refresh: every so many steps, send reports that need no earlier one.
        """
        from csilink.streams.sender import Sender

        return Sender(self, refresh, **options)

    def plan(
        self,
        channels: Channels,
        bits: PerReportLike | None = None,
        rank: RankLike = 1,
        effort: int = 0,
        **options: Unpack[Options],
    ) -> Plan:
        """All of `encode` but the work: check the channels and the options, and bind the model."""
        geometry = fit(channels, self.panel, self._models.subbands)
        codec, wanted = self._held, (geometry.panel, geometry.subbands)
        if codec is None or (codec.panel, codec.subbands) != wanted:
            codec = self._held = self._models.codec_for(*wanted)
        checked = Adaptation.checked(codec, len(channels), bits, rank, effort, **options)
        return Plan(codec, channels, geometry, *checked)


class Decoder(_End):
    """The BS's end: reports in, precoders out. With `panel`, it refuses reports of any other."""

    _last: tuple[tuple[object, ...], Codec] | None = None

    def __init__(self, models: Model | Catalog, panel: str | Panel | None = None) -> None:
        self._models, self.panel = models, None if panel is None else Panel.of(panel)
        if not isinstance(models, Catalog):
            models.check_geometry(self.panel, None)

    @classmethod
    def load(cls, model: ModelLike | None = None, panel: str | Panel | None = None) -> Self:
        """One model, as for `Encoder.load`; or without it, whichever installed one wrote them."""
        return cls(Catalog() if model is None else load_model(model), panel)

    def read(self, reports: Reports) -> Csi:
        """All that the reports say."""
        codec = self.codec_of(reports)
        parts = split(codec, reports)
        return Csi(_precoders(codec, reports, parts), parts.ranks(), parts.cqi, parts.subband_cqi)

    def decode(self, reports: Reports) -> np.ndarray:
        """The precoders of `read`: complex64 (report, subband, tx, layer)."""
        codec = self.codec_of(reports)
        return _precoders(codec, reports, split(codec, reports))

    def stream(self) -> "Receiver":
        """A receiver for the steps of one sender."""
        from csilink.streams.receiver import Receiver

        return Receiver(self)

    def decode_chunks(self, reports: Reports) -> Iterator[np.ndarray]:
        """As `decode`, a few hundred precoders at a time."""
        codec = self.codec_of(reports)
        return _chunks(codec, reports, split(codec, reports))

    def shape(self, reports: Reports) -> tuple[int, int, int, int]:
        return _shape(self.codec_of(reports), reports)

    def codec_of(self, reports: Reports) -> Codec:
        """The codec that wrote these reports, by their pairing ID and their geometry."""
        if not isinstance(reports, Reports):
            raise ReportError("Wrap bitstrings as Reports(pairing_id, rank, bitstrings, bits=…).")
        if reports.stream:
            raise ReportError(
                f"These reports are step {reports.stream.step} of a stream. Give its steps in turn "
                "to the receiver of decoder.stream(), or to /v1/stream."
            )
        stated, last = (reports.pairing_id, reports.panel, reports.subbands), self._last
        if last is None or last[0] != stated:
            last = self._last = stated, self._find(reports)
        return last[1]

    def _find(self, reports: Reports) -> Codec:
        panel = None if reports.panel is None else Panel.of(reports.panel)
        if isinstance(self._models, Catalog):
            codec = self._models.by_pairing_id(reports.pairing_id, panel, reports.subbands)
        elif geometry := paired(self._models, reports.pairing_id, panel, reports.subbands):
            codec = self._models.codec_for(*geometry)
        else:
            stated = f" on {panel} with {quote(reports.subbands)} subbands" if panel else ""
            raise PairingError(
                f"These reports have the pairing ID {quote(reports.pairing_id)}{stated}, which is "
                f"not that of {self._models.name}. Load the model that encoded them."
            )
        if self.panel and codec.panel != self.panel:
            raise PairingError(f"These reports are for the panel {codec.panel}, not {self.panel}.")
        return codec


def _shape(codec: Codec, reports: Reports) -> tuple[int, int, int, int]:
    return len(reports), codec.subbands, codec.panel.ports, reports.layers


def _precoders(codec: Codec, reports: Reports, parts: Parts) -> np.ndarray:
    chunks = _chunks(codec, reports, parts)
    if 0 < len(reports) <= CHUNK_REPORTS:
        return np.ascontiguousarray(next(chunks))
    precoders = np.empty(_shape(codec, reports), np.complex64)
    for start, chunk in zip(range(0, len(reports), CHUNK_REPORTS), chunks, strict=True):
        precoders[start : start + CHUNK_REPORTS] = chunk
    return precoders


def _chunks(codec: Codec, reports: Reports, parts: Parts) -> Iterator[np.ndarray]:
    """The port order is checked at once, and the codec's own bits on the way."""
    (bodies, bits, rank, *_), layers = parts, reports.layers
    order = permutation(reports.ports, codec.panel)
    back = slice(None) if order is None else np.argsort(order)

    def chunk(start: int) -> np.ndarray:
        stop = start + CHUNK_REPORTS
        budgets = None if reports.bits is None else part(bits, start, stop)
        some = bodies[start:stop]
        try:
            columns = read(codec, some, part(rank, start, stop), budgets, layers)
        except MalformedReportError as error:
            cause = error.cause + (", behind its CQI" if reports.cqi else "")
            raise MalformedReportError(start + error.position, cause) from None
        return columns[..., back].transpose(0, 2, 3, 1)

    starts = range(0, len(reports), CHUNK_REPORTS)
    return in_order(chunk, starts, len(starts), codec.thread_safe)
