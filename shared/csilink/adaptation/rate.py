"""The rate by which a UE picks its rank."""

from typing import Any

import numpy as np

from csilink.adaptation.cqi import EFFICIENCY, codeword_cqi
from csilink.adaptation.sinr import only_measured
from csilink.kernels.jit import kernel

# How far 5G's codes lie from Shannon's bound, and the most that 256QAM carries.
_SHANNON_GAP, _MOST_RATE = 1.6, 7.4


@kernel
def layer_rate(sinr: Any) -> Any:
    """min(log₂(1 + SINR / 1.6), 7.4), of a number or an array."""
    return np.minimum(np.log2(1 + sinr / _SHANNON_GAP), _MOST_RATE)


def rate(sinr: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """½ · (rank · efficiency(CQI) + Σₗ layer_rate(SINRₗ)), in bits a symbol.

    The first term is what one codeword carries, which its weakest layer holds back. It moves in
    steps of 2 dB. The second, a mean over measured frequencies, is what layers could carry apart.

    sinr: float64 (report, choice, frequency, layer). ranks: (choice,). Returns (report, choice).
    """
    return _rate(np.ascontiguousarray(sinr), np.asarray(ranks, np.int64))


@kernel
def _rate(sinr: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    rates = np.empty(sinr.shape[:2])
    for report in range(len(sinr)):
        for choice, rank in enumerate(ranks):
            own, apart = only_measured(sinr[report, choice]), 0.0
            for frequency in range(len(own)):
                for layer in range(rank):
                    apart += layer_rate(own[frequency, layer])
            codeword = rank * EFFICIENCY[codeword_cqi(own, rank)]
            rates[report, choice] = (codeword + apart / max(len(own), 1)) / 2
    return rates
