"""What `effort` buys: more poses of a channel, and more passes over each."""

from typing import NamedTuple, Protocol

import numpy as np

from csilink.codecs.coding.search import ROUND
from csilink.metrics import layer_sgcs

# Reports times entrants times ports and layers that are held at once.
_MOST_HELD = 1 << 14
# Past this many bits a thorough search takes fewer entrants, so that no report takes seconds.
_LONG_BITS = 300


class Search(NamedTuple):
    """Of `screened` poses, the first round's entrants are coded. The UE decodes its `finalists`.

    `moves` is for an autoencoder, which has no rounds.
    """

    screened: int
    rounds: np.ndarray
    finalists: int = 1
    moves: int = 0

    @property
    def entrants(self) -> int:
        return int(self.rounds[0]["entrants"])


def rounds(*each: tuple[int, int, int, int, int]) -> np.ndarray:
    """Each as (entrants, soft passes, real passes, paths, shakes): see `ROUND`."""
    return np.array(list(each), ROUND)


QUICK = Search(12, rounds((2, 1, 1, 2, 0), (1, 0, 1, 2, 0)))
THOROUGH = {
    1: Search(48, rounds((12, 1, 1, 4, 0), (3, 1, 1, 4, 0), (1, 2, 2, 4, 3)), finalists=4, moves=3),
    2: Search(
        160, rounds((64, 1, 2, 4, 0), (12, 2, 3, 4, 2), (3, 2, 3, 6, 14)), finalists=16, moves=6
    ),
}


class Posed(Protocol):
    """A codec that turns (report, layer, subband, tx) into a pose before it codes them."""

    def write_bits(
        self, vectors: np.ndarray, length: int, search: Search
    ) -> tuple[np.ndarray, np.ndarray]:
        """uint8 (report, entrant, length), and a score by which to compare a report's entrants."""

    def read_bits(self, bits: np.ndarray, rank: int) -> np.ndarray: ...


def best_reports(
    codec: Posed, vectors: np.ndarray, length: int, quick: Search, effort: int
) -> np.ndarray:
    """uint8 (report, length). Effort gives up the quick report only for one that decodes better."""
    best = _finalists(codec, vectors, length, quick)
    if not effort:
        return best[:, 0]
    fewer = THOROUGH[effort].rounds.copy()
    fewer["entrants"] = np.ceil(fewer["entrants"] * min(1, _LONG_BITS / length))
    thorough = _finalists(codec, vectors, length, THOROUGH[effort]._replace(rounds=fewer))
    for report, finalists in enumerate(np.hstack([best, thorough])):
        scores = layer_sgcs(vectors[report], codec.read_bits(finalists, vectors.shape[1]))
        best[report, 0] = finalists[np.nansum(scores, axis=1).argmax()]
    return best[:, 0]


def _finalists(codec: Posed, vectors: np.ndarray, length: int, search: Search) -> np.ndarray:
    step = max(1, _MOST_HELD // (search.entrants * vectors.shape[1] * vectors.shape[3]))
    if len(vectors) > step:
        parts = (vectors[start : start + step] for start in range(0, len(vectors), step))
        return np.concatenate([_finalists(codec, part, length, search) for part in parts])
    bits, scores = codec.write_bits(vectors, length, search)
    if bits.shape[1] == 1:
        return bits
    leaders = np.argsort(-scores, kind="stable")[:, : search.finalists]
    return bits[np.arange(len(bits))[:, None], leaders]
