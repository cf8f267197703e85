"""How many bits `universal` saves over eType II, by the number of ports. It needs Sionna.

python -m benchmarks.savings FOLDER   prints the table, and draws `savings.png` there.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from csilink import evaluate
from csilink.evaluation.results import Result
from csilink.formats.pictures import save_picture
from csilink.formats.tables import tabulate
from csilink.panel import Panel
from csilink_data.drops import Scenario, drop
from csilink_data.paths import centres

PANELS = ("4x1-dualpol", "4x2-dualpol", "8x2-dualpol", "8x4-dualpol", "16x4-dualpol")
LINKS, SEED, COMBINATIONS, EFFORTS = 400, 1, (3, 6), (0, 2)
# About how steeply ln(1 - SGCS) falls with ln bits, and the least step in ln bits that shows it.
SLOPE, LEAST_STEP = 0.6, 0.08


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rays = drop(Scenario("uma", 200), LINKS, SEED)
    rows, shares = [], {}
    for panel in map(Panel.of, PANELS):
        channels = rays.channels(panel, centres(13))
        row = {"panel": str(panel), "ports": str(panel.ports)}
        for effort in EFFORTS:
            books = [f"etype2-c{number}-{panel}" for number in COMBINATIONS]
            rivals = evaluate(channels, books, effort=effort, baselines=False).results
            for number, rival in zip(COMBINATIONS, rivals, strict=True):
                bits = _bits_to_match(channels, panel, effort, rival)
                shares.setdefault((number, effort), []).append(100 * bits / rival.mean_bits)
                row[f"c{number}, effort {effort}"] = f"{bits:.0f} of {rival.mean_bits:.0f}"
        rows.append(row)
    print(tabulate(rows))
    save_picture(_by_ports(shares), folder / "savings.png")


def _bits_to_match(channels: np.ndarray, panel: Panel, effort: int, rival: Result) -> float:
    """From two budgets near the answer, between which ln(1 - SGCS) is straight in ln bits."""

    def loss(bits: int) -> float:
        found = evaluate(
            channels, "universal", panel=panel, bits=bits, effort=effort, baselines=False
        )
        return np.log((1 - found.results[0].sgcs) / (1 - rival.sgcs))

    first = round(rival.mean_bits / 2)
    near = loss(first)
    second = round(first * np.exp(np.copysign(max(abs(near) / SLOPE, LEAST_STEP), near)))
    return first * (second / first) ** (near / (near - loss(second)))


def _by_ports(shares: dict[tuple[int, int], list[float]]) -> Figure:
    figure, ports = Figure((6.4, 3.8), layout="constrained"), [Panel.of(p).ports for p in PANELS]
    axes = figure.subplots()
    for (number, effort), share in sorted(shares.items()):
        style = f"C{COMBINATIONS.index(number)}o{'-' if effort else '--'}"
        axes.plot(ports, share, style, label=f"combination {number}, both at effort {effort}")
    axes.set(xscale="log", xlabel="Ports", ylabel="Share of eType II's bits (%)", ylim=(0, 100))
    axes.set_xticks(ports, map(str, ports))
    axes.minorticks_off()
    axes.set_title("What universal needs for the same SGCS, on urban macro drops")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    return figure


if __name__ == "__main__":
    main(Path(sys.argv[1]))
