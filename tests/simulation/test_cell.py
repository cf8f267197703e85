"""The parts of a cell that need no Sionna."""

import numpy as np
import pytest

from csilink.adaptation.cqi import THRESHOLD_DB
from csilink.channel.observation import Geometry, observe
from csilink.link.csi import Csi
from csilink.link.exact import exact_csi
from csilink.panel import Panel
from csilink_sim.air import heard_sinr, zero_forcing
from csilink_sim.results import Estimate, Throughput
from csilink_sim.scheduler import Scheduler
from csilink_sim.summary import compare
from tests.channels import noise, plain_sinr

EDGES = (0, 1, 2, 3)


def unit(columns):
    return columns / np.linalg.norm(columns, axis=-2, keepdims=True)


def scheduler(precoders, cqi, together=True):
    ues, _, _, rank = precoders.shape
    made = Scheduler(ues, together)
    made.hear(Csi(precoders, np.full(ues, rank), np.array(cqi)))
    return made


def test_one_ues_layers_have_the_sinr_of_its_mmse_receiver(rng):
    channel, beams = noise(rng, 3, 4, 8), unit(noise(rng, 3, 8, 2))
    heard = heard_sinr(np.stack([channel] * 2), EDGES, beams)
    np.testing.assert_allclose(heard, plain_sinr(channel, beams, 0), rtol=1e-4)


def test_zero_forcing_leaves_a_ue_of_one_antenna_only_its_noise(rng):
    channels = 3 * noise(rng, 4, 3, 1, 16)
    beams = zero_forcing(unit(channels[:, :, 0].conj().transpose(1, 2, 0)))
    alone = abs(np.einsum("uft,ftu->fu", channels[:, :, 0], beams)) ** 2 / 4
    np.testing.assert_allclose(heard_sinr(channels, EDGES, beams), alone, rtol=1e-3)


def test_the_likely_sinr_allows_for_power_zero_forcing_and_leakage(rng):
    precoders = unit(noise(rng, 6, 3, 32, 2))
    grant = scheduler(precoders, [9] * 6).grant(np.zeros(6))
    columns = precoders[grant.ues, :, :, grant.layers].transpose(1, 2, 0)
    left = (abs(np.vecdot(columns, zero_forcing(columns), axis=1)) ** 2).mean(axis=0)
    layers, gain = len(grant.ues), 2 * 10 ** ((THRESHOLD_DB[9] + 1) / 10)
    assert layers > 5
    np.testing.assert_allclose(grant.sinr, gain * left / (layers + gain * (layers - 1) / 128), 1e-3)


def test_ues_on_one_beam_take_turns_and_those_out_of_range_get_nothing():
    beams = np.eye(8, dtype=np.complex64)[[0, 0, 1, 2, 3]][:, None, :, None]
    cell = scheduler(beams, [12, 12, 10, 1, 0])
    grants = [sorted(cell.grant(np.zeros(5)).ues) for _ in range(100)]
    assert not any({0, 1} <= set(grant) for grant in grants)
    slots = np.bincount(np.concatenate(grants), minlength=5)
    assert slots[:2].min() > 45
    assert slots[2] > 80
    assert not slots[3:].any()


def test_alone_each_ue_gets_the_same_time_whatever_its_cqi(rng):
    cell = scheduler(unit(noise(rng, 4, 3, 8, 2)), [3, 7, 15, 2], together=False)
    grants = [cell.grant(np.zeros(4)) for _ in range(900)]
    assert {tuple(grant.layers) for grant in grants} == {(0, 1)}
    slots = np.bincount([grant.ues[0] for grant in grants], minlength=4)
    np.testing.assert_allclose(slots, [300, 300, 300, 0], atol=10)


def test_perfect_feedback_sends_as_many_layers_as_there_are_strong_paths(rng):
    gains = np.array([[30, 0, 0], [30, 30, 0.01], [0, 0, 0]])
    channels = (gains[:, None, :, None] * np.eye(3, 8)).repeat(3, axis=1).astype(np.complex64)
    csi = exact_csi(observe(channels, Geometry(Panel(4, 2), EDGES), 4))
    assert (csi.rank[:2].tolist(), csi.cqi.tolist()) == ([1, 2], [15, 15, 0])


def test_gains_and_matches_follow_curves_in_log_bits():
    def row(role, bps):
        none = Estimate(value=0, ci95=(0, 0))
        figures = {"cell_mbps": none, "ue_p5_mbps": none, "ue_mean_mbps": 0, "bler": 0, "layers": 0}
        names = {"scheme": f"{role} {bps}", "family": role, "role": role}
        return Throughput(**names, **figures, budget=None, uplink_bps=bps, ranks=[])

    rows = [row("model", 25), row("model", 200), *(row("baseline", bps) for bps in (100, 400))]
    gains, matches = compare(rows, np.outer([90, 150, 110, 130], [1, 2, 3]))
    assert [gain.reference_bps for gain in gains] == [100, 200]
    assert gains[1].percent.value == pytest.approx(25)
    assert gains[1].percent.ci95 == pytest.approx((25, 25))
    assert [match.model_bps for match in matches] == pytest.approx([50, 100])
