"""The two ends of the link."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import CHUNK_REPORTS, Channels
from csilink.channel.eigen import eigenpairs
from csilink.channel.metrics import layer_sgcs
from csilink.channel.observation import Geometry, Observation, fit, observe
from csilink.channel.ports import PortOrder, permutation
from csilink.channel.subbands import DEFAULT_SUBBANDS, subband_edges
from csilink.codecs.base import Codec, Model
from csilink.codecs.batches import Request, read, write
from csilink.codecs.pairing import paired
from csilink.errors import (
    ChannelError,
    MalformedReportError,
    OptionError,
    PairingError,
    ReportError,
    quote,
)
from csilink.formats.per_report import PerReportLike, each, largest, part
from csilink.formats.reports import Reports
from csilink.panel import Panel
from csilink.registry import Catalog, ModelLike, load_model


class Plan(NamedTuple):
    """An encoding whose channels and options have been checked, to be done whole or in parts."""

    codec: Codec
    channels: Channels
    geometry: Geometry
    request: Request

    def encode(self, start: int = 0, stop: int | None = None) -> Reports:
        """The reports of all channels, or of a range of them."""
        codec, channels, geometry, _ = self
        stop = channels.shape[0] if stop is None else min(stop, channels.shape[0])
        step, bitstrings = channels.chunk_reports, []
        for first in range(start, stop, step):
            last = min(first + step, stop)
            request = self.request.part(first, last)
            seen = observe(channels.chunk(first, last), geometry, largest(request.rank))
            bitstrings += write(codec, seen, request)
        return self._reports(bitstrings, start)

    def report(self, seen: Observation, start: int) -> Reports:
        """The reports of the channels from `start` on, which the caller has observed."""
        request = self.request.part(start, start + len(seen.vectors))
        return self._reports(write(self.codec, seen, request), start)

    def _reports(self, bitstrings: list[str], start: int) -> Reports:
        codec, (bits, rank, _) = self.codec, self.request.part(start, start + len(bitstrings))
        order, panel = self.geometry.order, str(codec.panel)
        return Reports(codec.pairing_id, rank, bitstrings, order, bits, panel, codec.subbands)


@dataclass(frozen=True)
class Csi:
    """What the BS learns. `rank` is an integer array with one value a report.

    precoders: complex64 (report, subband, tx, layer), with unit-norm columns and the strongest
    layer first. Columns past a report's rank are zero, and so are all of an empty report.
    """

    precoders: np.ndarray
    rank: np.ndarray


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
        rank: PerReportLike = 1,
        effort: int = 0,
        *,
        ports: PortOrder = None,
        subbands: int | None = None,
        subband_size: int | None = None,
    ) -> Reports:
        """Describe the `rank` strongest eigenvectors of each channel in at most `bits` bits.

        channels: complex (report, subband, rx, tx); one report may leave the first axis out.
        bits, rank: one value, or one for each report.
        effort: 0 is the quickest; 1 and 2 search for better bits, for the same decoder.
        ports: the order of the tx axis, if it is not the panel's. Precoders come back in it.
        subbands: how many subbands the frequencies make, split as evenly as they can be.
        subband_size: or how many frequencies make one. The last may have fewer.
        """
        batch = Channels.of(channels).told(ports, subbands, subband_size)
        return self.plan(batch, bits, rank, effort).encode()

    def plan(
        self,
        channels: Channels,
        bits: PerReportLike | None = None,
        rank: PerReportLike = 1,
        effort: int = 0,
    ) -> Plan:
        """All of `encode` but the work: check the channels and the options, and bind the model."""
        geometry = fit(channels, self.panel, self._models.subbands)
        codec = self._models.codec_for(geometry.panel, geometry.subbands)
        request = Request.checked(codec, len(channels), bits, rank, effort)
        return Plan(codec, channels, geometry, request)


class Decoder(_End):
    """The BS's end: reports in, precoders out. With `panel`, it refuses reports of any other."""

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
        precoders = self.decode(reports)
        return Csi(precoders, np.fromiter(each(reports.rank, len(reports)), np.int64))

    def decode(self, reports: Reports) -> np.ndarray:
        """The precoders of `read`: complex64 (report, subband, tx, layer)."""
        codec = self.codec_of(reports)
        chunks = _chunks(codec, reports)
        if 0 < len(reports) <= CHUNK_REPORTS:
            return np.ascontiguousarray(next(chunks))
        precoders = np.empty(_shape(codec, reports), np.complex64)
        for start, chunk in zip(range(0, len(reports), CHUNK_REPORTS), chunks, strict=True):
            precoders[start : start + CHUNK_REPORTS] = chunk
        return precoders

    def decode_chunks(self, reports: Reports) -> Iterator[np.ndarray]:
        """As `decode`, a few hundred precoders at a time."""
        return _chunks(self.codec_of(reports), reports)

    def shape(self, reports: Reports) -> tuple[int, int, int, int]:
        return _shape(self.codec_of(reports), reports)

    def codec_of(self, reports: Reports) -> Codec:
        """The codec that wrote these reports, by their pairing ID and their geometry."""
        if not isinstance(reports, Reports):
            raise ReportError("Wrap bitstrings as Reports(pairing_id, rank, bitstrings, bits=…).")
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
    return len(reports), codec.subbands, codec.panel.ports, largest(reports.rank)


def _chunks(codec: Codec, reports: Reports) -> Iterator[np.ndarray]:
    """What the reports state beside their bits is checked at once, and the bits on the way."""
    bits, rank, _ = Request.checked(codec, len(reports), reports.bits, reports.rank, 0)
    order, layers = permutation(reports.ports, codec.panel), largest(rank)
    back = slice(None) if order is None else np.argsort(order)

    def chunk(start: int) -> np.ndarray:
        stop = start + CHUNK_REPORTS
        budgets = None if reports.bits is None else part(bits, start, stop)
        some = reports.bitstrings[start:stop]
        try:
            columns = read(codec, some, part(rank, start, stop), budgets, layers)
        except MalformedReportError as error:
            raise MalformedReportError(start + error.position, error.cause) from None
        return columns[..., back].transpose(0, 2, 3, 1)

    return map(chunk, range(0, len(reports), CHUNK_REPORTS))


def sgcs(
    channels: ArrayLike | Channels, precoders: np.ndarray, subband_size: int | None = None
) -> np.ndarray:
    """Each precoder's SGCS against its channel: (report, layer), NaN for a layer that it lacks.

    The frequencies are grouped in as many subbands as the precoders have. A layer whose column
    is zero in every subband was not reported, and is NaN too, unless it is the first.
    """
    batch = Channels.of(channels)
    if (
        precoders.ndim != 4
        or precoders.shape[::2] != batch.shape[::3]
        or not all(precoders.shape[1:])
    ):
        raise ChannelError(f"Precoders of shape {precoders.shape} are not for {batch.shape}.")
    _, subbands, _, rank = precoders.shape
    size = batch.subband_size if subband_size is None else subband_size
    edges = subband_edges(batch.told(subbands=subbands, subband_size=size))
    scores = np.empty((len(batch), rank))
    for start in range(0, len(batch), batch.chunk_reports):
        some = slice(start, start + batch.chunk_reports)
        columns = precoders[some].transpose(0, 3, 1, 2)
        vectors = eigenpairs(batch.chunk(start, some.stop), edges, rank)[1]
        scores[some] = layer_sgcs(vectors, columns)
        scores[some, 1:][~columns[:, 1:].any(axis=(2, 3))] = np.nan
    return scores
