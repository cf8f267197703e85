"""An encoding that has been checked, and the steps from its channels to its reports."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from csilink.adaptation.choice import write_whole
from csilink.adaptation.options import Adaptation
from csilink.channel.channels import Channels
from csilink.channel.observation import Geometry, Observation, observe
from csilink.codecs.base import Codec
from csilink.codecs.batches import Request, write
from csilink.cores import in_order
from csilink.formats.per_report import largest, part
from csilink.formats.reports import Reports
from csilink.tracking.denoise import denoise

_PLAIN = Adaptation()


class Plan(NamedTuple):
    """An encoding whose channels and options have been checked, to be done whole or in parts."""

    codec: Codec
    channels: Channels
    geometry: Geometry
    request: Request
    adaptation: Adaptation = _PLAIN

    def encode(self, start: int = 0, stop: int | None = None) -> Reports:
        """The reports of all channels, or of a range of them."""
        return self.reports(list(chain.from_iterable(self.bitstrings(start, stop))), start)

    def bitstrings(self, start: int = 0, stop: int | None = None) -> Iterator[list[str]]:
        """Those of each chunk of channels in turn. Many chunks take every core."""
        channels = self.channels
        stop = channels.shape[0] if stop is None else min(stop, channels.shape[0])
        firsts = range(start, stop, channels.chunk_reports)
        chunks = ((at, channels.chunk(at, min(at + firsts.step, stop))) for at in firsts)
        return in_order(self._encode_chunk, chunks, len(firsts), self.codec.thread_safe)

    def _encode_chunk(self, numbered: tuple[int, np.ndarray]) -> list[str]:
        first, chunk = numbered
        return self._write(self.observe(chunk, first), first, chunk)

    def observe(self, chunk: np.ndarray, start: int) -> Observation:
        """What the codec sees of the channels from `start` on, denoised if they are estimates."""
        geometry, stop = self.geometry, start + len(chunk)
        if (snr_db := self.adaptation.denoise_snr_db) is not None:
            chunk = denoise(geometry.ordered(chunk), geometry.panel, snr_db[start:stop])
            geometry = geometry._replace(order=None)
        return observe(chunk, geometry, largest(part(self.request.rank, start, stop)))

    def report(self, seen: Observation, start: int, chunk: np.ndarray | None = None) -> Reports:
        """The reports of the channels from `start` on: `chunk`, which the caller has observed."""
        bitstrings = self._write(seen, start, seen.channels if chunk is None else chunk)
        return self.reports(bitstrings, start)

    def reports(self, bitstrings: list[str], start: int = 0) -> Reports:
        """The bitstrings of the channels from `start` on, with the options that they need."""
        codec, (bits, rank, _) = self.codec, self.request.part(start, start + len(bitstrings))
        (auto, cqi), order = self.adaptation.header, self.geometry.order
        return Reports(
            codec.pairing_id,
            "auto" if auto else rank,
            bitstrings,
            order,
            bits,
            str(codec.panel),
            codec.subbands,
            rank if auto else None,
            cqi,
        )

    def _write(self, seen: Observation, start: int, chunk: np.ndarray) -> list[str]:
        request = self.request.part(start, start + len(seen.vectors))
        if (noise := self.adaptation.noise(chunk, start)) is None:
            return write(self.codec, seen, request)
        return write_whole(self.codec, seen, request, self.adaptation.header, noise)[0]
