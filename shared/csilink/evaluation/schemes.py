"""What is scored: a codec through its real bitstrings, or precoders from a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from csilink.channel.channels import Channels
from csilink.codecs.base import Codec
from csilink.codecs.batches import decode_bitstrings, encode_vectors
from csilink.errors import ChannelError, FileError
from csilink.reading.containers import open_array


class Scheme(Protocol):
    @property
    def name(self) -> str: ...

    def run(
        self, vectors: np.ndarray, first: int, order: list[int] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Columns shaped like `vectors`, (report, layer, subband, tx), and each report's bits.

        `first` is the first report's place in the file, and `order` the file's port order.
        """


@dataclass(frozen=True)
class CodecScheme:
    codec: Codec
    bits: int
    effort: int

    @property
    def name(self) -> str:
        return self.codec.name

    def run(
        self, vectors: np.ndarray, first: int, order: list[int] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        reports = encode_vectors(self.codec, vectors, self.bits, self.effort)
        columns = decode_bitstrings(self.codec, reports, vectors.shape[1])
        return columns, np.array([len(report) for report in reports])


class StoredScheme:
    """A user's own precoders, in the port order of the channels' file and at any scale."""

    def __init__(
        self, name: str, file: Path, bits: float, shape: tuple[int, int, int, int]
    ) -> None:
        self.name, self._file, self._bits, self._rank = name, file, bits, shape[3]
        stored = open_array(file, None)
        layers = stored.shape[3:] or (1,)
        if (
            not stored.is_complex
            or stored.shape[:3] != shape[:3]
            or len(layers) > 1
            or layers[0] < shape[3]
        ):
            raise FileError(
                f"{file} must hold complex precoders (report, subband, tx, layer) of the shape "
                f"{shape}, but its shape is {stored.shape}."
            )
        rest, full = (slice(None),) * (len(stored.shape) - 1), (*stored.shape[:3], *layers)
        self._precoders = Channels(
            full,
            lambda start, stop: stored.read((slice(start, stop), *rest)).reshape(-1, *full[1:]),
        )

    def run(
        self, vectors: np.ndarray, first: int, order: list[int] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        try:
            precoders = self._precoders.chunk(first, first + len(vectors))
        except ChannelError as error:
            raise FileError(f"{self._file}: {error}") from None
        columns = precoders[..., : self._rank].transpose(0, 3, 1, 2)[..., order or slice(None)]
        norms = np.linalg.norm(columns.astype(np.complex128), axis=-1, keepdims=True)
        unit = (columns / np.where(norms > 0, norms, 1)).astype(np.complex64)
        return unit, np.full(len(vectors), self._bits)
