"""Arrays from the real tools, whose conventions the layouts must match."""

import numpy as np
import pytest

from csilink import read_channels
from csilink.channel.ports import permutation
from csilink.panel import Panel
from csilink_train.data.paths import SUBBAND_HZ, Paths, centres, sector_gain_db
from csilink_train.data.sets import stored
from tests.channels import plain_sgcs, scores, through

pytestmark = [pytest.mark.tools, pytest.mark.filterwarnings("ignore")]


def assert_read_as(paths, array, layout, tmp_path):
    """The tool's array must score as csilink's own sum over the same paths does."""
    np.save(tmp_path / "h.npy", array)
    channels, own = (
        read_channels(tmp_path / "h.npy", layout=layout),
        paths.channels(Panel(8, 4), centres(13)),
    )
    found = plain_sgcs(np.asarray(channels), through("urban-8x4", channels, bits=21)[1])
    assert found.mean() == pytest.approx(scores("urban-8x4", own, bits=21).mean(), abs=1e-4)
    # Not only as good, but the same way up.
    in_order = np.asarray(channels)[..., permutation(channels.ports, Panel(8, 4))]
    assert plain_sgcs(own, np.linalg.svd(in_order)[2][:, :, :1].conj().mT).min() > 0.999


def test_deepmimo(tmp_path):
    import deepmimo as dm

    paths = stored("sample")[:64]
    power_db = paths.gain_db + sector_gain_db(paths.aod, paths.zod)
    per_path = {
        "power": power_db,
        "phase": np.degrees(paths.phase + 2e-9 * np.pi * SUBBAND_HZ * 6 * paths.delay_ns),
        "delay": paths.delay_ns * 1e-9,
        "aod_az": np.degrees(paths.aod),
        "aod_el": np.degrees(paths.zod),
        "aoa_az": np.degrees(paths.aoa),
        "aoa_el": np.degrees(paths.zoa),
    }
    arrays = {
        name: np.where(power_db > -np.inf, values, np.nan) for name, values in per_path.items()
    }
    dataset = dm.Dataset(
        arrays | {"rx_pos": np.zeros((64, 3)), "tx_pos": np.zeros((1, 3)), "scene": dm.Scene()}
    )
    parameters = dm.ChannelParameters()
    parameters.bs_antenna.shape, parameters.ue_antenna.shape = np.array([8, 4]), np.array([2, 2])
    # Narrow subcarriers, so that no path is dropped for being longer than a symbol.
    parameters.ofdm.bandwidth, parameters.ofdm.subcarriers = 13 * SUBBAND_HZ, 13 * 48
    parameters.ofdm.selected_subcarriers = 48 * np.arange(13)
    assert_read_as(paths, dataset.compute_channels(parameters), "deepmimo", tmp_path)


def test_sionna(tmp_path):
    from sionna import rt

    scene = rt.load_scene(rt.scene.simple_street_canyon)
    scene.frequency = 2.6e9
    scene.tx_array = rt.PlanarArray(num_rows=4, num_cols=8, pattern="iso", polarization="V")
    scene.rx_array = rt.PlanarArray(num_rows=2, num_cols=2, pattern="iso", polarization="V")
    scene.add(rt.Transmitter("site", [-40, 2, 15]))
    for number in range(12):
        scene.add(rt.Receiver(f"ue-{number}", [5.0 * number - 20, number - 6.0, 1.5]))
    found = rt.PathSolver()(scene, max_depth=2, samples_per_src=20_000)
    array = found.cfr(centres(13), normalize_delays=False, out_type="numpy")

    # The same paths as csilink lists them, from the gains of one pair of elements.
    gain = found.cir(normalize_delays=False, out_type="numpy")[0][:, 0, 0, 0, :, 0]
    names = "tau", "phi_t", "theta_t", "phi_r", "theta_r"
    delay_s, aod, zod, aoa, zoa = (getattr(found, name).numpy()[:, 0] for name in names)
    # Element 0 is at the top. The bottom one is 3 rows lower at the BS, and 1 at the UE.
    phase = np.angle(gain) - np.pi * (3 * np.cos(zod) + np.cos(zoa))
    gain_db = 20 * np.log10(abs(gain)) - sector_gain_db(aod, zod)
    paths = Paths(np.zeros(12), gain_db, phase, delay_s * 1e9, aod, zod, aoa, zoa)
    assert_read_as(paths, array, "sionna", tmp_path)


@pytest.mark.parametrize("options", [["--sites", 1, "--ues", 8], ["--scene", "uma", "--ues", 8]])
def test_data_is_seeded(cli, tmp_path, options):
    for name, seed in (("a", 5), ("b", 5), ("c", 6)):
        cli("data", *options, "--seed", seed, "-o", tmp_path / f"{name}.npy")
    first, again, other = (np.load(tmp_path / f"{name}.npy") for name in "abc")
    assert first.shape[1:] == (13, 4, 32)
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
