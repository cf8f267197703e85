"""A user's own port order, as a permutation of the panel's."""

import re
from collections.abc import Sequence

import numpy as np

from csilink.errors import OptionError, quote
from csilink.panel import Panel

# The way in which the ports run first. Polarisations come one after the other, or in turn at each
# element where a name ends in `-paired`.
ORDERS = ("up", "down", "across-bottom", "across-top")
PortOrder = str | Sequence[int] | np.ndarray | None


def named_orders(panel: Panel) -> list[str]:
    paired = [f"{order}-paired" for order in ORDERS] if panel.polarisations == 2 else []
    return [*ORDERS, *paired]


def permutation(order: PortOrder, panel: Panel) -> list[int] | None:
    """For each of the panel's ports, the user's number for it; None if they are all the same.

    `order` is a name, or that list itself, which may be a text with commas.
    """
    if order is None:
        return None
    if not isinstance(order, str):
        ports = np.asarray(order).tolist()
    elif order.removesuffix("-paired") in ORDERS:
        ports = _named(order, panel)
    elif re.fullmatch(r"[0-9]{1,4}(, ?[0-9]{1,4})*", order):
        ports = [int(port) for port in order.split(",")]
    else:
        names = ", ".join(named_orders(panel))
        raise OptionError(f"{quote(order)} is not a port order. Give {names} or a list of ports.")
    own = list(range(panel.ports))
    if np.ndim(ports) != 1 or sorted(ports) != own:
        raise OptionError(f"ports must list each of 0 to {panel.ports - 1} once.")
    return None if ports == own else [int(port) for port in ports]


def _named(order: str, panel: Panel) -> list[int]:
    polarisation, column, row = np.indices((panel.polarisations, panel.columns, panel.rows))
    way = order.removesuffix("-paired")
    if (way in ("down", "across-top")) != panel.top_first:
        row = panel.rows - 1 - row
    element = column * panel.rows + row if way in ("up", "down") else row * panel.columns + column
    paired = element * panel.polarisations + polarisation
    ports: list[int] = (
        (paired if order != way else polarisation * panel.elements + element).ravel().tolist()
    )
    return ports
