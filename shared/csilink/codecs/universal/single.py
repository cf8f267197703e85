"""Reports that stand alone: a pose and every layer, in one number that fills the budget."""

from collections.abc import Callable

import numpy as np

from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.delays import Delays
from csilink.codecs.coding.effort import QUICK, SearchPlan, best_reports
from csilink.codecs.coding.reader import Parsed
from csilink.codecs.coding.search import Round, rounds
from csilink.codecs.universal.binding import Binding, columns
from csilink.codecs.universal.patches import correct
from csilink.codecs.universal.pose import Rotation
from csilink.codecs.universal.screen import screen
from csilink.kernels.jit import kernel

PostFilter = Callable[[np.ndarray], np.ndarray]
# A short report of one polarisation has few poses worth a look, so effort 0 codes only one.
_LEAN, _LEAN_BITS = (
    SearchPlan(screened=4, rounds=rounds(Round(candidates=1, soft_passes=1, passes=1, paths=2))),
    64,
)


class SingleCoder:
    """In a stream, a `coder` of its own puts the fields `leading` in front of the pose."""

    def __init__(
        self,
        binding: Binding,
        post_filter: PostFilter,
        coder: Coder | None = None,
        leading: tuple[int, ...] = (),
    ) -> None:
        self.binding, self.post_filter = binding, post_filter
        self._coder, self._leading = coder or binding.coder, leading

    def best(self, vectors: np.ndarray, length: int, effort: int) -> np.ndarray:
        lean = self.binding.grid.polarisations == 1 and length < _LEAN_BITS
        return best_reports(self, vectors, length, _LEAN if lean else QUICK, effort)

    def write_bits(
        self, vectors: np.ndarray, length: int, search: SearchPlan
    ) -> tuple[np.ndarray, np.ndarray]:
        pose = self.binding.pose
        grids, headers = screen(pose, self._coder, vectors, length - pose.bits, search)
        if self._leading:
            leading = np.broadcast_to(self._leading, (*headers.shape[:2], len(self._leading)))
            headers = np.concatenate([leading, headers], axis=2)
        return self._coder.search(grids, headers, length, search.rounds)[:2]

    def read(self, bits: np.ndarray, rank: int) -> Parsed:
        """With the pose as its header."""
        parsed = self._coder.read(bits, rank)
        if not self._leading:
            return parsed
        return parsed._replace(header=np.ascontiguousarray(parsed.header[:, len(self._leading) :]))

    def columns(self, parsed: Parsed) -> np.ndarray:
        bound, (poses, values, _) = self.binding, parsed
        outputs = self.post_filter(bound.patches.gather(values))
        geometry = bound.coder.delays, bound.pose.back, bound.patches.neighbours
        return _columns(*geometry, values, outputs, poses)

    def read_bits(self, bits: np.ndarray, rank: int) -> np.ndarray:
        return self.columns(self.read(bits, rank))


@kernel
def _columns(
    delays: Delays,
    back: Rotation,
    neighbours: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
    poses: np.ndarray,
) -> np.ndarray:
    return columns(delays, back, correct(neighbours, values, outputs), poses)
