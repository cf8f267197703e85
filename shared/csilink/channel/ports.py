"""A user's own port order, as a permutation of the panel's."""

import re
from collections.abc import Sequence

import numpy as np

from csilink.errors import OptionError, quote
from csilink.panel import Panel

# The way in which the ports run first. Polarisations come one after the other, or in turn at each
# element where `-paired` follows. An ending like `-2x1-panels` cuts the array into so many columns
# and rows of panels, which are numbered one after the other and run the same way as their ports.
ORDERS = ("up", "down", "across-bottom", "across-top")
PortOrder = str | Sequence[int] | np.ndarray | None
_NAME = re.compile(rf"({'|'.join(ORDERS)})(-paired)?(?:-([1-9][0-9]?)x([1-9][0-9]?)-panels)?")
# Columns and rows of panels.
_USUAL_SPLITS = ((2, 1), (1, 2), (4, 1), (2, 2))


def named_orders(panel: Panel) -> list[str]:
    """The orders of one panel, then those of the usual arrays of several."""
    pairings = ("", "-paired") if panel.polarisations == 2 else ("",)
    splits = [
        f"-{across}x{up}-panels"
        for across, up in _USUAL_SPLITS
        if panel.columns % across == 0 and panel.rows % up == 0
    ]
    return [
        way + paired + split for split in ["", *splits] for paired in pairings for way in ORDERS
    ]


def permutation(order: PortOrder, panel: Panel) -> list[int] | None:
    """For each of the panel's ports, the user's number for it; None if they are all the same.

    `order` is a name, or that list itself, which may be a text with commas.
    """
    if order is None:
        return None
    if not isinstance(order, str):
        ports = np.asarray(order).tolist()
    elif name := _NAME.fullmatch(order):
        ports = _named(name[1], bool(name[2]), int(name[3] or 1), int(name[4] or 1), panel)
    elif re.fullmatch(r"[0-9]{1,4}(, ?[0-9]{1,4})*", order):
        ports = [int(port) for port in order.split(",")]
    else:
        raise OptionError(
            f"{quote(order)} is not a port order. Give {', '.join(ORDERS)}, to which -paired and "
            "then an ending like -2x1-panels may be added, or a list of ports."
        )
    own = list(range(panel.ports))
    if np.ndim(ports) != 1 or sorted(ports) != own:
        raise OptionError(f"ports must list each of 0 to {panel.ports - 1} once.")
    return None if ports == own else [int(port) for port in ports]


def _named(way: str, paired: bool, across: int, up: int, panel: Panel) -> list[int]:
    if panel.columns % across or panel.rows % up:
        raise OptionError(
            f"{panel} cannot be cut into {across}x{up} panels. Name the whole array as the panel."
        )

    def count(column: np.ndarray, row: np.ndarray, columns: int, rows: int) -> np.ndarray:
        return column * rows + row if way in ("up", "down") else row * columns + column

    polarisation, column, row = np.indices((panel.polarisations, panel.columns, panel.rows))
    if (way in ("down", "across-top")) != panel.top_first:
        row = panel.rows - 1 - row
    columns, rows = panel.columns // across, panel.rows // up
    element = count(column % columns, row % rows, columns, rows)
    if paired:
        within = element * panel.polarisations + polarisation
    else:
        within = polarisation * columns * rows + element
    before = count(column // columns, row // rows, across, up) * panel.ports // (across * up)
    return (before + within).ravel().tolist()
