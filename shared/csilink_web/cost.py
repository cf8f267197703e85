"""What one report costs, counted from what its request says of it.

Work is counted in passes. One is the coding of a layer of 13 subbands and 32 ports at effort 0.
Nothing that a caller sent before enters a count, since one that is quick to answer says nothing
of the next.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from csilink import Calibration, Decoder, Encoder
from csilink.codecs.base import Codec
from csilink_web.quotas import Claim

PASS_S = 55e-6
# What takes about one pass: entries or bits of a report, entries of a channel to decompose, and
# bytes of JSON to read or to write.
_PASS_ENTRIES, _PASS_BITS, _PASS_CHANNEL_ENTRIES, _PASS_JSON_BYTES = 13 * 32, 90, 8192, 16384
# At each effort, the further passes that the search takes for each layer.
_TRIALS = (0, 8, 120)
# How many times the work a channel is once it is denoised or predicted, and a codec with memory.
_TRACKED, _REMEMBERED = 12, 3
# How many arrays of a channel's size and of a precoder's the core has in hand at once, without
# and with those two.
_CHANNEL_COPIES, _PRECODER_COPIES = (2, 6), (8, 10)
_ENTRY_BYTES, _JSON_ENTRY_BYTES = 8, 2 * len("-0.000012345678,")
_MOST_KNOWN = 32


class Cost(NamedTuple):
    """Seconds of one core, and the bytes and the codec that are in use meanwhile."""

    seconds: float
    working_bytes: int
    codec: Codec


class WarmCodec:
    """A codec, its two ends, and the seconds of its pass: more than `PASS_S` if it is slower."""

    def __init__(
        self, codec: Codec, pass_s: float = PASS_S, calibrations: Sequence[Calibration] = ()
    ) -> None:
        self.codec, self.pass_s = codec, pass_s
        self.encoder = Encoder(codec, calibration=next(iter(calibrations), None))
        self.decoder = Decoder(codec, calibration=list(calibrations))
        # What the service has worked out for the last options and shapes that it met.
        self.known: dict[Hashable, Any] = {}

    def keep(self, key: Hashable, value: object) -> None:
        self.known[key] = value
        if len(self.known) > _MOST_KNOWN:
            del self.known[next(iter(self.known))]

    def encoding(
        self,
        shape: tuple[int, ...],
        bits: int,
        rank: int,
        effort: int = 0,
        *,
        every_rank: bool = False,
        tracked: bool = False,
        streamed: bool = False,
    ) -> Cost:
        """From a channel of this shape to its bits. `every_rank` tries all up to `rank`."""
        ranks = range(1 if every_rank else rank, rank + 1)
        passes = sum(self._passes(bits, own) * (1 + _TRIALS[effort] * own) for own in ranks)
        coding, entries = self._coding(passes, rank, streamed), math.prod(shape)
        reading_s = PASS_S * entries / _PASS_CHANNEL_ENTRIES * (_TRACKED if tracked else 1)
        copies = _CHANNEL_COPIES[tracked] + self.codec.periods - 1
        return Cost(
            coding.seconds + reading_s,
            coding.working_bytes + copies * _ENTRY_BYTES * entries,
            self.codec,
        )

    def decoding(self, bits: int, rank: int, *, streamed: bool = False) -> Cost:
        return self._coding(self._passes(bits, rank) / 2, rank, streamed)

    def with_reply(self, claim: Claim, reports: int, each: Cost, rank: int, as_json: bool) -> Cost:
        """Claim the precoders of a reply, and add the writing of one to its cost."""
        entries = self._entries * rank
        json_bytes = _JSON_ENTRY_BYTES * entries if as_json else 0
        claim.precoders(reports * self.precoder_bytes(rank), reports * json_bytes)
        return Cost(each.seconds + json_s(json_bytes), each.working_bytes, self.codec)

    def precoder_bytes(self, rank: int) -> int:
        return _ENTRY_BYTES * self._entries * rank

    @property
    def _entries(self) -> int:
        return self.codec.subbands * self.codec.panel.ports

    def _passes(self, bits: int, rank: int) -> float:
        return max(rank, rank * self._entries / _PASS_ENTRIES, bits / _PASS_BITS)

    def _coding(self, passes: float, rank: int, streamed: bool) -> Cost:
        periods, remembers = self.codec.periods, streamed and self.codec.memory is not None
        return Cost(
            self.pass_s * passes * (_REMEMBERED if remembers else periods),
            _PRECODER_COPIES[remembers] * _ENTRY_BYTES * periods * rank * self._entries,
            self.codec,
        )


def json_s(size: int) -> float:
    """To read or to write so many bytes of JSON."""
    return PASS_S * size / _PASS_JSON_BYTES
