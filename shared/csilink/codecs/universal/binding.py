"""All that a universal model's tables give for one geometry."""

from collections.abc import Mapping

import numpy as np

from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.delays import Delays
from csilink.codecs.coding.effort import Search
from csilink.codecs.universal.basis import FIRST_BEAM_TAPS, TAPS, axis_matrix
from csilink.codecs.universal.generator import generate, scan_order
from csilink.codecs.universal.grid import Grid
from csilink.codecs.universal.patches import Patches
from csilink.codecs.universal.pose import Pose
from csilink.codecs.universal.screen import screen
from csilink.panel import Panel


class Binding:
    def __init__(self, tables: Mapping[str, np.ndarray], panel: Panel, subbands: int) -> None:
        self.grid, turns = Grid.of(panel, subbands), tables["turns"]
        self.pose, self.order = Pose(panel, turns), scan_order(tables, self.grid)
        self.waves = np.stack([axis_matrix(turns[a], subbands).T for a in (FIRST_BEAM_TAPS, TAPS)])
        delays = Delays.of(self.waves, *np.divmod(self.order, subbands))
        self.coder = Coder(generate(tables, self.grid, self.order, self.pose.shape), delays)
        self.features = self.grid.features(self.grid.coordinates()[self.order])
        self.patches = Patches(self.grid, self.order)

    def search(
        self, vectors: np.ndarray, length: int, search: Search
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Coder.search`, for the poses that promise most, each of which is its header."""
        grids, headers = screen(self.pose, self.coder, vectors, length - self.pose.bits, search)
        return self.coder.search(grids, headers, length, search.rounds)
