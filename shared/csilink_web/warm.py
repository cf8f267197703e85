"""Load codecs beside the event loop, and run each once before any request does."""

import itertools
import threading
import timeit
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from csilink import Calibration, Decoder, Encoder
from csilink.codecs.base import Codec
from csilink.codecs.bound import are_too_many
from csilink_web.compiling import compiled_apart
from csilink_web.cost import PASS_S, Cost, WarmCodec
from csilink_web.quotas import release_memory
from csilink_web.work import WorkThread

# Enough for every subband count of a panel, and for many ways to ask for each.
_KEPT_CODECS, _KEPT_KEYS = 32, 1024
# What a call to a codec costs before its first report.
_CALL_S = 500e-6
# A subband of many frequencies has kernels of its own.
_MANY_ROWS = 16
_REPORTS = 2


class CodecCache:
    """The codecs that were last asked for. A key holds all of a request that picks its codec."""

    def __init__(self, models: list[str], calibrations: list[Calibration]) -> None:
        self._models, self._calibrations = models, calibrations
        self._ids: OrderedDict[Hashable, Hashable] = OrderedDict()
        self._codecs: OrderedDict[Hashable, WarmCodec] = OrderedDict()
        self._lock, self._thread = threading.Lock(), WorkThread()

    async def get(self, key: Hashable, find: Callable[..., Codec], *arguments: Any) -> WarmCodec:
        """`find` may take seconds, to read a model or to bind it to a geometry."""
        return self._recall(key) or await self._thread.run(
            lambda: self._load(key, find(*arguments))
        )

    async def warm(self, warming: Callable[[Codec], None], codec: Codec) -> None:
        await self._thread.run(lambda: compiled_apart(warming, codec, self._models))

    def _recall(self, key: Hashable) -> WarmCodec | None:
        with self._lock:
            if warm := self._codecs.get(codec_id := self._ids.get(key)):
                self._ids.move_to_end(key)
                self._codecs.move_to_end(codec_id)
            return warm

    def _load(self, key: Hashable, codec: Codec) -> WarmCodec:
        # Two encoders for one decoder have one pairing ID, and differ by their names.
        codec_id = codec.name, codec.pairing_id
        known = self._codecs.get(codec_id)
        warm = known or WarmCodec(
            codec, compiled_apart(warm_up, codec, self._models), self._calibrations
        )
        with self._lock:
            _renew(self._ids, key, codec_id)
            _renew(self._codecs, codec_id, warm)
            if len(self._ids) > _KEPT_KEYS:
                self._ids.popitem(last=False)
            while are_too_many([one.codec for one in self._codecs.values()], _KEPT_CODECS):
                self._codecs.popitem(last=False)
        if not known:
            release_memory()
        return warm


def _renew(recent: OrderedDict[Any, Any], key: Hashable, value: object) -> None:
    recent[key] = value
    recent.move_to_end(key)


def warm_up(codec: Codec) -> float:
    """Compile and load all that a quick request could need, and time a pass of the codec."""
    encoder, decoder = Encoder(codec), Decoder(codec)
    channels = noise(codec, rx=codec.max_rank)
    for rank, count in itertools.product(range(1, codec.max_rank + 1), (1, 2)):
        for bits in set(codec.budget(rank)):
            decoder.decode(encoder.encode(channels[:count], bits, rank))
    encoder.encode(
        channels, rank="auto", snr_db=0, cqi="subband", monitor=True, denoise_snr_db="auto"
    )
    encoder.encode(noise(codec, rx=_MANY_ROWS)[0])
    if codec.memory:
        sender, receiver = encoder.stream(), decoder.stream()
        for rank in (codec.max_rank, codec.max_rank, 1):
            receiver.read(sender.encode(channels, rank=rank))
    reports, bits, usual = encoder.encode(channels), codec.budget(1).default, WarmCodec(codec)
    slowness = max(
        _slowness(lambda: encoder.encode(channels), usual.encoding(channels.shape[1:], bits, 1)),
        _slowness(lambda: decoder.decode(reports), usual.decoding(bits, 1)),
    )
    return PASS_S * max(1.0, slowness)


def warm_predictor(codec: Codec) -> None:
    """Its kernels are the same for every codec."""
    sender = Encoder(codec).stream(ahead=0.5, denoise_snr_db=0)
    for _ in range(2):
        sender.encode(noise(codec, rx=1))


def noise(codec: Codec, rx: int) -> np.ndarray:
    """A few channels for this codec."""
    shape = _REPORTS, codec.subbands, rx, 2 * codec.panel.ports
    return np.random.default_rng(0).standard_normal(shape, np.float32).view(np.complex64)


def _slowness(job: Callable[[], object], each: Cost) -> float:
    seconds = min(timeit.repeat(job, number=1, repeat=5))
    return (seconds - _CALL_S) / (_REPORTS * each.seconds)
