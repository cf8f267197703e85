"""What one report costs, in seconds of one core, from what its request says of it.

The figures are fits to the default model, good to a small factor. Nothing that a caller sent
before enters them, since one that is quick to answer says nothing of the next.
"""

import math
from dataclasses import dataclass

from csilink.codecs.base import Codec
from csilink.formats.per_report import largest
from csilink.kernels.lanes import padded
from csilink.plan import Plan

_FITTED_ENTRIES = 13 * 32
_ENCODE_LAYER_S, _ENCODE_BIT_S = 35e-6, 0.45e-6
_DECODE_LAYER_S, _DECODE_BIT_S = 15e-6, 0.25e-6
# At each effort, the trials for each layer, each of which costs what effort 0 does.
_TRIALS = (0, 7, 120)
_SEARCH_S = 0.5e-3
# To read an entry of a channel; to solve for one of the smaller of HHᴴ and HᴴH; to add to that.
_ENTRY_S, _GRAM_ENTRY_S, _GRAM_PRODUCT_S = 1e-9, 4e-9, 0.04e-9
# To fit a link's bases; an entry through them, and its part for each port; a layer's SINR and CQI
# on one frequency.
_BASES_S, _DENOISE_ENTRY_S, _DENOISE_PRODUCT_S, _SINR_S = 50e-6, 15e-9, 0.1e-9, 150e-9
# To predict an entry; how many single reports a step of a codec with memory costs.
_PREDICT_ENTRY_S, _MEMORY_REPORTS = 80e-9, 3
_JSON_ENTRY_S, _JSON_BYTE_S = 40e-9, 5e-9


@dataclass(frozen=True)
class Costs:
    """A pace says how many times slower than the fit this codec is, on this machine."""

    codec: Codec
    encode_pace: float = 1.0
    decode_pace: float = 1.0

    def encode_plan(self, plan: Plan) -> float:
        """From its channel to its bits, at the plan's largest rank and budget."""
        (*_, rx, tx), (bits, rank, effort) = plan.channels.shape, plan.request
        rows = plan.geometry.edges[1] * rx
        gram_s = min(rows, tx) ** 2 * (_GRAM_ENTRY_S + _GRAM_PRODUCT_S * (rows + tx))
        # Subbands are solved a whole set of lanes at a time, however few there are.
        reports = max(1, len(plan.channels))
        solved = padded(reports * self.codec.subbands) / reports
        observe_s = self.codec.subbands * _ENTRY_S * rows * tx + solved * gram_s
        (auto, cqi), entries = plan.adaptation.header, plan.geometry.edges[-1] * rx * tx
        if plan.adaptation.denoise_snr_db is not None:
            observe_s += _BASES_S + (entries + tx**2) * (_DENOISE_ENTRY_S + _DENOISE_PRODUCT_S * tx)
        bits, rank = largest(bits), largest(rank)
        if not cqi:
            return observe_s + self.encode(bits, rank, effort)
        # Which ranks can be skipped depends on the channel, so all count.
        return observe_s + sum(
            self.encode(bits, own, effort)
            + self.decode(bits, own)
            + own * (_ENTRY_S * entries + _SINR_S * plan.geometry.edges[-1])
            for own in range(1 if auto else rank, rank + 1)
        )

    def encode_step(self, plan: Plan, predicts: bool) -> float:
        """The same in a stream."""
        entries = math.prod(plan.channels.shape[1:]) if predicts else 0
        return self._reports_a_step * self.encode_plan(plan) + _PREDICT_ENTRY_S * entries

    def decode_step(self, bits: int, rank: int) -> float:
        return self._reports_a_step * self.decode(bits, rank)

    def encode(self, bits: int, rank: int, effort: int) -> float:
        once = self.encode_pace * self._scaled(_ENCODE_LAYER_S * rank, _ENCODE_BIT_S * bits)
        return _SEARCH_S + once * (1 + _TRIALS[effort] * rank) if effort else once

    def decode(self, bits: int, rank: int) -> float:
        return self.decode_pace * self._scaled(_DECODE_LAYER_S * rank, _DECODE_BIT_S * bits)

    def write_json(self, rank: int) -> float:
        """Of its precoder."""
        return _JSON_ENTRY_S * self._entries * rank

    def precoder_bytes(self, rank: int) -> int:
        return 8 * self._entries * rank

    @property
    def _reports_a_step(self) -> int:
        return _MEMORY_REPORTS if self.codec.memory else self.codec.periods

    @property
    def _entries(self) -> int:
        return self.codec.subbands * self.codec.panel.ports

    def _scaled(self, layers_s: float, bits_s: float) -> float:
        """A layer's cost grows with the geometry, and a bit's about as its square root."""
        size = max(1, self._entries / _FITTED_ENTRIES)
        return layers_s * size + bits_s * math.sqrt(size)


def read_json_s(body: bytes) -> float:
    return _JSON_BYTE_S * len(body)
