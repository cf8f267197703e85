"""What `effort` buys: more poses of a channel, and more passes over each."""

from typing import NamedTuple, Protocol

import numpy as np

from csilink.codecs.coding.search import Round, candidates, rounds
from csilink.metrics import layer_sgcs

# Reports times candidates times ports and layers that are held at once.
_MOST_HELD = 1 << 14
# Past this many bits a thorough search takes fewer candidates, so that no report takes seconds.
_LONG_BITS = 300


class SearchPlan(NamedTuple):
    """Of `screened` poses, the first round's candidates are coded. The UE decodes its `finalists`.

    `moves` is for an autoencoder, which has no rounds.
    """

    screened: int
    rounds: np.ndarray
    finalists: int = 1
    moves: int = 0

    @property
    def candidates(self) -> int:
        return candidates(self.rounds)


QUICK = SearchPlan(
    screened=12,
    rounds=rounds(
        Round(candidates=2, soft_passes=1, passes=1, paths=2),
        Round(candidates=1, soft_passes=0, passes=1, paths=2),
    ),
)
THOROUGH = {
    1: SearchPlan(
        screened=48,
        rounds=rounds(
            Round(candidates=12, soft_passes=1, passes=1, paths=4),
            Round(candidates=3, soft_passes=1, passes=1, paths=4),
            Round(candidates=1, soft_passes=2, passes=2, paths=4, restarts=3),
        ),
        finalists=4,
        moves=3,
    ),
    2: SearchPlan(
        screened=160,
        rounds=rounds(
            Round(candidates=64, soft_passes=1, passes=2, paths=4),
            Round(candidates=12, soft_passes=2, passes=3, paths=4, restarts=2),
            Round(candidates=3, soft_passes=2, passes=3, paths=6, restarts=14),
        ),
        finalists=16,
        moves=6,
    ),
}


class Posed(Protocol):
    """A codec that turns (report, layer, subband, tx) into a pose before it codes them."""

    def write_bits(
        self, vectors: np.ndarray, length: int, search: SearchPlan
    ) -> tuple[np.ndarray, np.ndarray]:
        """uint8 (report, candidate, length), and a score that ranks a report's candidates."""

    def read_bits(self, bits: np.ndarray, rank: int) -> np.ndarray: ...


def best_reports(
    codec: Posed, vectors: np.ndarray, length: int, quick: SearchPlan, effort: int
) -> np.ndarray:
    """uint8 (report, length). Effort gives up the quick report only for one that decodes better."""
    best = _finalists(codec, vectors, length, quick)
    if not effort:
        return best[:, 0]
    fewer = THOROUGH[effort].rounds.copy()
    fewer["candidates"] = np.ceil(fewer["candidates"] * min(1, _LONG_BITS / length))
    thorough = _finalists(codec, vectors, length, THOROUGH[effort]._replace(rounds=fewer))
    for report, finalists in enumerate(np.hstack([best, thorough])):
        scores = layer_sgcs(vectors[report], codec.read_bits(finalists, vectors.shape[1]))
        best[report, 0] = finalists[np.nansum(scores, axis=1).argmax()]
    return best[:, 0]


def _finalists(codec: Posed, vectors: np.ndarray, length: int, search: SearchPlan) -> np.ndarray:
    step = max(1, _MOST_HELD // (search.candidates * vectors.shape[1] * vectors.shape[3]))
    if len(vectors) > step:
        parts = (vectors[start : start + step] for start in range(0, len(vectors), step))
        return np.concatenate([_finalists(codec, part, length, search) for part in parts])
    bits, scores = codec.write_bits(vectors, length, search)
    if bits.shape[1] == 1:
        return bits
    leaders = np.argsort(-scores, kind="stable")[:, : search.finalists]
    return bits[np.arange(len(bits))[:, None], leaders]
