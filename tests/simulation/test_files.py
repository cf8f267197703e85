"""A lone cell on a user's own channels."""

import json

import numpy as np
import pytest

from csilink import calibrate
from csilink.errors import ChannelError
from csilink_sim import CellSettings, Links, simulate
from tests.channels import noise
from tests.moving import PANEL, moving


def rows(printed):
    return {(row["scheme"], row["budget"]): row for row in json.loads(printed)["results"]}


def mbps(channels, **options):
    """Of the model, and of the true channel's eigenvectors."""
    links = Links.of_channels(channels, panel=PANEL, step_ms=5, **options)
    found = simulate(links, CellSettings(ues=6, snr_db=0), bits=[40], baselines=False).results
    return np.array([found[0].cell_mbps.value, found[-1].cell_mbps.value])


def test_a_run_never_resumes_from_a_file_that_was_edited_since(tmp_path):
    def run(channels, resume):
        links = Links.of_channels(channels, panel=PANEL, step_ms=5)
        return simulate(links, CellSettings(ues=6), bits=[40], baselines=False, resume=resume)

    channels = moving(12, 3, 12).copy()
    before = run(channels, tmp_path)
    # No power changes, and neither does the first link.
    channels[3, 4:, ..., ::2] *= -1
    assert run(channels, tmp_path) == run(channels, None) != before


def test_a_calibration_wins_back_what_the_ports_phases_cost(rng):
    turns = np.exp(2j * np.pi * rng.random(32))
    links, array = moving(12, 3, 12) * turns, calibrate(moving(1, 3, 40)[:, 0] * turns, panel=PANEL)
    ideal, raw, fitted = mbps(moving(12, 3, 12)), mbps(links), mbps(links, calibration=array)
    assert fitted[0] > 1.05 * raw[0]
    assert fitted[0] > 0.97 * ideal[0]
    assert fitted[1] == pytest.approx(raw[1], rel=0.02)


def test_reports_come_from_the_estimates_and_data_goes_through_the_truth(rng):
    truth = moving(12, 3, 12)
    good, wrong = (
        mbps(truth + 0.1 * noise(rng, *truth.shape), truth=truth),
        mbps(truth[::-1], truth=truth),
    )
    assert wrong[0] < 0.5 * good[0]
    assert wrong[1] == good[1]
    with pytest.raises(ChannelError, match="The truth has the shape"):
        mbps(truth, truth=truth[:, :6])


def test_a_file_keeps_its_path_loss_and_its_port_order(cli, tmp_path):
    links = moving(12, 3, 12).copy()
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
