"""Drops of TR 38.901's open indoor office, from Sionna, as rays. No model trains on them."""

from typing import Any

import numpy as np
import torch
from sionna.phy import config
from sionna.phy.channel.tr38901 import InH, PanelArray
from sionna.sys import gen_tr38901_indoor_office_topology
from tqdm import tqdm

from csilink_data.band import DRAWN_HZ
from csilink_data.drops import sample_rays
from csilink_data.rays import Rays

# An office has 12 sites of 3 sectors, and gets this many UEs for each.
_SECTORS, _UES_PER_SECTOR = 36, 7


def drop(links: int, seed: int, carrier_hz: float = DRAWN_HZ) -> Rays:
    """Drop UEs all over the office. Each is served by the sector of its nearest site."""
    config.seed = seed
    element = PanelArray(1, 1, "single", "V", "omni", carrier_hz)
    model = InH(carrier_hz, element, element, "downlink", "open", spec_version="16.1")
    rng, parts, batch = np.random.default_rng(seed), [], _SECTORS * _UES_PER_SECTOR
    for _ in tqdm(range(0, links, batch), desc="indoor", unit_scale=batch, leave=False):
        model.set_topology(*_served_links())
        parts.append(sample_rays(model, rng))
    rays = Rays.concatenate(parts)[:links]
    rays.site[:] = np.arange(links)
    return rays


def _served_links() -> list[Any]:
    """One office as a batch of topologies, each of one UE and its sector."""
    ues, sectors, ue_aim, aim, velocity, indoors = (
        part[0] for part in gen_tr38901_indoor_office_topology(1, _UES_PER_SECTOR)[:6]
    )
    east, north, _ = (ues[:, None] - sectors).unbind(-1)
    distance = torch.hypot(east, north)
    facing = torch.cos(torch.atan2(north, east) - aim[:, 0])
    nearest = distance == distance.amin(dim=1, keepdim=True)
    serving = torch.where(nearest, facing, -torch.inf).argmax(dim=1)
    links = ues, sectors[serving], ue_aim, aim[serving], velocity, indoors
    return [part[:, None] for part in links]
