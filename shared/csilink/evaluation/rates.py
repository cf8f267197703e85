"""Spectral efficiency in bit/s/Hz, at an SNR of total transmit power over noise per antenna.

Channels are (report, frequency, rx, tx) at unit mean power per entry. Vectors and columns are
(report, layer, frequency, tx), of unit norm or zero.
"""

import numpy as np

from csilink.adaptation.cqi import EFFICIENCY, wideband_cqi
from csilink.adaptation.sinr import nested_sinr
from csilink.channel.measured import measured_share
from csilink.channel.observation import Observation
from csilink.link.csi import Csi

USERS = 4
# Users who report the same beam cannot be told apart, and this keeps their inverse finite.
_LOADING = 1e-6


def adapted(true: Observation, columns: np.ndarray, csi: Csi) -> np.ndarray:
    """Each report's rank, the rate that it claims, and the rate that it gets: (report, 3).

    A rate is rank · efficiency(CQI). The claim has the reported CQI, and is NaN without one. The
    other has the CQI of the columns, here one for each subband, on channels at unit noise.
    """
    sinr = nested_sinr(true.channels, true.edges, columns, np.ones(len(columns)))
    claimed = np.nan if csi.cqi is None else EFFICIENCY[csi.cqi]
    got = EFFICIENCY[wideband_cqi(sinr, csi.rank)]
    return np.stack([csi.rank, csi.rank * claimed, csi.rank * got], axis=1)


def single_user(
    channels: np.ndarray, columns: np.ndarray, rank: np.ndarray, snr: float
) -> np.ndarray:
    """log2 det(I + snr/rank · (HW)ᴴHW), averaged over measured frequencies: (report,)."""
    each = snr / np.maximum(rank, 1)[:, None, None, None]
    heard = channels @ columns.transpose(0, 2, 3, 1)
    gram = (heard.conj().mT @ heard).astype(np.complex128)
    rates: np.ndarray = np.linalg.slogdet(np.eye(columns.shape[1]) + each * gram)[1] / np.log(2)
    return np.divide(rates.mean(axis=1), measured_share(channels))


def listening(channels: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each channel through a combiner matched to its true first layer: (report, frequency, tx)."""
    combiners = (channels @ vectors[:, 0, :, :, None])[..., 0]
    combiners /= np.maximum(np.linalg.norm(combiners, axis=-1, keepdims=True), 1e-20)
    rows: np.ndarray = (combiners.conj()[:, :, None] @ channels)[:, :, 0]
    return rows


def zero_forcing(
    rows: np.ndarray, columns: np.ndarray, groups: np.ndarray, snr: float
) -> np.ndarray:
    """The sum rate of each of `groups`, (group, user), with one layer and equal power a user.

    The BS zero-forces the first layers that were reported; `rows` is what the UEs truly hear.
    """
    reported = columns[groups, 0].swapaxes(1, 2).astype(np.complex128)
    beams = np.linalg.solve(reported @ reported.conj().mT + _LOADING * np.eye(USERS), reported)
    beams /= np.maximum(np.linalg.norm(beams, axis=-1, keepdims=True), 1e-20)
    power = snr / USERS * abs(rows[groups].swapaxes(1, 2) @ beams.mT) ** 2
    wanted = np.diagonal(power, axis1=-2, axis2=-1)
    rates: np.ndarray = np.log2(1 + wanted / (1 + power.sum(axis=-1) - wanted))
    return np.sum(rates.mean(axis=1) / measured_share(rows[:, :, None])[groups], axis=-1)
