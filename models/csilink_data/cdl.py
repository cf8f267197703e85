"""TR 38.901's clustered delay lines, from Sionna's tables, as rays. No model trains on them."""

import numpy as np
from sionna.phy.channel.tr38901 import models

from csilink_data.rays import PHASE_STEPS, Rays

# Table 7.5-3: where a cluster's 20 rays lie, in units of its angular spread.
_OFFSETS = np.outer(
    [0.0447, 0.1413, 0.2492, 0.3715, 0.5129, 0.6797, 0.8844, 1.1481, 1.5195, 2.1551], [1, -1]
).ravel()
_SPREADS = {"aod": "cASD", "zod": "cZSD", "aoa": "cASA", "zoa": "cZSA"}


def draw(profile: str, links: int, seed: int, delay_spread_ns: float) -> Rays:
    """Clause 7.7.1, for CDL-A to CDL-E. Links differ in how their rays couple, and in phases."""
    table = models.load_json(models.parameter_file(f"CDL-{profile}.json", "16.1"))
    rng, power = np.random.default_rng(seed), 10 ** (np.array(table["powers"]) / 10)
    shape = links, len(power), len(_OFFSETS)
    # In CDL-D and CDL-E the first entry is the line of sight: one ray, with no cross-polar part.
    diffuse = np.arange(len(power))[:, None] >= table["los"]

    def angles(name: str) -> np.ndarray:
        offsets = rng.permuted(np.broadcast_to(_OFFSETS.astype(np.float32), shape), axis=-1)
        degrees = np.array(table[name])[:, None] + diffuse * table[_SPREADS[name]] * offsets
        return np.radians((degrees + 180) % 360 - 180).astype(np.float32)

    share = np.where(diffuse, 1 / len(_OFFSETS), np.arange(len(_OFFSETS)) == 0)
    crossing = np.where(np.eye(2), 1, diffuse[..., None, None] * 10 ** (-table["xpr"] / 20))
    amplitude = np.sqrt(share * power[:, None] / power.sum())[..., None, None] * crossing
    phase = rng.integers(PHASE_STEPS, size=(*shape, 2, 2), dtype=np.uint8)
    if table["los"]:
        phase[:, 0, :, 1, 1] = phase[:, 0, :, 0, 0] + np.uint8(PHASE_STEPS // 2)
    return Rays(
        site=np.arange(links),
        gain_db=np.zeros(links, np.float32),
        heading=rng.uniform(-np.pi, np.pi, links).astype(np.float32),
        delay_ns=np.tile(delay_spread_ns * np.array(table["delays"], np.float32), (links, 1)),
        amplitude=np.broadcast_to(amplitude.astype(np.float32), phase.shape),
        phase=phase,
        **{name: angles(name) for name in _SPREADS},
    )
