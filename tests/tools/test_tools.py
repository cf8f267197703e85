"""Arrays from the real tools, whose conventions the layouts must match."""

import numpy as np
import pytest

from csilink import read_channels
from csilink.channel.channels import Channels
from csilink.channel.ports import permutation
from csilink.panel import Panel
from csilink.reading.port_check import check_port_order
from csilink_data import sets
from csilink_data.link_set import LinkSet
from csilink_data.paths import Paths, centres, sector_gain_db
from csilink_data.sets import stored
from tests.channels import plain_sgcs, scores, through

SUBBAND_HZ = 720e3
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


@pytest.mark.parametrize(
    "options", [["--sites", 1], *(["--scene", scene] for scene in ("uma", "indoor", "cdl-a"))]
)
def test_data_is_seeded(cli, tmp_path, options):
    for name, seed in (("a", 5), ("b", 5), ("c", 6)):
        cli("data", *options, "--ues", 8, "--seed", seed, "-o", tmp_path / f"{name}.npy")
    first, again, other = (np.load(tmp_path / f"{name}.npy") for name in "abc")
    assert first.shape[1:] == (13, 4, 32)
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("polarisations", ["single", "dual"])
def test_the_order_of_several_panels_is_sionnas(polarisations):
    from sionna.phy.channel.tr38901 import PanelArray

    kind = {"single": "V", "dual": "cross"}[polarisations]
    array = PanelArray(2, 3, polarisations, kind, "omni", 2e9, num_rows=2, num_cols=2)
    panel = Panel(6, 4, 1 + (polarisations == "dual"))
    order = permutation("down-2x2-panels", panel)
    _, across, up = array.ant_pos.numpy()[order].T / (0.5 * 299_792_458 / 2e9)
    polarisation, column, row = np.indices((panel.polarisations, 6, 4)).reshape(3, -1)
    np.testing.assert_allclose(across, column - 2.5, atol=1e-4)
    np.testing.assert_allclose(-up if panel.top_first else up, row - 1.5, atol=1e-4)
    np.testing.assert_array_equal(np.isin(order, array.ant_ind_pol1.numpy()), polarisation == 0)


def correlations(channels):
    """Between the ports, and between the frequencies, each over its mean power."""
    by_port = np.einsum("nfrp,nfrq->pq", channels, channels.conj())
    by_frequency = np.einsum("nfrp,ngrp->fg", channels, channels.conj())
    return [matrix / matrix.diagonal().mean() for matrix in (by_port, by_frequency)]


@pytest.mark.parametrize("profile", "ABCDE")
def test_cdl_correlates_as_sionnas_own(profile):
    from sionna.phy import config
    from sionna.phy.channel.tr38901 import CDL, PanelArray

    config.seed = 0
    bs = PanelArray(2, 4, "single", "V", "38.901", 2e9)
    ue = PanelArray(1, 2, "dual", "VH", "omni", 2e9)
    gains, delays = CDL(profile, 300e-9, 2e9, ue, bs, spec_version="16.1")(1000, 1, 1.0)
    delayed = np.exp(-2j * np.pi * centres(5)[:, None] * delays.numpy()[0, 0, 0])
    theirs = np.einsum("nrpc,fc->nfrp", gains.numpy()[:, 0, :, 0, :, :, 0], delayed)
    rays = sets.make(f"cdl-{profile.lower()}", delay_spread_ns=300)
    ours = rays.channels(Panel(4, 2), centres(5))
    theirs = theirs[..., permutation("down", Panel(4, 2))]
    for own, other in zip(correlations(ours), correlations(theirs), strict=True):
        np.testing.assert_allclose(own, other, atol=0.06)


def test_the_office_serves_each_ue_from_the_sector_before_it():
    rays = sets.make("indoor", ues=300)
    azimuth, zenith = np.degrees([rays.aod[:, 0, 0], rays.zod[:, 0, 0]], dtype=float)
    assert abs(azimuth).max() == pytest.approx(60, abs=2)
    # The ceiling is 2 m over the UEs, and no corner is 20 m from a site.
    assert 90 + np.degrees(np.arctan(2 / 20)) < zenith.min() < zenith.max() < 180


@pytest.mark.parametrize("scene", ["uma", "uma-19.2", "umi", "rma", "indoor", "cdl-d"])
def test_every_statistical_scene_gives_any_panel_and_band(cli, tmp_path, scene):
    options = "--scene", scene, "--ues", 70, "--panel", "6x2-dualpol"
    cli("data", *options, "--subbands", 5, "--points", 2, "-o", tmp_path / "h.npy")
    channels = np.load(tmp_path / "h.npy")
    assert (channels.shape, channels.dtype) == ((70, 10, 4, 24), np.complex64)
    np.testing.assert_allclose(np.mean(abs(channels) ** 2, axis=(1, 2, 3)), 1, rtol=1e-4)
    assert "etype2" in cli("evaluate", tmp_path / "h.npy", *options[-2:], "--subbands", 5)
    cli("data", *options, "--subbands", 5, "--points", 2, "-o", tmp_path / "lists.npz")
    lists = LinkSet.load(tmp_path / "lists.npz")
    np.testing.assert_array_equal(lists.channels(lists.panel, lists.band.frequencies), channels)


@pytest.mark.parametrize("scene", [*sets.DELAY_LINES, "indoor"])
def test_the_port_check_passes_every_scene_in_its_right_order(scene):
    rays = sets.make(scene, ues=250)
    for panel in map(Panel.parse, ("8x2-dualpol", "2x2-dualpol", "2x1-dualpol", "8x4")):
        channels = np.concatenate(list(sets.channels(scene, rays, panel, centres(13))))
        for rx in (1, 4):
            check_port_order(Channels.of(channels[:, :, :rx]), panel)


def test_a_trace_that_was_stopped_goes_on_to_the_same_links(tmp_path):
    from csilink_data.raytrace import trace

    whole = trace(["munich"], 3, 8, 0, 10_000, tmp_path)
    first = (tmp_path / "0.npz").stat().st_mtime_ns
    (tmp_path / "2.npz").unlink()
    np.testing.assert_equal(vars(trace(["munich"], 3, 8, 0, 10_000, tmp_path)), vars(whole))
    assert 2 in whole.site
    assert (tmp_path / "0.npz").stat().st_mtime_ns == first
