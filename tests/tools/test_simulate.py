"""`csilink simulate` on Sionna's drops, and the CQI and the MCS against Sionna SYS."""

import json
from dataclasses import replace

import numpy as np
import pytest

from csilink import Decoder, Encoder
from csilink.adaptation.cqi import BETA, EFFICIENCY, THRESHOLD_DB
from csilink.channel.noise import unit_power
from csilink.panel import Panel
from csilink_data.rays import Antennas
from csilink_sim import Network, blocks
from tests import channels

pytestmark = [pytest.mark.tools, pytest.mark.filterwarnings("ignore")]
TABLE = {"mcs_table_index": 2, "mcs_category": 1}
SMALL = (
    "--panel",
    "4x1-dualpol",
    "--subbands",
    4,
    "--ues",
    6,
    "--drops",
    3,
    "--workers",
    1,
    "--json",
)


def block_errors(cqi, layers, **sinr):
    """On 52 resource blocks. CQI n has the modulation and rate of MCS 2n − 3."""
    return mcs_errors(2 * cqi - 3, layers * 52 * 144, **sinr)


def mcs_errors(mcs, elements, **sinr):
    import torch
    from sionna.sys import EESM, PHYAbstraction

    mcs = torch.tensor(mcs)[:, None].int()
    if "each" in sinr:
        effective = EESM()(torch.tensor(sinr["each"])[:, None, :, None], mcs, **TABLE)
    else:
        effective = torch.tensor(10 ** (sinr["db"] / 10))[:, None]
    elements = torch.tensor(elements)[:, None]
    return PHYAbstraction()(mcs, sinr_eff=effective, num_allocated_re=elements, **TABLE)[3].numpy()


def test_the_cqis_constants_are_sionnas():
    import torch
    from sionna.phy.nr.utils import decode_mcs_index
    from sionna.sys import EESM

    cqi, four = np.arange(3, 15), np.full(12, 4)
    order, code_rate = decode_mcs_index(torch.tensor(2 * cqi - 3), 2, is_pusch=False)
    np.testing.assert_allclose(order * code_rate, EFFICIENCY[cqi], rtol=1e-6)
    np.testing.assert_allclose(EESM().beta_table["index"][2][1::2], BETA[2:])
    assert block_errors(cqi, four, db=THRESHOLD_DB[cqi]).max() <= 0.1
    assert block_errors(cqi, four, db=THRESHOLD_DB[cqi] - 0.1).min() > 0.1


def test_the_blocks_constants_are_sionnas():
    import torch
    from sionna.phy.nr.utils import decode_mcs_index
    from sionna.sys import EESM

    order, code_rate = decode_mcs_index(torch.arange(28), 2, is_pusch=False)
    np.testing.assert_allclose(order * code_rate, blocks.EFFICIENCY, rtol=1e-6)
    np.testing.assert_allclose(EESM().beta_table["index"][2], blocks.BETA)
    mcs, db = np.meshgrid(np.arange(2, 27), np.arange(-5, 26, 0.05), indexing="ij")
    errors = mcs_errors(mcs.ravel(), np.full(mcs.size, 52 * 132), db=db.ravel()).reshape(db.shape)
    low, high = (db[0, (errors <= share).argmax(axis=1)] for share in (0.9, 0.1))
    np.testing.assert_allclose(high, blocks.THRESHOLD_DB[2:27], atol=0.11)
    assert (high - low).mean() == pytest.approx(blocks.WATERFALL_DB, abs=0.1)


class CalibrationNetwork(Network):
    """TR 38.901, table 7.8-1: one tilted column, half the walls of high loss, and no fading."""

    antennas = Antennas(Panel(2, 2), stack=10, tilt=np.radians(12), ue=Panel(2, 2))

    def place(self, ues, seed):
        from csilink_data.drops import Scenario, drop_network

        scenario = Scenario("umi", 200, 6e9, walls=("low", "high")[self.seed % 2])
        rays, indoors = drop_network(scenario, 2, 2, seed)
        direct = {name: one[:, :1, :1] if one.ndim > 2 else one for name, one in vars(rays).items()}
        return replace(type(rays)(**direct), amplitude=np.ones_like(direct["amplitude"])), indoors


def test_the_geometrys_sinr_is_that_of_3gpps_calibration():
    """The mean of the 21 companies in R1-165974, for the urban micro at 6 GHz."""
    band = {"subbands": 1, "subband_khz": 20_000, "bs_dbm": 44}
    networks = [CalibrationNetwork(sites=19, seed=seed, **band) for seed in range(20)]
    sinr = np.concatenate([network.drop(0, 114).sinr for network in networks])
    found = np.percentile(10 * np.log10(sinr), [5, 25, 50, 75, 95])
    np.testing.assert_allclose(found, [-7.2, 0.4, 5.4, 12.8, 23.8], atol=0.1)
    np.testing.assert_allclose(found, [-7.0, 0.5, 5.5, 13.1, 23.9], atol=1.2)


def test_a_networks_channels_have_its_gains_and_its_speeds():
    drop = Network(sites=1, panel="4x1-dualpol", carrier_ghz=3.5).drop(0, 90)
    channels = drop.served(slice(0, 90), range(0, 4000, 200))
    powers = np.mean(abs(channels) ** 2, axis=(1, 2, 3, 4))
    assert np.median(powers / drop.snr) == pytest.approx(1, abs=0.1)
    assert (drop.snr == drop.gains.max(axis=1)).all()
    kmh = np.round(drop.read.pace * 3.6e3 * 299_792_458 / 3.5e9)
    assert set(kmh) == {3, 30}
    assert np.mean(kmh == 30) == pytest.approx(0.2, abs=0.1)


def test_the_reported_cqi_holds_and_the_next_does_not():
    links, snr_db = unit_power(channels.macro()), np.linspace(-10, 10, 48)
    reports = Encoder.load(panel="8x2-dualpol").encode(links, 128, "auto", snr_db=snr_db)
    csi, sinr = Decoder.load().read(reports), np.zeros((48, 13, 4))
    for n, rank in enumerate(csi.rank):
        sinr[n, :, :rank] = channels.plain_sinr(links[n], csi.precoders[n, ..., :rank], snr_db[n])
    covered = (csi.cqi >= 3) & (csi.cqi < 14)
    assert covered.mean() > 0.7
    cqi, rank, each = csi.cqi[covered], csi.rank[covered], sinr[covered]
    assert block_errors(cqi, rank, each=each).mean() < 0.1
    assert block_errors(cqi + 1, rank, each=each).mean() > 0.5


def rows(printed):
    return {(row["scheme"], row["budget"]): row for row in json.loads(printed)["results"]}


@pytest.mark.parametrize("mode", ["su", "mu"])
def test_better_feedback_buys_more_and_the_outer_loop_meets_its_target(cli, tmp_path, mode):
    options = "--mode", mode, "--bits", "32,200", "--kmh", 60, "--no-predict", "--no-baselines"
    found = rows(cli("simulate", *SMALL, *options, "--plot", tmp_path / "plot.svg"))
    few, many, _, delayed, instant = (row["cell_mbps"]["value"] for row in found.values())
    assert few < many < instant
    assert delayed < 0.9 * instant
    assert all(0.03 < row["bler"] < 0.17 for row in found.values())
    assert found["universal", 200]["uplink_bps"] == 200 * 200
    assert "Uplink kbit/s" in (tmp_path / "plot.svg").read_text()
