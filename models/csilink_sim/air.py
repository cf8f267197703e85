"""What the UEs of one slot really hear."""

from typing import NamedTuple

import numpy as np

from csilink.kernels.jit import kernel
from csilink.kernels.lanes import LANES, conj, load, real, spread, store, widen
from csilink_sim.matrices import inner, invert
from csilink_sim.scheduler import Grants


class Air(NamedTuple):
    """The true channels, at unit noise and unit power of each cell.

    cells: (ue, link), those that it has channels from, its own first.
    channels: their conjugates, planar (ue, link, rx, tx, 2, frequency).
    distant: (ue, cell), the mean power that it gets from each other cell while that sends.
    """

    cells: np.ndarray
    channels: np.ndarray
    distant: np.ndarray


@kernel
def hear(air: Air, grants: Grants, sinr: np.ndarray) -> None:
    """Fill `sinr`, (ue, layer, frequency), for each layer that is sent.

    The receiver is MMSE, and knows its interference. With R = noise · I + Σ ggᴴ over all layers
    that it hears as g = H·b, and q = gᴴR⁻¹g for its own, SINR = q / (1 − q).
    """
    ues, links, rx, _, _, width = air.channels.shape
    heard = np.empty((sinr.shape[1] + 1, rx, 2, width))
    covariance = np.empty((rx, rx, 2, width))
    for ue in range(ues):
        if not grants.layers[ue]:
            continue
        noise = 1.0
        for cell in range(len(grants.counts)):
            noise += air.distant[ue, cell] * (grants.counts[cell] > 0)
        for at in range(0, width, LANES):
            zero = widen(spread(0j))
            for row in range(rx):
                for column in range(rx):
                    store(zero + noise * (row == column), covariance, row, column, at)
            for link in range(links):
                cell = air.cells[ue, link]
                for layer in range(grants.counts[cell]):
                    # The UE's own layers are kept, and all others pass through the last place.
                    own = grants.owners[cell, layer] == ue
                    place = grants.places[cell, layer] if own else len(heard) - 1
                    for row in range(rx):
                        g = inner(air.channels[ue, link, row], grants.beams[cell, layer], at)
                        store(widen(g), heard, place, row, at)
                    for row in range(rx):
                        for column in range(rx):
                            both = load(heard, place, row, at) * conj(
                                load(heard, place, column, at)
                            )
                            both += load(covariance, row, column, at)
                            store(both, covariance, row, column, at)
            invert(covariance, rx, at)
            for place in range(grants.layers[ue]):
                q = zero
                for row in range(rx):
                    for column in range(rx):
                        both = conj(load(heard, place, row, at)) * load(heard, place, column, at)
                        q += both * load(covariance, row, column, at)
                store(max(real(q), 0) / max(1 - real(q), 1e-9), sinr, ue, place, at)
