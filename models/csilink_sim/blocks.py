"""Link adaptation and block errors, which are Sionna SYS's."""

from functools import cache

import numpy as np
import torch
from sionna.phy.nr.utils import MCSDecoderNR, TransportBlockNR
from sionna.sys import EESM, OuterLoopLinkAdaptation, PHYAbstraction

# PDSCH with 256QAM, which is the CQI's table.
_TABLE = {"mcs_table_index": 2, "mcs_category": 1}
# Of a resource block's 14 symbols, control and reference signals take 3.
_ELEMENTS_PER_BLOCK, _BLOCK_KHZ = 12 * 11, 180
TARGET_BLER = 0.1
# Sionna takes an SINR of 0 for a layer that was not sent.
_FAINT = 1e-6


@cache
def _tables() -> PHYAbstraction:
    return PHYAbstraction(device="cpu")


class Blocks:
    """A transport block a slot for each scheduled UE, never sent again. Arrays are (cell, ue)."""

    def __init__(self, cells: int, ues: int, band_khz: float) -> None:
        self._elements = round(band_khz / _BLOCK_KHZ) * _ELEMENTS_PER_BLOCK
        self._loop = OuterLoopLinkAdaptation(
            _tables(), ues, TARGET_BLER, batch_size=cells, device="cpu"
        )
        self._eesm, self._mcs = EESM(device="cpu"), MCSDecoderNR(device="cpu")
        self._sizes = TransportBlockNR(device="cpu").transport_block_size
        self._acks = torch.full((cells, ues), -1)

    @property
    def offset_db(self) -> np.ndarray:
        return self._loop.offset.numpy()

    def send(
        self,
        likely: np.ndarray,
        sinr: np.ndarray,
        layers: np.ndarray,
        draws: np.ndarray,
        step_db: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bits that each UE gets, and whether it lost a block.

        likely: the SINR that the BS expects. sinr: the true ones, (cell, frequency, ue, layer).
        draws: uniform in [0, 1). step_db: how far a NACK moves the outer loop.
        """
        elements = torch.from_numpy(layers * self._elements).int()
        self._loop.delta_up = step_db
        mcs = self._loop(elements, self._acks, torch.from_numpy(likely), **_TABLE)
        used = np.arange(sinr.shape[3]) < layers[:, None, :, None]
        heard = torch.from_numpy(np.maximum(sinr, _FAINT) * used)[:, None]
        effective = self._eesm(heard, mcs, **_TABLE)
        chance = _tables()(mcs, sinr_eff=effective, num_allocated_re=elements, **_TABLE)[3]
        # Sionna's own draws would differ from scheme to scheme.
        lost = draws < chance.numpy()
        order, code_rate = self._mcs(mcs, *_TABLE.values())
        bits = self._sizes(order, code_rate, order * elements)[0].numpy()
        self._acks = torch.from_numpy(np.where(layers > 0, ~lost, -1))
        return np.where((layers > 0) & ~lost, bits, 0), lost
