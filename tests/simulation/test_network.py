"""A tiny network from end to end. Ray-traced links stand in for Sionna's drop."""

import json
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from csilink_data.rays import Rays
from csilink_data.sets import stored
from csilink_sim import CellSettings, Network, simulate
from csilink_sim.drop import Drop
from csilink_sim.play import DropRun
from csilink_sim.settings import RunSettings
from csilink_sim.srs import srs_snr_db

TINY = "simulate", "--network", "--sites", 1, "--drops", 2, "--bits", 48, "--workers", 1
FULL = *TINY, "--ues", 3, "--ms", 60


def placing(isolation_db):
    """Each UE's other cells lie so far under its own."""

    def place(network, ues, seed):
        rng, traced = np.random.default_rng(seed), stored("sample")
        rays = Rays.from_paths(traced[rng.integers(len(traced), size=3 * ues)], rng)
        level_db = -100 - isolation_db * (np.arange(3) != np.arange(ues)[:, None] % 3).ravel()
        gain_db = rays.gain_db + level_db - 10 * np.log10(rays.mean_power(network.antennas))
        return replace(rays, gain_db=gain_db), np.arange(ues) % 5 > 0

    return place


@pytest.fixture(autouse=True)
def _traced(monkeypatch):
    monkeypatch.setattr(Network, "place", placing(8))
    with threadpool_limits(1, "blas"):  # as in the command, since more threads round otherwise
        yield


def rows(printed):
    return {(row["scheme"], row["every"]): row for row in json.loads(printed)["results"]}


def test_better_feedback_buys_more_and_every_bit_is_counted(cli, tmp_path):
    found = json.loads(cli(*FULL, "--json", "--plot", tmp_path / "gains.svg"))
    by_family = {row["family"].partition("-")[0]: row for row in found["results"]}
    assert by_family.keys() == {"universal", "type1", "etype2", "doppler", "unquantised"}
    ours = by_family["universal"]
    assert by_family["type1"]["ue_mean_mbps"] < ours["ue_mean_mbps"]
    assert ours["ue_mean_mbps"] < by_family["unquantised"]["ue_mean_mbps"]
    assert ours["cell_mbps"]["value"] == pytest.approx(3 * ours["ue_mean_mbps"])
    assert ours["uplink_bps"] == pytest.approx(48 * 200, rel=0.02)
    assert found["median_snr_db"] == pytest.approx(8 - 3, abs=0.1)
    assert "Uplink kbit/s" in (tmp_path / "gains.svg").read_text()


def test_neighbours_cost_throughput(cli, monkeypatch):
    near = rows(cli(*FULL, "--json", "--no-baselines"))
    monkeypatch.setattr(Network, "place", placing(40))
    for name, far in rows(cli(*FULL, "--json", "--no-baselines")).items():
        assert far["ue_mean_mbps"] > 1.2 * near[name]["ue_mean_mbps"]


def test_a_scheme_sees_the_same_draws_whatever_runs_beside_it(cli):
    options = *TINY, "--json", "--ms", 90, "--files-per-s", 40, "--file-kb", 40, "--slot-ms", 0.5
    alone = rows(cli(*options, "--loss", 0.2, "--no-baselines"))
    among = rows(cli(*options, "--loss", 0.2, "--no-baselines", "--search"))
    assert len(among) > len(alone)
    for name, row in alone.items():
        assert (among[name]["ue_mean_mbps"], among[name]["bler"]) == (
            row["ue_mean_mbps"],
            row["bler"],
        )
    assert rows(cli(*options, "--loss", 1, "--no-baselines"))["universal", 1]["ue_mean_mbps"] == 0


def test_files_arrive_so_as_to_give_the_load():
    network, cell = Network(sites=1, drops=2, ms=600), CellSettings(load=40, file_kb=100)
    found = simulate(network, cell, ["etype2-c7-8x2-dualpol"], baselines=False)
    row = found.results[0]
    assert row.load == pytest.approx(0.4, abs=0.12)
    assert row.cell_mbps.value == pytest.approx(0.8 * found.settings.files_per_s, rel=0.3)
    # No file is quicker than its first report, and two layers at the highest MCS.
    assert row.ue_p5_mbps.value < row.ue_mean_mbps < 800 / (5 + 800 / 97)


def test_a_run_too_short_for_any_file_says_so(cli_error):
    assert "more --ms" in cli_error(
        *TINY, "--no-baselines", "--files-per-s", 1, "--ms", 30, "--seed", 1
    )


def test_a_run_resumes_and_two_processes_give_what_one_does(cli, monkeypatch, tmp_path):
    options = *FULL, "--no-baselines", "--resume", tmp_path
    shared = cli(*options, "--workers", 2)
    # Two drops, each of the model and the bound.
    first, _, _, _ = sorted(tmp_path.iterdir())
    first.write_text(first.read_text()[:50])
    steps, step = [], DropRun.step
    monkeypatch.setattr(DropRun, "step", lambda run, n: steps.append(n) or step(run, n))
    assert (cli(*options), len(steps)) == (shared, 60)
    cli(*options, "--drops", 3)
    assert len(steps) == 120
    assert cli(*options, "--kmh", 60) != shared
    assert len(steps) == 240


def test_a_search_goes_on_with_the_best_of_its_first_drop(cli, monkeypatch):
    options, played, start = (*FULL, "--panel", "4x1-dualpol", "--json"), [], DropRun.__init__

    def counting(run, drop, schemes, *rest):
        played.append(len(schemes))
        start(run, drop, schemes, *rest)

    monkeypatch.setattr(DropRun, "__init__", counting)
    found = cli(*options, "--search")
    assert played[0] > 1.5 * played[1] == 1.5 * len(rows(found))
    assert cli(*options, "--search", "--workers", 2) == found


def test_srs_wins_where_the_ue_has_the_power_and_a_report_where_it_has_not(cli):
    def mbps(*options):
        found = rows(cli(*FULL, "--tdd", "--json", "--no-baselines", *options))
        assert found["srs", 1]["uplink_bps"] == 5 * 200
        return [found[name, 1]["ue_mean_mbps"] for name in ("srs", "universal", "universal+srs")]

    (strong, report, both), (weak, same, saved) = mbps(), mbps("--ue-dbm", -30)
    assert report == pytest.approx(same)
    assert weak < 0.7 * report < report < strong
    assert both > report
    assert saved > 0.9 * report


def test_the_snr_of_an_srs_follows_the_link_budget():
    """Two cells with one UE each, of which the second is so near that it backs off by 16 dB."""
    drop = Drop(0, 10 ** (np.array([[14.0, -100], [30, 44]]) / 10), np.array([[0], [1]]), None)
    settings = RunSettings.of(CellSettings(tdd=True, ues=1), 1, 720, network=True)
    expected = 10 * np.log10(48) + np.array([0 - 10 * np.log10(2), 14])
    np.testing.assert_allclose(srs_snr_db(drop, 41, settings), expected, atol=0.01)
