"""How well a TDD BS hears each UE's sounding reference signal."""

import numpy as np

from csilink_sim.drop import Drop
from csilink_sim.network import UE_NOISE_FIGURE_DB
from csilink_sim.settings import RunSettings

_BS_NOISE_FIGURE_DB = 5.0
# Open-loop power control: a UE backs off by this share of the dB by which it would pass this SNR.
_COMPENSATION, _TARGET_DB = 0.8, 10.0
# The symbols that a cell has for SRS in each period; and its UEs with data, where they get files.
_SYMBOLS, _UES_WITH_FILES = 4, 2
_SUBCARRIER_KHZ = 15


def srs_snr_db(drop: Drop, bs_dbm: float, settings: RunSettings) -> np.ndarray:
    """Of an entry of each UE's estimate: n·S / (1 + k·I), with n subcarriers in a subband.

    Each antenna sounds the whole band in one symbol, and S is its SNR. Every other cell sounds k
    antennas in that symbol, and I is what one mean UE of each brings. That counts as white noise.
    """
    level_db = settings.ue_dbm - bs_dbm + UE_NOISE_FIGURE_DB - _BS_NOISE_FIGURE_DB
    most, own = 10 ** (level_db / 10), drop.cells[:, 0]
    power = most * np.minimum(1, (10 ** (_TARGET_DB / 10) / (most * drop.snr)) ** _COMPENSATION)
    interference = (power / np.bincount(own)[own]) @ drop.without(np.s_[:1])
    ues = _UES_WITH_FILES if settings.files else settings.ues
    sharing = ues * settings.srs_antennas / (_SYMBOLS * settings.srs_every)
    subcarriers = settings.subband_khz * settings.slot_ms / _SUBCARRIER_KHZ
    return 10 * np.log10(subcarriers * power * drop.snr / (1 + sharing * interference[own]))
