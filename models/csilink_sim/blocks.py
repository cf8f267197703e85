"""Transport blocks: their MCS, their errors and HARQ."""

from typing import NamedTuple, Self

import numpy as np

from csilink.kernels.jit import kernel

# TS 38.214, table 5.1.3.1-2, which has 256QAM: bits a symbol, times the code rate.
EFFICIENCY = np.repeat([2, 4, 6, 8], [5, 6, 9, 8]) / 1024 * np.array(
    [120, 193, 308, 449, 602, 378, 434, 490, 553, 616, 658, 466, 517, 567,
     616, 666, 719, 772, 822, 873, 682.5, 711, 754, 797, 841, 885, 916.5, 948]
)  # fmt: skip
# From MCS 2 to 26, where Sionna SYS's tables lose a tenth of the blocks of one layer on 52 resource
# blocks. They do not reach the rest: MCS 0 and 1 lie 2 dB from Shannon's bound, and 27 a step up.
THRESHOLD_DB = np.array(
    [-5.5, -3.2, -1.6, 0.1, 1.7, 3.9, 4.9, 6.2, 6.5, 8.0, 8.3, 9.7, 10.9, 11.3,
     13.0, 13.7, 14.7, 15.8, 16.4, 17.6, 19.0, 19.2, 20.4, 21.3, 22.6, 23.7, 24.3, 25.4]
)  # fmt: skip
# EESM's β, as in Sionna SYS.
BETA = np.array(
    [1.6, 1.63, 1.67, 1.73, 1.79, 4.27, 4.71, 5.16, 5.66, 6.16, 6.5, 10.97, 12.92, 14.96,
     17.06, 19.33, 21.85, 24.51, 27.14, 29.94, 56.48, 65.0, 78.58, 92.48, 106.27, 118.74, 126.36,
     132.54]
)  # fmt: skip
TARGET_BLER = 0.1
# In those tables, errors fall from nine tenths to one tenth within so many dB, in the mean.
WATERFALL_DB = 0.75
ROUND_TRIP_SLOTS, MOST_TRIES, _PROCESSES = 8, 4, 16
_FREE = np.iinfo(np.int64).max


class Queues(NamedTuple):
    """Each UE's bits that are `unsent` and `delivered`, and its HARQ processes (ue, process).

    A lost block is sent again from the slot `due` on. It has `bits` at an `mcs` on `layers`, and
    its `tries` so far have brought `information`, in bits a resource element.
    """

    unsent: np.ndarray
    delivered: np.ndarray
    due: np.ndarray
    bits: np.ndarray
    mcs: np.ndarray
    layers: np.ndarray
    tries: np.ndarray
    information: np.ndarray

    @classmethod
    def empty(cls, ues: int) -> Self:
        due, bits, mcs, layers, tries = np.full((5, ues, _PROCESSES), _FREE)
        unsent, delivered = np.zeros((2, ues))
        return cls(unsent, delivered, due, bits, mcs, layers, tries, np.zeros(due.shape))

    def ready(self, slot: int) -> np.ndarray:
        """Whether each UE has a block to send. It has more processes than can be waiting."""
        return (self.unsent > 0) | (self.due.min(axis=1) <= slot)


@kernel
def send(
    queues: Queues,
    slot: int,
    ues: np.ndarray,
    layers: np.ndarray,
    mcs: np.ndarray,
    sinr: np.ndarray,
    draws: np.ndarray,
    elements: float,
) -> np.ndarray:
    """Send these UEs their oldest block that is due, or else a new one at `mcs`.

    Returns 1 where a new block was lost, 0 where one arrived, and NaN for an old one. A try brings
    layers · log₂(1 + SINR) by incremental redundancy, with the EESM's SINR. A block that is still
    lost after the last goes back among the unsent bits.

    `layers`, `sinr` and the uniform `draws` are of all UEs. `elements` are those of one layer.
    """
    lost = np.full(len(ues), np.nan)
    for row, ue in enumerate(ues):
        oldest = free = 0
        for process in range(_PROCESSES):
            oldest = process if queues.due[ue, process] < queues.due[ue, oldest] else oldest
            free = process if queues.due[ue, process] == _FREE else free
        new = queues.due[ue, oldest] > slot
        block = ue, free if new else oldest
        if new:
            bits = int(min(queues.unsent[ue], EFFICIENCY[mcs[row]] * layers[ue] * elements))
            queues.bits[block], queues.mcs[block], queues.layers[block] = bits, mcs[row], layers[ue]
            queues.tries[block], queues.information[block] = 0, 0
            queues.unsent[ue] -= bits
        effective = eesm(sinr[ue], layers[ue], BETA[queues.mcs[block]])
        queues.information[block] += layers[ue] * np.log2(1 + effective)
        queues.tries[block] += 1
        combined = 2 ** (queues.information[block] / queues.layers[block]) - 1
        failed = draws[ue] < error_rate(combined, queues.mcs[block])
        queues.due[block] = _FREE
        if not failed:
            queues.delivered[ue] += queues.bits[block]
        elif queues.tries[block] < MOST_TRIES:
            queues.due[block] = slot + ROUND_TRIP_SLOTS
        else:
            queues.unsent[ue] += queues.bits[block]
        if new:
            lost[row] = failed
    return lost


@kernel
def eesm(sinr: np.ndarray, layers: int, beta: float) -> float:
    """−β·ln(mean exp(−SINR / β)) over the first layers of (layer, frequency).

    A frequency at which no layer is heard at all was not measured, and does not count.
    """
    total, count = 0.0, 0
    for frequency in range(sinr.shape[1]):
        own = heard = 0.0
        for layer in range(layers):
            own += np.exp(-min(sinr[layer, frequency] / beta, 100.0))
            heard += sinr[layer, frequency]
        if heard:
            total, count = total + own, count + layers
    return -beta * np.log(total / count) if count else 0.0


@kernel
def error_rate(sinr: float, mcs: int) -> float:
    """A logistic curve in dB, which meets the target at the MCS's threshold."""
    odds = (1 - TARGET_BLER) / TARGET_BLER
    margin_db = 10 * np.log10(max(sinr, 1e-9)) - THRESHOLD_DB[mcs]
    return 1 / (1 + odds ** (1 + 2 * margin_db / WATERFALL_DB))
