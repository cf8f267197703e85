"""`csilink simulate`, and the CQI, on Sionna SYS."""

import json

import numpy as np
import pytest

from csilink import Decoder, Encoder
from csilink.adaptation.cqi import BETA, EFFICIENCY, THRESHOLD_DB
from csilink.channel.noise import unit_power
from csilink_sim import CellSettings, Links, simulate
from tests import channels
from tests.moving import moving

pytestmark = [pytest.mark.tools, pytest.mark.filterwarnings("ignore")]
TABLE = {"mcs_table_index": 2, "mcs_category": 1}
SMALL = "--panel", "4x1-dualpol", "--subbands", 4, "--ues", 6, "--drops", 3, "--json"


def block_errors(cqi, layers, **sinr):
    """On 52 resource blocks. CQI n has the modulation and rate of MCS 2n − 3."""
    import torch
    from sionna.sys import EESM, PHYAbstraction

    mcs = torch.tensor(2 * cqi - 3)[:, None].int()
    if "each" in sinr:
        effective = EESM()(torch.tensor(sinr["each"])[:, None, :, None], mcs, **TABLE)
    else:
        effective = torch.tensor(10 ** (sinr["db"] / 10))[:, None]
    elements = torch.tensor(layers * 52 * 144)[:, None]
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


def test_a_scheme_sees_the_same_draws_whatever_runs_beside_it(cli):
    options = *SMALL, "--ms", 60, "--loss", 0.2
    alone = rows(cli("simulate", *options, "--bits", 48, "--no-baselines"))
    among = rows(cli("simulate", *options, "--bits", "32,48"))
    assert len(among) > len(alone) + 3
    assert all(among[name] == row for name, row in alone.items())
    silent = rows(cli("simulate", *SMALL, "--ms", 60, "--loss", 1, "--bits", 48))
    assert {row["cell_mbps"]["value"] for row in silent.values() if row["budget"]} == {0}


def test_a_file_keeps_its_path_loss_and_its_port_order(cli, cli_error, tmp_path):
    links = moving(24, 3, 12).copy()
    links /= np.sqrt(np.mean(abs(links) ** 2, axis=(1, 2, 3, 4), keepdims=True))
    links[0], links[1] = 0, 1e-3 * links[1]
    order = np.random.default_rng(0).permutation(32)
    np.save(tmp_path / "h.npy", 1e-6 * links)
    np.save(tmp_path / "shuffled.npy", 1e-6 * links[..., order.argsort()])
    options = "--panel", "8x2-dualpol", "--ues", 4, "--bits", 64, "--no-baselines", "--json"
    options += "--step-ms", 5

    def run(name, *more):
        return rows(cli("simulate", tmp_path / name, *options, *more))["universal", 64]

    usual = run("h.npy", "--noise-power", 1e-13)
    assert usual["ue_p5_mbps"]["value"] == 0 < usual["cell_mbps"]["value"]
    assert (
        run("shuffled.npy", "--noise-power", 1e-13, "--ports", ",".join(map(str, order))) == usual
    )
    assert (
        run("h.npy", "--noise-power", 1e-11)["cell_mbps"]["value"]
        < 0.6 * usual["cell_mbps"]["value"]
    )


def test_a_file_ages_by_its_step_and_the_output_says_what_was_assumed(cli, tmp_path):
    links = moving(24, 3, 13).copy()
    links /= np.sqrt(np.mean(abs(links) ** 2, axis=(1, 2, 3, 4), keepdims=True))
    links[0], links[1] = 0, 0.1 * links[1]
    np.save(tmp_path / "h.npy", links)
    options = "--panel", "8x2-dualpol", "--ues", 4, "--bits", 64, "--no-baselines"
    printed = cli("simulate", tmp_path / "h.npy", *options, "--step-ms", 5)
    for assumed in (
        "24 channels, 5 ms apart",
        "does not age until the next",
        "720 kHz wide, so the band has 9.36 MHz",
        "first 12 of 13 links",
        "get nothing: 1 here",
        "median link 10 dB",
        "span 20 dB",
        "6 dB more SNR",
    ):
        assert assumed in printed
    given = Links.of_channels(links, panel="8x2-dualpol", step_ms=2, subband_khz=360)
    found = simulate(given, CellSettings(ues=4, period_ms=4), bits=[64], baselines=False)
    assert (found.warm_up_ms + found.counted_ms, found.settings.delay_ms) == (48, 6)
    assert "4.68 MHz" in found.assumed[1]
