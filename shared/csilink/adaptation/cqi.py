"""CQI (TS 38.214, 5.2.2.1): the highest index that would lose at most a tenth of its blocks."""

import numpy as np

from csilink.adaptation.sinr import only_measured
from csilink.channel.subbands import Edges, as_array
from csilink.kernels.jit import kernel

# Table 5.2.2.1-3, from CQI 0, which is out of range: bits a symbol, times the code rate.
EFFICIENCY = (
    np.array([0, 2, 2, 2, 4, 4, 4, 6, 6, 6, 6, 6, 8, 8, 8, 8])
    * np.array([0, 78, 193, 449, 378, 490, 616, 466, 567, 666, 772, 873, 711, 797, 885, 948])
    / 1024
)
# From CQI 3 to 14, where Sionna SYS's tables lose a tenth of the transport blocks of four layers on
# 52 resource blocks. They do not reach the rest: CQI 1 and 2 lie 2 dB from Shannon's bound, and
# CQI 15 one more step above CQI 14.
THRESHOLD_DB = np.array(
    [-np.inf, -7.5, -3.2, 0.2, 4.3, 6.4, 8.2, 9.8, 11.5, 14.1, 16.0, 17.8, 19.3, 21.6, 23.8, 26.0]
)
# EESM's β for each CQI's modulation and code rate, as in Sionna SYS.
BETA = np.array(
    [1.6, 1.6, 1.63, 1.73, 4.27, 5.16, 6.16, 10.97,
     14.96, 19.33, 24.51, 29.94, 65.0, 92.48, 118.74, 132.54]
)  # fmt: skip
_THRESHOLD = 10 ** (THRESHOLD_DB / 10)


def cqi(sinr: np.ndarray, edges: Edges) -> np.ndarray:
    """The CQI of each run of frequencies between `edges`: (report, run).

    It is the highest whose effective SINR, −β·ln(mean exp(−SINR / β)), reaches its threshold. The
    mean is over the measured frequencies and the layers of `sinr`, (report, frequency, layer): one
    codeword. A run in which nothing was measured gets the CQI of the whole band.
    """
    return _cqi(np.ascontiguousarray(sinr), as_array(edges))


def wideband_cqi(nested: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """Of each report at its own rank, from `nested_sinr`. It is 0 at rank 0."""
    found, band = np.zeros(len(rank), np.int64), (0, nested.shape[2])
    for own in np.unique(rank[rank > 0]):
        found[rank == own] = cqi(nested[rank == own, own - 1, :, :own], band)[:, 0]
    return found


@kernel
def _cqi(sinr: np.ndarray, edges: np.ndarray) -> np.ndarray:
    found = np.empty((len(sinr), len(edges) - 1), np.int64)
    for report in range(len(sinr)):
        for run in range(len(edges) - 1):
            own = only_measured(sinr[report, edges[run] : edges[run + 1]])
            own = own if len(own) else only_measured(sinr[report])
            found[report, run] = codeword_cqi(own, sinr.shape[2])
    return found


@kernel
def codeword_cqi(sinr: np.ndarray, rank: int) -> int:
    """The CQI of one codeword on the first `rank` layers of `sinr`, (frequency, layer)."""
    count, mean = len(sinr) * rank, 0.0
    for frequency in range(len(sinr)):
        for layer in range(rank):
            mean += sinr[frequency, layer] / count
    for index in range(len(BETA) - 1, 0, -1):
        # The effective SINR is never above the mean.
        if mean >= _THRESHOLD[index]:
            total = 0.0
            for frequency in range(len(sinr)):
                for layer in range(rank):
                    total += np.exp((_THRESHOLD[index] - sinr[frequency, layer]) / BETA[index])
            if total <= count:
                return index
    return 0
