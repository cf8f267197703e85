"""The parts of a slot, each against its plain equation."""

import numpy as np
import pytest

from csilink.channel.observation import Geometry, observe
from csilink.kernels.lanes import interleaved, padded, planar
from csilink.link.csi import Csi
from csilink.link.exact import exact_csi
from csilink.panel import Panel
from csilink_sim import blocks
from csilink_sim.air import Air, hear
from csilink_sim.scheduler import MOST_LAYERS, Grants, Known, schedule
from csilink_sim.settings import CellSettings, RunSettings
from csilink_sim.stations import Stations
from tests.channels import noise

# More than one set of lanes.
FREQUENCIES, LEAKAGE = 19, 0.002


def unit(columns):
    return columns / np.linalg.norm(columns, axis=-2, keepdims=True)


def granted(precoders, gain, cell=None):
    """precoders: (ue, frequency, tx, layer)."""
    (ues, _, _, rank), columns = precoders.shape, planar(precoders.transpose(0, 3, 2, 1))
    cell = np.zeros(ues, np.int64) if cell is None else np.array(cell)
    shares = np.float32((np.arange(padded(FREQUENCIES)) < FREQUENCIES) / FREQUENCIES)
    ones, grants = np.ones((ues, rank)), Grants.empty(cell.max() + 1, columns)
    known = Known(cell, columns, shares, np.full(ues, rank), gain, LEAKAGE, ones, np.ones(ues))
    schedule(known, True, grants)
    return grants


def beams_of(grants, cell=0):
    """(frequency, tx, layer)."""
    return interleaved(grants.beams[cell, : grants.counts[cell]], FREQUENCIES).T


def plain_inverse(precoders, gain, ues, places):
    """W, D and A⁻¹."""
    columns, ues = precoders[ues, :, :, places].transpose(1, 2, 0), np.array(ues)
    own = len(ues) / gain[ues] + LEAKAGE * (ues[:, None] != ues).sum(axis=1) + 1e-4
    return columns, own, np.linalg.inv(columns.conj().mT @ columns + np.diag(own))


def test_the_beams_are_regularised_zero_forcing_and_the_likely_sinr_is_theirs(rng):
    precoders, gain = unit(noise(rng, 5, FREQUENCIES, 16, 2)), 10 ** rng.uniform(1, 3, 5)
    grants = granted(precoders, gain)
    count = grants.counts[0]
    ues, places = grants.owners[0, :count], grants.places[0, :count]
    columns, own, inverse = plain_inverse(precoders, gain, ues, places)
    beams = unit(columns @ inverse)
    assert grants.layers.max() == 2 < count
    np.testing.assert_allclose(beams_of(grants), beams / count**0.5, atol=1e-4)
    heard = abs(columns.conj().mT @ beams) ** 2
    sinr = heard.diagonal(0, 1, 2) / (own + (heard * (ues[:, None] != ues)).sum(axis=2))
    likely_db = np.bincount(ues, 10 * np.log10(sinr.mean(axis=0)), 5) / grants.layers.clip(min=1)
    np.testing.assert_allclose(grants.likely_db, likely_db, atol=0.01)


@pytest.mark.parametrize(("tx", "full"), [(4, False), (32, True)])
def test_each_next_layer_is_the_best_while_one_adds_rate(rng, tx, full):
    precoders, gain = unit(noise(rng, 14, FREQUENCIES, tx, 1)), 10 ** rng.uniform(1.8, 2.3, 14)

    def rate(ues):
        _, own, inverse = plain_inverse(precoders, gain, ues, 0)
        sinr = np.mean(1 / (own * inverse.diagonal(0, 1, 2).real) - 1, axis=0)
        return np.log2(1 + sinr / 1.6).sum()

    chosen = [gain.argmax()]
    while len(chosen) < MOST_LAYERS:
        best = max(([*chosen, ue] for ue in range(14) if ue not in chosen), key=rate)
        if rate(best) <= rate(chosen):
            break
        chosen = best
    grants = granted(precoders, gain)
    assert grants.owners[0, : grants.counts[0]].tolist() == chosen
    assert (len(chosen) == MOST_LAYERS) == full


