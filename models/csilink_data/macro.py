"""Drops of the TR 38.901 urban macro model, from Sionna, as cluster lists."""

import numpy as np
from sionna.phy import config
from sionna.phy.channel import gen_single_sector_topology
from sionna.phy.channel.tr38901 import PanelArray, UMa
from tqdm import tqdm

from csilink_data.band import DRAWN_HZ
from csilink_data.clusters import PANEL, Clusters
from csilink_data.rays import Antennas

SITE_DISTANCE_M = 200.0
_USUAL = Antennas.usual(PANEL)
ELEMENTS_PER_PORT, ROW_SPACING, TILT = _USUAL.stack, _USUAL.up, _USUAL.tilt
MAX_CLUSTERS = 24
_BATCH = 16


def drop(links: int, seed: int, version: str = "16.1") -> Clusters:
    """Drop UEs in one sector. Each link has unit mean power.

    `version` picks the report's parameter tables. Those of 19.2 have much narrower departure
    angles than those of 16.1, and so are easier to feed back.
    """
    config.seed = seed
    response = np.zeros((links, MAX_CLUSTERS, 4, PANEL.ports), np.complex64)
    delay_ns = np.zeros((links, MAX_CLUSTERS), np.float32)
    model = _model(version)
    with tqdm(total=links, unit="drop", desc="Dropping") as progress:
        for start in range(0, links, _BATCH):
            count = min(_BATCH, links - start)
            batch = _drop_batch(model)[:count]
            where = np.s_[start : start + count, : batch.delay_ns.shape[1]]
            response[where], delay_ns[where] = batch.response, batch.delay_ns
            progress.update(count)
    return Clusters(response, delay_ns)


def drop_mixed(links: int, seed: int) -> Clusters:
    """Drops to train on: five sixths by the tables of 16.1, and the rest by those of 19.2."""
    return Clusters.concatenate([drop(links - links // 6, seed), drop(links // 6, seed, "19.2")])


def _model(version: str) -> UMa:
    cross = {"polarization": "dual", "polarization_type": "cross", "carrier_frequency": DRAWN_HZ}
    bs = PanelArray(
        PANEL.rows * ELEMENTS_PER_PORT,
        PANEL.columns,
        antenna_pattern="38.901",
        element_vertical_spacing=ROW_SPACING,
        **cross,
    )
    ue = PanelArray(1, 2, antenna_pattern="omni", **cross)
    unscaled = {"enable_pathloss": False, "enable_shadow_fading": False}
    return UMa(DRAWN_HZ, "low", ue, bs, "downlink", spec_version=version, **unscaled)


def _drop_batch(model: UMa) -> Clusters:
    ues, bs, ue_aim, bs_aim, *motion = gen_single_sector_topology(
        _BATCH, 1, "uma", isd=SITE_DISTANCE_M
    )
    # The tilt is electrical, in the weights of each port.
    bs_aim[..., 1] = 0
    model.set_topology(ues, bs, ue_aim, bs_aim, *motion)
    gains, delays = (tensor.cpu().numpy() for tensor in model(1, 1.0))
    # Sionna numbers elements down each column, so a port's elements are neighbours.
    elements = gains[:, 0, :, 0, :, :, 0].transpose(0, 3, 1, 2)
    weights = np.exp(-2j * np.pi * ROW_SPACING * np.sin(TILT) * np.arange(ELEMENTS_PER_PORT))
    response = elements.reshape(*elements.shape[:3], PANEL.ports, ELEMENTS_PER_PORT) @ weights
    power = np.mean(np.abs(response) ** 2, axis=(2, 3), keepdims=True).sum(axis=1, keepdims=True)
    return Clusters(response / np.sqrt(power), delays[:, 0, 0] * 1e9)
