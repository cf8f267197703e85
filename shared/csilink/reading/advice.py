"""Say which options would make an array fit, where it does not."""

from itertools import islice, permutations

from csilink.codecs.codebooks.names import PANELS, codebook_names
from csilink.panel import Panel
from csilink.reading.axes import CONTRACT, LAYOUTS, Axes
from csilink.reading.containers import Stored

_SUGGESTED_AXES = 3


def options_that_fit(stored: Stored, panel: Panel, subbands: int) -> str:
    """A sentence that names layouts and axes, or nothing."""

    def fits(axes: Axes | None) -> bool:
        sizes = dict(zip(axes, stored.shape, strict=True)) if axes else {}
        return sizes.get("tx") == panel.ports and sizes.get("part", 2) == 2

    count = len(stored.shape)
    named = {name: layout.axes(count) for name, layout in LAYOUTS.items() if stored.is_complex}
    options = [
        f"--layout {name}"
        for name, axes in named.items()
        if axes and fits(axes) and stored.shape[axes.index("subband")] >= subbands
    ]
    inner = ["subband", "rx", "tx"] if count + stored.is_complex > 4 else ["subband", "tx"]
    inner += ["part"] * (not stored.is_complex)
    if len(inner) <= count <= 6:
        orders = dict.fromkeys(permutations(["report"] * (count - len(inner)) + inner))
        others = (
            f"--axes {','.join(axes)}"
            for axes in orders
            if fits(axes) and stored.shape[axes.index("subband")] % subbands == 0
            if axes not in (*named.values(), CONTRACT.axes(count))
        )
        options += islice(others, _SUGGESTED_AXES)
    return f" Its shape would fit {' or '.join(options)}." if options else ""


def models_that_fit(shape: tuple[int, ...], panel: Panel, subbands: int, file: object) -> str:
    """A sentence that names a codebook and a training command for channels of this shape."""
    _, frequencies, _, ports = shape
    panels = [other for other in PANELS if other.ports == ports and other.polarisations == 1]
    if ports != panel.ports and panels:
        panel = min(panels, key=lambda other: (abs(other.columns - other.rows), other.rows))
    if ports != panel.ports:
        return ""
    if frequencies % subbands and frequencies <= 19:
        subbands = frequencies
    books = [name for name in codebook_names(panel, subbands) if "etype2-c1" in name]
    return (
        f" If these axes are right and the panel is {panel}, "
        + "".join(f"use --model {name}, or " for name in books[:1])
        + f"train a model: csilink train --data {file} --panel {panel} --subbands {subbands} -o DIR"
    )
