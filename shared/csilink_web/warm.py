"""Load codecs beside the event loop, and run each once before any request does."""

import ctypes
import itertools
import platform
import threading
import timeit
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from csilink import Decoder, Encoder
from csilink.codecs.base import Codec, are_too_many
from csilink_web.cost import Costs
from csilink_web.work import Lane

# Enough for every subband count of a panel, and for many ways to ask for each.
_KEPT_CODECS, _KEPT_KEYS = 32, 1024
# What a call to a codec costs before its first report.
_CALL_S = 500e-6
# A subband of many frequencies has kernels of its own.
_MANY_ROWS = 16


class WarmCodecs:
    """The codecs that were last asked for. A key holds all of a request that picks its codec."""

    def __init__(self) -> None:
        self._ids: OrderedDict[Hashable, Hashable] = OrderedDict()
        self._costs: OrderedDict[Hashable, Costs] = OrderedDict()
        self._lock, self._lane = threading.Lock(), Lane()

    async def get(self, key: Hashable, find: Callable[..., Codec], *arguments: Any) -> Costs:
        """`find` may take seconds, to read a model or to bind it to a geometry."""
        return self._recall(key) or await self._lane.run(lambda: self._load(key, find(*arguments)))

    async def run(self, warming: Callable[[Codec], None], codec: Codec) -> None:
        await self._lane.run(lambda: warming(codec))

    def _recall(self, key: Hashable) -> Costs | None:
        with self._lock:
            if costs := self._costs.get(codec_id := self._ids.get(key)):
                self._ids.move_to_end(key)
                self._costs.move_to_end(codec_id)
            return costs

    def _load(self, key: Hashable, codec: Codec) -> Costs:
        # Two encoders for one decoder have one pairing ID, and differ by their names.
        codec_id = codec.name, codec.pairing_id
        costs = self._costs.get(codec_id) or warm_up(codec)
        with self._lock:
            _renew(self._ids, key, codec_id)
            _renew(self._costs, codec_id, costs)
            if len(self._ids) > _KEPT_KEYS:
                self._ids.popitem(last=False)
            while are_too_many([one.codec for one in self._costs.values()], _KEPT_CODECS):
                self._costs.popitem(last=False)
        _release_memory()
        return costs


def _release_memory() -> None:
    """glibc would keep all that binding and compiling have freed, a third of a worker's size."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _renew(recent: OrderedDict[Any, Any], key: Hashable, value: object) -> None:
    recent[key] = value
    recent.move_to_end(key)


def warm_up(codec: Codec) -> Costs:
    """Compile and load all that a quick request could need, and time the codec against the fit."""
    encoder, decoder, fit = Encoder(codec), Decoder(codec), Costs(codec)
    channels = noise(codec, rx=codec.max_rank)
    for rank, count in itertools.product({1, codec.max_rank}, (1, 2)):
        for bits in set(codec.budget(rank)):
            decoder.decode(encoder.encode(channels[:count], bits, rank))
    encoder.encode(channels, rank="auto", snr_db=0, cqi="subband", denoise_snr_db=0)
    encoder.encode(noise(codec, rx=_MANY_ROWS)[0])
    if codec.memory:
        sender, receiver = encoder.stream(), decoder.stream()
        for rank in (codec.max_rank, codec.max_rank, 1):
            receiver.read(sender.encode(channels, rank=rank))
    reports, bits = encoder.encode(channels), codec.budget(1).default
    return Costs(
        codec,
        _pace(lambda: encoder.encode(channels), len(channels), fit.encode(bits, 1, 0)),
        _pace(lambda: decoder.decode(reports), len(channels), fit.decode(bits, 1)),
    )


def warm_predictor(codec: Codec) -> None:
    """Its kernels are the same for every codec."""
    sender = Encoder(codec).stream(ahead=0.5, denoise_snr_db=0)
    for _ in range(2):
        sender.encode(noise(codec, rx=1))


def noise(codec: Codec, rx: int) -> np.ndarray:
    """Two channels for this codec."""
    shape = 2, codec.subbands, rx, 2 * codec.panel.ports
    return np.random.default_rng(0).standard_normal(shape, np.float32).view(np.complex64)


def _pace(job: Callable[[], object], reports: int, fitted_s: float) -> float:
    seconds = min(timeit.repeat(job, number=1, repeat=5))
    return max(1.0, (seconds - _CALL_S) / (reports * fitted_s))
