"""The BS's end of the link."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np

from csilink.calibration.array import CalibrationLike, by_id
from csilink.channel.channels import CHUNK_REPORTS
from csilink.channel.ports import permutation
from csilink.codecs.base import Codec, Model
from csilink.codecs.pairing import only_pairing_id, paired
from csilink.cores import in_order
from csilink.errors import MalformedReportError, PairingError, ReportError, quote
from csilink.formats.reports import Reports
from csilink.link.csi import Csi, as_precoders
from csilink.link.read import Reader
from csilink.link.receiver import Receiver
from csilink.link.uplink import Fusion, UplinkLike
from csilink.options import UplinkOptions
from csilink.panel import Panel
from csilink.registry import Catalog, ModelLike, load_codec, load_model

Calibrations = CalibrationLike | Sequence[CalibrationLike] | None


class Decoder:
    """Reports in, precoders out. With `panel`, it refuses reports of any other.

    `calibration` is one or several, or their files. Reports name the one that they need, if any.
    """

    def __init__(
        self,
        models: Model | Catalog,
        panel: str | Panel | None = None,
        calibration: Calibrations = None,
    ) -> None:
        self._calibrations = {
            name: one.on(one.geometry) for name, one in by_id(calibration).items()
        }
        self._models, self.panel = models, None if panel is None else Panel.of(panel)
        if not isinstance(models, Catalog):
            models.check_geometry(self.panel, None)
        # What the last reports stated, and how they were read: the next are most often alike.
        self._last: tuple[tuple[object, ...], Reader] | None = None

    @classmethod
    def load(
        cls,
        model: ModelLike | None = None,
        panel: str | Panel | None = None,
        calibration: Calibrations = None,
    ) -> Self:
        """One model, as for `Encoder.load`; or without it, whichever installed one wrote them."""
        return cls(Catalog() if model is None else load_model(model), panel, calibration)

    @property
    def model(self) -> Model:
        return self._models.default if isinstance(self._models, Catalog) else self._models

    @property
    def codec(self) -> Codec:
        """The model on this end's panel; at 13 subbands, if it takes any count."""
        return load_codec(self.model, self.panel)

    @property
    def pairing_id(self) -> str:
        """That of the single reports that it reads, if they can have only one."""
        return only_pairing_id(self.model, self.panel)

    def read(
        self, reports: Reports, uplink: UplinkLike = None, **options: Unpack[UplinkOptions]
    ) -> Csi:
        """All that the reports say. A TDD BS's own estimates, the `uplink`, refine precoders."""
        if uplink is not None or options:
            return self.fusion(reports, uplink, options)(self.read(reports))
        if len(reports) <= CHUNK_REPORTS:
            return _read(self.reader(reports), reports, reports.bitstrings)
        chunks = self.read_chunks(reports)
        whole: dict[str, np.ndarray] = {}
        for start, chunk in zip(range(0, len(reports), CHUNK_REPORTS), chunks, strict=True):
            for name, values in chunk.arrays().items():
                if not start:
                    whole[name] = np.empty((len(reports), *values.shape[1:]), values.dtype)
                whole[name][start : start + CHUNK_REPORTS] = values
        return Csi(**whole)

    def decode(
        self, reports: Reports, uplink: UplinkLike = None, **options: Unpack[UplinkOptions]
    ) -> np.ndarray:
        """The precoders of `read`: complex64 (report, subband, tx, layer)."""
        return self.read(reports, uplink, **options).precoders

    def fusion(self, reports: Reports, uplink: UplinkLike, options: Mapping[str, Any]) -> Fusion:
        return Fusion(reports, self.reader(reports).codec, self._calibrations, uplink, options)

    def read_chunks(self, reports: Reports) -> Iterator[Csi]:
        """As `read`, a few hundred at a time."""
        reader = self.reader(reports)
        starts = range(0, len(reports), CHUNK_REPORTS)

        def chunk(start: int) -> Csi:
            some = reports.bitstrings[start : start + CHUNK_REPORTS]
            rows = range(start, start + len(some))
            try:
                return _read(reader.part(rows), reports, some)
            except MalformedReportError as error:
                raise error.among(rows) from None

        return in_order(chunk, starts, len(starts), reader.codec.thread_safe)

    def stream(self) -> Receiver:
        """A receiver for the steps of one sender."""
        return Receiver(self._find, self._calibrations)

    def reader(self, reports: Reports) -> Reader:
        """The codec that wrote these reports, by their pairing ID, and their options, checked."""
        if not isinstance(reports, Reports):
            raise ReportError("Wrap bitstrings as Reports(pairing_id, rank, bitstrings, bits=…).")
        if reports.stream:
            raise ReportError(
                f"These reports are step {reports.stream.step} of a stream. Give its steps in turn "
                "to the receiver of decoder.stream(), or to /v1/stream."
            )
        paired_as = reports.pairing_id, reports.panel, reports.subbands
        stated, last = (paired_as, *reports.options), self._last
        if last is None or last[0] != stated:
            codec = last[1].codec if last and last[0][0] == paired_as else self._find(*paired_as)
            last = self._last = stated, Reader.of(codec, reports, self._calibrations)
        return last[1]

    def _find(self, pairing_id: str, named: str | None, subbands: int | None) -> Codec:
        panel = None if named is None else Panel.of(named)
        if isinstance(self._models, Catalog):
            codec = self._models.by_pairing_id(pairing_id, panel, subbands)
        elif geometry := paired(self._models, pairing_id, panel, subbands):
            codec = self._models.codec_for(*geometry)
        else:
            stated = f" on {panel} with {quote(subbands)} subbands" if panel else ""
            raise PairingError(
                f"These reports have the pairing ID {quote(pairing_id)}{stated}, which is "
                f"not that of {self._models.name}. Load the model that encoded them."
            )
        if self.panel and codec.panel != self.panel:
            raise PairingError(f"These reports are for the panel {codec.panel}, not {self.panel}.")
        return codec


def _read(reader: Reader, reports: Reports, some: Sequence[str]) -> Csi:
    order = permutation(reports.ports, reader.codec.panel)
    columns, (rank, cqi, by_subband, quality, _), _ = reader.read(some, reports.layers)
    return Csi(as_precoders(columns, order), rank, cqi, by_subband, None, quality)
