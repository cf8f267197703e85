"""The base stations of one drop under one scheme: what they know, learn and send."""

import numpy as np

from csilink.adaptation import cqi
from csilink.channel.subbands import Edges
from csilink.kernels.lanes import planar
from csilink.link.csi import Csi
from csilink_sim.air import Air, hear
from csilink_sim.blocks import EFFICIENCY, TARGET_BLER, THRESHOLD_DB, Queues, send
from csilink_sim.scheduler import Grants, Known, schedule
from csilink_sim.settings import RunSettings

# A CQI says that the SINR lies in a step of about 2 dB over its threshold. CQI 0 has none.
_CQI_SINR = 10 ** ((cqi.THRESHOLD_DB.clip(min=-11) + 1) / 10)
_FAIRNESS_MS, _FIRST_RATE = 50, 0.1
# The UEs measure their interference over about so long.
_ACTIVITY_MS = 10
# ε times the ports. Throughput changes by under 1% within a factor of three, for any feedback.
_LEAKAGE = 0.04
# The outer loop's step for one UE, which has halved after so many blocks; and that for all UEs.
_FIRST_STEP_DB, _LAST_STEP_DB, _SETTLING_BLOCKS, _COMMON_STEP_DB = 2.0, 0.5, 20, 0.2


class Stations:
    """Arrays have a row for each UE of the drop, whether it has arrived or not.

    activity: the share of the last slots in which each cell sent.
    """

    def __init__(self, air: Air, edges: Edges, cap: int, settings: RunSettings) -> None:
        (ues, cells), (*_, tx, _, width) = air.distant.shape, air.channels.shape
        self._air, self._settings, self._widths = air, settings, np.diff(edges)
        self._elements = settings.elements(len(edges) - 1, tx)
        self._cell = np.ascontiguousarray(air.cells[:, 0])
        self._shares = ((np.arange(width) < edges[-1]) / edges[-1]).astype(np.float32)
        self._columns = np.zeros((ues, cap, tx, 2, width), np.float32)
        self._gain = np.ones(ues)
        self._served, self._blocks = np.full(ues, _FIRST_RATE), np.zeros(ues)
        self._own_db, self._common_db = np.zeros(ues), np.zeros((cap + 1, cap))
        self._sinr = np.zeros((ues, cap, width))
        self.rank, self.activity = np.zeros(ues, np.int64), np.zeros(cells)
        self.queues, self.grants = Queues.empty(ues), Grants.empty(cells, self._columns)

    def learn(self, ues: slice, csi: Csi) -> None:
        """The newest reports of these UEs."""
        assert csi.cqi is not None
        columns = csi.precoders.repeat(self._widths, axis=1).transpose(0, 3, 2, 1)
        self._columns[ues, : columns.shape[1]] = planar(columns)
        self.rank[ues] = csi.rank * csi.precoders.any(axis=(1, 2, 3))
        self._gain[ues] = _CQI_SINR[csi.cqi] * np.maximum(csi.rank, 1) * self._settings.sharing

    def transmit(self, slot: int, draws: np.ndarray) -> np.ndarray:
        """One slot of every cell. Returns whether each new block was lost."""
        settings, grants, together = self._settings, self.grants, self._settings.mode == "mu"
        offset_db = self._own_db[:, None] + self._common_db[self.rank]
        known = Known(
            cell=self._cell,
            columns=self._columns,
            shares=self._shares,
            rank=self.rank * self.queues.ready(slot),
            gain=self._gain,
            leakage=_LEAKAGE / self._columns.shape[2] * together,
            backoff=10 ** (-offset_db / 10),
            weight=1 / self._served,
        )
        schedule(known, together, grants)
        hear(self._air, grants, self._sinr)
        ues = np.flatnonzero(grants.layers)
        layers = grants.layers[ues]
        likely_db = grants.likely_db[ues] - offset_db[ues, layers - 1]
        mcs = THRESHOLD_DB[1:].searchsorted(likely_db, "right")
        lost = send(self.queues, slot, ues, grants.layers, mcs, self._sinr, draws, self._elements)

        self._served *= 1 - settings.slot_ms / _FAIRNESS_MS
        self._served[ues] += layers * EFFICIENCY[mcs] * (settings.slot_ms / _FAIRNESS_MS)
        # An idle UE's average would fall for ever.
        np.maximum(self._served, _FIRST_RATE / 100, out=self._served)
        self.activity += ((grants.counts > 0) - self.activity) * (settings.slot_ms / _ACTIVITY_MS)
        # The lowest MCS says nothing by failing, and the highest nothing by arriving.
        telling = ((lost == 1) & (mcs > 0)) | ((lost == 0) & (mcs < len(THRESHOLD_DB) - 1))
        self._adapt(ues[telling], layers[telling], lost[telling])
        return lost[lost >= 0]

    def _adapt(self, ues: np.ndarray, layers: np.ndarray, lost: np.ndarray) -> None:
        """The outer loop: a NACK raises an offset by a step, and nine ACKs take that back.

        A UE's offset is its own, plus one that all share whose rank and layers are the same. So a
        new UE starts from what the network has learnt.
        """
        pull = (lost - TARGET_BLER) / (1 - TARGET_BLER)
        step_db = np.maximum(
            _FIRST_STEP_DB / (1 + self._blocks[ues] / _SETTLING_BLOCKS), _LAST_STEP_DB
        )
        self._own_db[ues] += step_db * pull
        self._blocks[ues] += 1
        common_db = _COMMON_STEP_DB / len(self.activity)
        np.add.at(self._common_db, (self.rank[ues], layers - 1), common_db * pull)
