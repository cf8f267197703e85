"""The two ends of the link."""

import os
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from csilink.channel.channels import AXES, CHUNK_REPORTS, Channels, grouped, subband_width
from csilink.channel.eigen import eigenvectors
from csilink.channel.metrics import layer_sgcs
from csilink.channel.ports import PortOrder, permutation
from csilink.codecs.base import Codec
from csilink.codecs.batches import decode_bitstrings, encode_vectors
from csilink.errors import ChannelError, PairingError, ReportError, quote
from csilink.formats.reports import Reports
from csilink.registry import DEFAULT_MODEL, load_codec


class _End:
    def __init__(self, codec: Codec) -> None:
        self.codec = codec

    @classmethod
    def load(cls, model: str | os.PathLike[str] = DEFAULT_MODEL) -> Self:
        """Load a shipped model or a codebook by its name, or a model's folder."""
        return cls(load_codec(model))

    @property
    def pairing_id(self) -> str:
        return self.codec.pairing_id


class Encoder(_End):
    """The UE's end: channels in, reports out."""

    def encode(
        self,
        channels: ArrayLike | Channels,
        bits: int | None = None,
        rank: int = 1,
        effort: int = 0,
        *,
        ports: PortOrder = None,
        subband_size: int | None = None,
    ) -> Reports:
        """Describe the `rank` strongest eigenvectors of each channel in at most `bits` bits.

        channels: complex (report, subband, rx, tx); one report may leave the first axis out.
        effort: 0 is the quickest; 1 and 2 search for better bits, for the same decoder.
        ports: the order of the tx axis, if it is not the model's. Precoders come back in it.
        subband_size: the frequencies to a subband, where they do not divide evenly.
        """
        codec, batch = self.codec, Channels.of(channels)
        bits = codec.check_options(bits, rank, effort)
        width = check_fit(
            batch.shape, codec, batch.subband_size if subband_size is None else subband_size
        )
        order = permutation(batch.ports if ports is None else ports, codec.panel)
        bitstrings: list[str] = []
        for chunk in batch.chunks():
            ordered = chunk if order is None else chunk[..., order]
            vectors = eigenvectors(grouped(ordered, width), rank)
            bitstrings += encode_vectors(codec, vectors, bits, effort)
        return Reports(codec.pairing_id, int(rank), bitstrings, order)


class Decoder(_End):
    """The BS's end: reports in, precoders out."""

    def decode(self, reports: Reports) -> np.ndarray:
        """Precoders, complex64 (report, subband, tx, layer), with unit-norm columns.

        The strongest layer is first. An empty report gives zeros.
        """
        chunks = self.decode_chunks(reports)
        precoders = np.empty(self.shape(reports), np.complex64)
        for start, chunk in zip(range(0, len(reports), CHUNK_REPORTS), chunks, strict=True):
            precoders[start : start + CHUNK_REPORTS] = chunk
        return precoders

    def shape(self, reports: Reports) -> tuple[int, int, int, int]:
        return len(reports), self.codec.subbands, self.codec.panel.ports, reports.rank

    def decode_chunks(self, reports: Reports) -> Iterator[np.ndarray]:
        """As `decode`, a few hundred precoders at a time."""
        if not isinstance(reports, Reports):
            raise ReportError("Wrap bitstrings as Reports(pairing_id, rank, bitstrings).")
        if reports.pairing_id != self.pairing_id:
            raise PairingError(
                f"These reports have the pairing ID {quote(reports.pairing_id)}, but "
                f"{self.codec.name} has {self.pairing_id}. Load the model that encoded them."
            )
        self.codec.check_rank(reports.rank)
        order = permutation(reports.ports, self.codec.panel)
        back = slice(None) if order is None else np.argsort(order)
        return (
            decode_bitstrings(
                self.codec, reports.bitstrings[start : start + CHUNK_REPORTS], reports.rank, start
            )[..., back].transpose(0, 2, 3, 1)
            for start in range(0, len(reports), CHUNK_REPORTS)
        )


def check_fit(shape: tuple[int, ...], codec: Codec, subband_size: int | None) -> int:
    """Refuse channels that are not for this codec. Returns the frequencies to a subband."""
    if shape[3] != codec.panel.ports:
        raise ChannelError(
            f"{codec.name} takes {codec.panel.ports} ports, but the channels' shape {shape}, read "
            f"as {AXES}, has {shape[3]}."
        )
    return subband_width(shape[1], codec.subbands, subband_size)


def sgcs(
    channels: ArrayLike | Channels, precoders: np.ndarray, subband_size: int | None = None
) -> np.ndarray:
    """Each precoder's SGCS against its channel: (report, layer), NaN for a layer that it lacks."""
    batch = Channels.of(channels)
    if precoders.ndim != 4 or precoders.shape[::2] != batch.shape[::3]:
        raise ChannelError(f"Precoders of shape {precoders.shape} are not for {batch.shape}.")
    _, subbands, _, rank = precoders.shape
    width = subband_width(batch.shape[1], subbands, subband_size or batch.subband_size)
    scores = np.empty((len(batch), rank))
    for start in range(0, len(batch), batch.chunk_reports):
        part = slice(start, start + batch.chunk_reports)
        vectors = eigenvectors(grouped(batch.chunk(start, part.stop), width), rank)
        scores[part] = layer_sgcs(vectors, precoders[part].transpose(0, 3, 1, 2))
    return scores
