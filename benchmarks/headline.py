"""A plot of `universal` beside the 5G codebooks, on the drops of docs/results.md.

python -m benchmarks.headline uma.npy docs/figures/uma.png
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from csilink import evaluate
from csilink.evaluation.plot import label_bits_and_sgcs
from csilink.formats.pictures import save_picture

PANEL, BITS, MARKED_BITS = "8x2-dualpol", [21, 32, 45, 57, 86, 142, 200, 288], 86


def draw(channels: np.ndarray) -> Figure:
    summary = evaluate(channels, "universal", panel=PANEL, bits=BITS)
    type1 = evaluate(channels, f"type1-{PANEL}", baselines=False).results
    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    curves = {"csilink": summary.results, "5G eType II": summary.baselines, "5G Type I": type1}
    for label, results in curves.items():
        points = sorted((result.mean_bits, result.sgcs) for result in results)
        axes.plot(*zip(*points, strict=True), "o-", markersize=5, label=label)
    marked = summary.results[BITS.index(MARKED_BITS)]
    needs = marked.versus_etype2.bits_for_same_sgcs
    ends = (MARKED_BITS, marked.sgcs), (needs, marked.sgcs)
    axes.annotate("", *ends, arrowprops={"arrowstyle": "->", "shrinkB": 4})
    middle = (MARKED_BITS * needs) ** 0.5, marked.sgcs
    note = f"{MARKED_BITS} bits, not {needs:.0f}"
    axes.annotate(note, middle, (10, 4), textcoords="offset points", ha="center", size="small")
    label_bits_and_sgcs(axes)
    axes.set_title(f"{len(channels):,} urban macro drops, 32 ports, rank 1")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


if __name__ == "__main__":
    save_picture(draw(np.load(sys.argv[1])), Path(sys.argv[2]))