def test_a_ue_hears_its_own_cell_its_neighbours_beams_and_the_rest_as_noise(rng):
    cell = [0, 0, 1, 1, 3]
    grants = granted(unit(noise(rng, 5, FREQUENCIES, 8, 2)), np.full(5, 300.0), cell)
    cells, channels = np.array([[0, 1], [0, 2], [1, 0], [1, 3], [3, 2]]), noise(rng, 5, 2, 19, 3, 8)
    distant, sinr = rng.random((5, 4)), np.zeros((5, 2, padded(FREQUENCIES)))
    channels[0, 0] *= 1000
    hear(Air(cells, planar(channels.conj().transpose(0, 1, 3, 4, 2)), distant), grants, sinr)
    assert grants.counts.tolist() == [4, 4, 0, 2]
    for ue, links in enumerate(cells):
        heard = [
            one.astype(complex) @ beams_of(grants, c)
            for one, c in zip(channels[ue], links, strict=True)
        ]
        heard, white = np.concatenate(heard, axis=2), 1 + distant[ue, [0, 1, 3]].sum()
        for place, layer in enumerate(np.flatnonzero(grants.owners[cell[ue], :4] == ue)):
            own, rest = heard[..., layer], np.delete(heard, layer, axis=2)
            filters = np.linalg.solve(rest @ rest.conj().mT + white * np.eye(3), own[..., None])
            plain = np.vecdot(own, filters[..., 0]).real
            np.testing.assert_allclose(sinr[ue, place, :FREQUENCIES], plain, rtol=1e-3)


def sent(sinr_db, mcs, slots, unsent=np.inf):
    """The bits that one UE has after each slot. Only the first sends a new block."""
    queues, got = blocks.Queues.empty(1), []
    queues.unsent[:] = unsent
    sinr, one = np.full((1, 1, 4), 10 ** (sinr_db / 10)), np.ones(1, np.int64)
    for slot in range(slots):
        if not slot or queues.due.min() <= slot:
            blocks.send(queues, slot, one - 1, one, one * mcs, sinr, np.array([0.5]), 1024.0)
        got.append(queues.delivered[0])
    return got, queues


def test_harq_saves_a_block_a_round_trip_later_and_gives_up_after_four_tries():
    bits = 4 * 490
    assert sent(7, 7, 1)[0] == [bits]
    assert sent(3, 7, 9)[0] == [0] * 8 + [bits]
    got, queues = sent(-10, 7, 40, unsent=5000)
    assert (got[-1], queues.unsent[0], queues.tries[0, -1]) == (0, 5000, 4)
    assert sent(7, 7, 1, unsent=100)[0] == [100]
    assert blocks.error_rate(10 ** (blocks.THRESHOLD_DB[7] / 10), 7) == pytest.approx(0.1)


def run_cell(rng, beams, snr_db, cqi, mode, slots):
    """UEs of one antenna, each on one port. Their slots, bits and lost blocks."""
    ues, ports = len(beams), np.eye(8, dtype=np.complex64)[beams]
    channels = planar((ports * 10 ** (np.array(snr_db)[:, None] / 20))[:, None, None, :, None])
    air = Air(np.zeros((ues, 1), np.int64), channels, np.zeros((ues, 1)))
    settings = RunSettings.of(CellSettings(mode=mode), 1, 720, network=False)
    stations, layers, lost = Stations(air, (0, 1), 1, settings), [], []
    stations.learn(slice(ues), Csi(ports[:, None, :, None], np.ones(ues, int), np.array(cqi)))
    stations.queues.unsent[:] = np.inf
    for slot in range(slots):
        lost += stations.transmit(slot, rng.random(ues)).tolist()
        layers.append(stations.grants.layers.copy())
    return np.array(layers), stations.queues.delivered, np.array(lost)


def test_ues_on_one_beam_take_turns_and_one_under_the_lowest_mcs_is_served(rng):
    layers, bits, _ = run_cell(rng, [0, 0, 1, 2], [25, 25, 20, -8], [9, 9, 7, 0], "mu", 300)
    assert not layers[:, :2].all(axis=1).any()
    assert layers[:, :2].sum(axis=0).min() > 120
    assert bits[3] > 0


def test_alone_each_ue_gets_the_same_time_and_the_outer_loop_mends_a_wrong_cqi(rng):
    layers, _, lost = run_cell(rng, [0, 1, 2], [5, 12, 18], [8, 6, 13], "su", 1500)
    assert (layers.sum(axis=1) == 1).all()
    np.testing.assert_allclose(layers.sum(axis=0), 500, rtol=0.1)
    assert lost[300:].mean() == pytest.approx(0.1, abs=0.02)


def test_csi_rs_takes_an_element_for_each_port_block_and_period():
    settings = RunSettings.of(CellSettings(slot_ms=0.5), 1, 1440, network=True)
    assert 10 * settings.elements(13, 32) == pytest.approx(52 * (10 * 132 - 32))


def test_perfect_feedback_sends_as_many_layers_as_there_are_strong_paths():
    gains = np.array([[30, 0, 0], [30, 30, 0.01], [0, 0, 0]])
    channels = (gains[:, None, :, None] * np.eye(3, 8)).repeat(3, axis=1).astype(np.complex64)
    csi = exact_csi(observe(channels, Geometry(Panel(4, 2), (0, 1, 2, 3)), 4))
    assert (csi.rank[:2].tolist(), csi.cqi.tolist()) == ([1, 2], [15, 15, 0])
