"""All that a universal model's tables give for one geometry."""

from collections.abc import Mapping

import numpy as np

from csilink.codecs.coding.coder import Coder
from csilink.codecs.coding.delays import Delays, synthesise
from csilink.codecs.columns import gram_schmidt
from csilink.codecs.universal.basis import FIRST_BEAM_TAPS, TAPS, axis_matrix
from csilink.codecs.universal.generator import generate, pose_header, scan_order
from csilink.codecs.universal.grid import Grid
from csilink.codecs.universal.patches import Patches
from csilink.codecs.universal.pose import Pose, Rotation, undo
from csilink.kernels.jit import kernel
from csilink.panel import Panel


class Binding:
    def __init__(self, tables: Mapping[str, np.ndarray], panel: Panel, subbands: int) -> None:
        self.grid, turns = Grid.of(panel, subbands), tables["turns"]
        self.pose, self.order = Pose(panel, turns), scan_order(tables, self.grid)
        self.waves = np.stack([axis_matrix(turns[a], subbands).T for a in (FIRST_BEAM_TAPS, TAPS)])
        delays = Delays.of(self.waves, *np.divmod(self.order, subbands))
        header = pose_header(tables, self.grid, self.pose.shape)
        self.coder = Coder(generate(tables, self.grid, self.order, header), delays)
        self.features = self.grid.features(self.grid.coordinates()[self.order])
        self.patches = Patches(self.grid, self.order, self.features)


@kernel
def columns(
    delays: Delays, back: Rotation, coefficients: np.ndarray, poses: np.ndarray
) -> np.ndarray:
    """Complex64 (report, layer, position) to the unit columns of a precoder."""
    found = undo(back, synthesise(delays, coefficients), poses, delays.analysis.shape[1])
    gram_schmidt(found)
    return found
