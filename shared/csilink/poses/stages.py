"""The paper's figure 2: what each step of its pose does to a sample."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from csilink.poses.shifts import ShiftPose, make_benchmark, to_sparse
from csilink.poses.systems import arbitrary_phases


def draw_stages(vectors: np.ndarray, labels: Sequence[str]) -> Figure:
    """One row of pictures for each of the eigenvectors (report, subband, tx)."""
    # The line of sight of a user at broadside: one peak.
    pose = ShiftPose(make_benchmark(np.ones_like(vectors[:1])))
    raw = arbitrary_phases(vectors)
    stages = {
        "Raw": (raw, "Port", "subband"),
        "After the DFT": (to_sparse(raw), "Angle", "delay"),
        "Standardised": (pose.apply(raw)[0], "Angle", "delay"),
        "Standardised, with EigJO": (pose.apply(vectors)[0], "Angle", "delay"),
    }
    figure = Figure(figsize=(11, 0.9 + 1.3 * len(vectors)), layout="constrained")
    grid = figure.subplots(len(vectors), len(stages), squeeze=False)
    for column, (title, (matrices, across, down)) in zip(grid.T, stages.items(), strict=True):
        column[0].set_title(title)
        column[-1].set_xlabel(f"{across} across, {down} down")
        for axes, matrix in zip(column, matrices, strict=True):
            axes.imshow(np.abs(matrix), aspect="auto", vmin=0)
            axes.set(xticks=[], yticks=[])
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    return figure
