"""The rate by which a UE picks its rank."""

from typing import Any

import numpy as np

from csilink.adaptation.cqi import EFFICIENCY, codeword_cqi
from csilink.adaptation.sinr import only_measured, perfect_sinr
from csilink.channel.eigen import MAX_RANK
from csilink.channel.observation import Observation
from csilink.channel.subbands import as_array
from csilink.kernels.jit import kernel

# How far 5G's codes lie from Shannon's bound, and the most that 256QAM carries.
_SHANNON_GAP, _MOST_RATE = 1.6, 7.4
_RANKS, _LARGE = np.arange(1, MAX_RANK + 1), 1e200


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
            rates[report, choice] = _one_rate(sinr[report, choice], rank)
    return rates


def nested_rates(sinr: np.ndarray) -> np.ndarray:
    """(report, rank), of `nested_sinr`."""
    return _rate(sinr, _RANKS[: sinr.shape[1]])


def perfect_rates(
    seen: Observation, noise: np.ndarray, rows: list[int], most: int, gains: tuple[float, ...]
) -> np.ndarray:
    """(row, gain, rank): up to the `most`, if columns gathered such shares of their eigenvalues."""
    channels, values = np.ascontiguousarray(seen.channels), np.ascontiguousarray(seen.values)
    noise = np.ascontiguousarray(noise, np.float64)
    return _perfect_rates(
        channels, as_array(seen.edges), values, noise, np.array(rows), most, gains
    )


@kernel
def _perfect_rates(
    channels: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    noise: np.ndarray,
    rows: np.ndarray,
    most: int,
    gains: tuple[float, ...],
) -> np.ndarray:
    rates = np.empty((len(rows), len(gains), most))
    for own, row in enumerate(rows):
        for index, gain in enumerate(gains):
            sinr = perfect_sinr(channels[row], edges, values[row, :most], noise[row] / gain)
            for rank in range(1, most + 1):
                rates[own, index, rank - 1] = _one_rate(sinr[rank - 1], rank)
    return rates


@kernel
def _one_rate(sinr: np.ndarray, rank: int) -> float:
    """Σ `layer_rate` is the logarithm of a product, which is taken only as that grows large."""
    own, apart, product = only_measured(sinr), 0.0, 1.0
    for frequency in range(len(own)):
        for layer in range(rank):
            product *= min(1 + own[frequency, layer] / _SHANNON_GAP, 2**_MOST_RATE)
        if product > _LARGE:
            apart, product = apart + np.log2(product), 1.0
    apart = (apart + np.log2(product)) / max(len(own), 1)
    return float((rank * EFFICIENCY[codeword_cqi(own, rank)] + apart) / 2)
