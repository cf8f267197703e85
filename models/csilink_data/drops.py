"""Drops of TR 38.901's urban macro, urban micro and rural macro models, from Sionna, as rays."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sionna.phy import config
from sionna.phy.channel import gen_single_sector_topology
from sionna.phy.channel.tr38901 import PanelArray, RMa, UMa, UMi
from sionna.sys import gen_tr38901_multicell_topology
from tqdm import tqdm

from csilink_data.band import DRAWN_HZ
from csilink_data.rays import PHASE_STEPS, Rays

# The line of sight, the most that any scenario has, and the later parts of the two strongest.
CLUSTERS = 1 + 24 + 4
RAYS = 20
# Table 7.5-5: the rays of the strongest clusters that come late, and by how many spreads.
_SUB_CLUSTERS = (([8, 9, 10, 11, 16, 17], 1.28), ([12, 13, 14, 15], 2.56))
_BATCH = 256


class Scenario(NamedTuple):
    """`version` picks the report's tables. Those of 19.2 have far narrower departure angles.

    `walls` lose "low" or "high", from 6 GHz up. Under that, Sionna gives every wall 20 dB.
    """

    name: str
    site_distance_m: float
    carrier_hz: float = DRAWN_HZ
    version: str = "16.1"
    walls: str = "low"


def drop(scenario: Scenario, links: int, seed: int) -> Rays:
    """Drop UEs in one sector, whose panel stands upright."""
    config.seed = seed
    model, rng, parts = _model(scenario), np.random.default_rng(seed), []
    for _ in tqdm(range(0, links, _BATCH), desc=scenario.name, unit_scale=_BATCH, leave=False):
        topology = gen_single_sector_topology(
            _BATCH, 1, scenario.name, isd=scenario.site_distance_m
        )
        model.set_topology(*topology)
        parts.append(sample_rays(model, rng))
    rays = Rays.concatenate(parts)[:links]
    rays.site[:] = np.arange(links)
    return rays


def drop_network(
    scenario: Scenario, rings: int, per_sector: int, seed: int
) -> tuple[Rays, np.ndarray]:
    """The links of each UE to every sector in turn, and whether each UE is indoors.

    So many `rings` of sites lie around the first, and a UE sees the nearest image of each site.
    """
    config.seed = seed
    model, rng = _model(scenario), np.random.default_rng(seed)
    topology = gen_tr38901_multicell_topology(
        scenario.name, 1, per_sector, scenario.carrier_hz, rings, isd=scenario.site_distance_m
    )
    model.set_topology(*topology)
    indoors = topology[5][0].cpu().numpy()
    rays = sample_rays(model, rng)
    rays = rays[np.arange(len(rays)).reshape(-1, len(indoors)).T.ravel()]
    # Sionna's UEs all face one way.
    bearing = rng.uniform(-np.pi, np.pi, len(indoors)).repeat(len(rays) // len(indoors))
    rays.aoa[:] = (rays.aoa - bearing[:, None, None].astype(np.float32) + np.pi) % (
        2 * np.pi
    ) - np.pi
    return rays, indoors


def drop_outdoors(links: int, seed: int) -> Rays:
    """The outdoor scenarios, to train on. CDL and the indoor office are left for tests."""
    shares = {
        Scenario("uma", 200): 30,
        Scenario("uma", 500, 3.5e9): 12,
        Scenario("uma", 500, 0.8e9): 3,
        Scenario("umi", 200): 17,
        Scenario("umi", 200, 3.5e9): 6,
        Scenario("umi", 200, 28e9): 3,
        Scenario("rma", 5000): 9,
        Scenario("rma", 1732, 0.7e9): 5,
        Scenario("uma", 500, 7e9, "19.2"): 5,
        Scenario("uma", 200, 2e9, "19.2"): 5,
        Scenario("umi", 200, 3.5e9, "19.2"): 5,
    }
    parts = [
        drop(scenario, max(1, links * share // 100), 1000 * (seed + 1) + number)
        for number, (scenario, share) in enumerate(shares.items())
    ]
    rays = Rays.concatenate(parts)
    return replace(rays, site=np.arange(len(rays)))


def sample_rays(model: Any, rng: np.random.Generator) -> Rays:
    """Steps 4 to 10 of clause 7.5, for every link (batch, BS, UE) of a Sionna model's topology.

    Sionna's own call would go on to sum the rays for one array, which takes far longer.
    """
    scenario, large_scale = model._scenario, model.sample_lsp()
    found = model._ray_sampler(large_scale)

    def each(tensor: Any) -> np.ndarray:
        return tensor.flatten(0, 2).cpu().numpy()

    power, delay_ns = each(found.powers), each(found.delays) * 1e9
    links, count = power.shape
    link, diffuse = np.arange(links)[:, None], slice(1, 1 + count)
    rician = np.where(each(scenario.los), each(large_scale.k_factor), 0)

    # Azimuth and zenith of departure and of arrival; amplitude; and its share that crosses over.
    table = np.zeros((6, links, CLUSTERS, RAYS))
    for row, name in enumerate(("aod", "zod", "aoa", "zoa")):
        table[row, :, 0] = np.radians(each(getattr(scenario, f"los_{name}")))[:, None]
        table[row, :, diffuse] = each(getattr(found, name))
    table[4, :, 0, 0] = np.sqrt(rician / (1 + rician))
    table[4, :, diffuse] = np.sqrt(power / (1 + rician[:, None]) / RAYS)[..., None]
    table[5, :, diffuse] = each(found.xpr) ** -0.5
    table[0] -= each(scenario.bs_orientations[..., :1].expand_as(scenario.los))[:, None, None]
    table[0] = (table[0] + np.pi) % (2 * np.pi) - np.pi
    delays = np.zeros((links, CLUSTERS))
    delays[:, diffuse] = np.where(power > 0, delay_ns, 0)

    strongest, spread_ns = 1 + np.argsort(-power)[:, :2], each(scenario.get_param("cDS"))
    for number, (late, spreads) in enumerate(_SUB_CLUSTERS):
        own = slice(CLUSTERS - 4 + 2 * number, CLUSTERS - 2 + 2 * number)
        is_late = np.isin(np.arange(RAYS), late)
        table[:, :, own] = table[:, link, strongest]
        table[4, :, own] *= is_late
        table[4, link, strongest] *= ~is_late
        delays[:, own] = delays[link, strongest] + spreads * spread_ns[:, None]

    amplitude = table[4, ..., None, None] * np.where(np.eye(2), 1, table[5, ..., None, None])
    phase = rng.integers(PHASE_STEPS, size=amplitude.shape, dtype=np.uint8)
    phase[:, 0, :, 1, 1] = phase[:, 0, :, 0, 0] + np.uint8(PHASE_STEPS // 2)
    gain_db = 10 * np.log10(each(large_scale.sf)) - each(large_scale.pathloss)
    aod, zod, aoa, zoa = table[:4].astype(np.float16)
    return Rays(
        np.arange(links),
        gain_db.astype(np.float32),
        np.asarray(rng.uniform(-np.pi, np.pi, links), np.float32),
        delays.astype(np.float32),
        aod,
        zod,
        aoa,
        zoa,
        amplitude.astype(np.float16),
        phase,
    )


def _model(scenario: Scenario) -> Any:
    element = PanelArray(1, 1, "single", "V", "omni", scenario.carrier_hz)
    kind = {"uma": UMa, "umi": UMi, "rma": RMa}[scenario.name]
    # Rural buildings have one model of their walls' loss, and so no choice.
    walls = [] if kind is RMa else [scenario.walls]
    return kind(
        scenario.carrier_hz, *walls, element, element, "downlink", spec_version=scenario.version
    )
