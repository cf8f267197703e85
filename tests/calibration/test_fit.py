from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from csilink import (
    Calibration,
    Channels,
    Decoder,
    Encoder,
    Panel,
    Reports,
    calibrate,
    read_channels,
)
from csilink.channel.ports import permutation
from csilink.errors import ChannelError, FileError, OptionError
from csilink.evaluation.calibrate import worthwhile_trial
from csilink.reading.port_check import check_port_order
from tests import channels
from tests.calibration.arrays import responses, score, spoilt
from tests.channels import noise
from tests.moving import moving


@pytest.fixture(scope="module")
def mixed(city):
    return city[np.random.default_rng(0).permutation(len(city))[:200]]


@pytest.mark.parametrize(("links", "short"), [(100, 0.005), (10, 0.015)])
def test_other_links_score_as_on_an_ideal_array(mixed, links, short):
    real = spoilt(mixed)
    found, ideal = calibrate(real[:links], "8x4"), score(mixed[100:], "8x4")
    assert score(real[100:], "8x4") < ideal - 0.3
    assert score(real[100:], "8x4", found) > ideal - short
    assert score(found.apply(real[100:]), "8x4") > ideal - short
    assert found.trial.gain > 0.3
    assert found.trial.links == links
    assert not found.dead_ports


@pytest.mark.parametrize("panel", ["8x1", "2x2-dualpol", "8x2-dualpol", "16x4-dualpol"])
def test_any_panel_is_fitted_from_noisy_estimates(panel, rng):
    ideal = moving(1, ues=60, panel=panel)[:, 0]
    real = spoilt(ideal)
    found = calibrate(real[::2] + noise(rng, *real[::2].shape) * 0.05**0.5, panel)
    assert score(real[1::2], panel, found) > score(ideal[1::2], panel) - 0.01


def test_the_gains_and_delays_are_the_true_ones(mixed):
    true = responses(13, 32, gain_db=2)[:, 0]
    found = calibrate(mixed * true[:, None], "8x4")
    assert np.std(found.gains_db - 20 * np.log10(abs(true[0]))) < 0.2
    assert np.ptp(found.slopes - np.angle(true[1] / true[0])) < 0.02


def test_a_perfect_array_is_left_alone(mixed):
    found = calibrate(mixed, "8x4")
    assert "nothing to gain" in str(found)
    assert np.array_equal(found.apply(mixed), mixed)


def test_dead_ports_are_named_in_the_users_order(mixed):
    order = permutation("across-top", Panel(8, 4))
    real = spoilt(mixed[..., np.argsort(order)])
    real[..., 3], real[..., 17] = 0, real[..., 17] / 30
    found = calibrate(real, "8x4", ports="across-top")
    assert found.dead_ports == [3, 17]
    assert "median: 3, 17." in str(found)
    assert score(real, "8x4", found, ports="across-top") > 0.95


def test_snapshots_of_few_links_are_too_little(mixed, rng):
    snapshots = spoilt(mixed[:3]).repeat(40, axis=0) * noise(rng, 120, 1, 1, 1)
    with pytest.raises(ChannelError, match=r"too little variety.* 3 places"):
        calibrate(snapshots, "8x4")
    with pytest.raises(ChannelError, match="no link to calibrate from"):
        calibrate(0 * snapshots, "8x4")


def test_noise_promises_nothing(rng):
    assert not calibrate(noise(rng, 40, 13, 2, 32), "8x4").trial.gains


def test_unmeasured_frequencies_and_idle_links_are_passed_over():
    ideal = channels.city(subbands=104)[::10]
    ideal[:, ::2] = 0
    real = spoilt(ideal, slope=0.02)
    found = calibrate(np.concatenate([0 * real[:9], 1e-20 * real]), "8x4")
    assert found.edges[-1] == 104
    assert score(real, "8x4", found) > score(ideal, "8x4") - 0.01


def test_reports_alone_are_enough(mixed):
    real = spoilt(mixed, slope=0)
    found = calibrate(Encoder.load(panel="8x4").encode(real[:100], bits=256))
    assert score(found.apply(real[100:]), "8x4") > score(mixed[100:], "8x4") - 0.02


def test_what_short_reports_drop_of_a_large_array_is_made_good():
    ideal = moving(1, ues=100, panel="16x4-dualpol")[:, 0]
    real = spoilt(ideal, slope=0)
    found = calibrate(Encoder.load(panel="16x4-dualpol").encode(real[::2], bits=256))
    assert score(real[1::2], "16x4-dualpol", found) > score(ideal[1::2], "16x4-dualpol") - 0.05


@pytest.mark.parametrize(("model", "bits"), [(None, 64), ("etype2-c4-8x4", None)])
def test_ordinary_reports_show_that_there_is_much_to_gain(mixed, model, bits):
    real, encoder = spoilt(mixed, slope=0), Encoder.load(model, "8x4")
    found = calibrate(encoder.encode(real[:100], bits=bits))
    assert score(real[100:], "8x4", found) > score(real[100:], "8x4") + 0.2
    assert "nothing to gain" in str(calibrate(encoder.encode(mixed[:100], bits=bits)))


def test_the_shortest_reports_do_not_vouch_for_an_array(mixed):
    with pytest.raises(OptionError, match="Reports of 32 bits a layer show too little"):
        calibrate(Encoder.load(panel="8x4").encode(spoilt(mixed), bits=64, rank=2))
    sender = Encoder.load(panel="8x2-dualpol").stream(bits=24)
    steps = [sender.encode(spoilt(moving(1, ues=200)[:, 0], slope=0))]
    assert "too short to tell" in str(calibrate(steps))


def test_reports_of_a_first_calibration_give_a_better_one(mixed):
    real, found, scores = spoilt(mixed), None, []
    for _ in range(3):
        reports = Encoder.load(None, "8x4", found).encode(real[:100], bits=256)
        found = calibrate(reports, calibration=found)
        scores.append(score(real[100:], "8x4", found))
    assert scores[0] + 0.005 < scores[1] < scores[2]


def test_a_fit_from_reports_takes_the_grid(mixed):
    real = spoilt(mixed[:100].repeat(4, axis=1)[:, :50], slope=0.04)
    reports = Encoder.load(panel="8x4").encode(real, bits=2048, subband_size=4)
    found = calibrate(reports, frequencies=50, subband_size=4)
    assert found.edges == (*range(0, 50, 4), 50)
    assert np.std(np.subtract(found.slopes, calibrate(real, "8x4", subband_size=4).slopes)) < 0.005
    with pytest.raises(OptionError, match="Channels need no frequencies"):
        calibrate(real, "8x4", frequencies=50)


def test_a_streams_channels_or_reports_serve_too():
    ideal = moving(4, ues=40, panel="8x4")
    real, sender = spoilt(ideal, slope=0), Encoder.load(panel="8x4").stream(bits=256)
    for source in (real, [sender.encode(step) for step in real.swapaxes(0, 1)]):
        found = calibrate(source, "8x4")
        assert score(real[:, 0], "8x4", found) > score(ideal[:, 0], "8x4") - 0.02


def test_the_port_check_never_blames_the_order_for_the_ports_errors(mixed, tmp_path):
    encoder = Encoder.load(panel="8x4")
    for seed in range(20):
        np.save(tmp_path / "h.npy", spoilt(mixed[:40], seed=seed, slope=0))
        assert len(encoder.plan(read_channels(tmp_path / "h.npy")).channels) == 40


def test_a_wrong_order_is_told_from_the_ports_errors(mixed, tmp_path):
    wrong = mixed[:60, ..., np.argsort(permutation("across-bottom", Panel(8, 4)))]
    np.save(tmp_path / "h.npy", spoilt(wrong))
    with pytest.raises(ChannelError, match="--ports across-bottom"):
        calibrate(read_channels(tmp_path / "h.npy"), "8x4")


def test_a_calibration_opens_as_an_editor_on_windows_saves_it(tmp_path):
    stored = channels.STORED / "calibration-1" / "array.json"
    (tmp_path / "array.json").write_text(stored.read_text(), "utf-8-sig", newline="\r\n")
    assert Calibration.load(tmp_path / "array.json") == Calibration.load(stored)


def test_a_stored_calibration_opens_and_decodes_its_reports(tmp_path):
    folder = channels.STORED / "calibration-1"
    found, reports = Calibration.load(folder / "array.json"), Reports.load(folder / "reports.json")
    precoders = Decoder.load(calibration=found).decode(reports)
    assert found.id == reports.calibration
    np.testing.assert_allclose(precoders, np.load(folder / "precoders.npy"), atol=1e-5)
    found.save(tmp_path / "again.json")
    assert Calibration.load(tmp_path / "again.json") == found


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "not the format 2"),
        ('"phases": [', '"phases": [0,', "each have 8 values"),
        ('"phases": [', '"phases": [NaN,', "phases"),
        ('"edges": [', '"edges": [0,', "edges rise"),
        ('"4x2"', '"wide"', "not a panel"),
        ("{", "", "JSON"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, cause):
    text = (channels.STORED / "calibration-1" / "array.json").read_text()
    (tmp_path / "array.json").write_text(text.replace(old, new, 1))
    with pytest.raises(FileError, match=f"is not a calibration: .*{cause}"):
        Calibration.load(tmp_path / "array.json")


@pytest.mark.parametrize(
    ("panel", "subbands"), [("2x1", 1), ("1x1-dualpol", 2), ("1x8", 3), ("4x2", 1), ("3x2", 37)]
)
def test_odd_arrays_and_files_give_a_calibration_or_a_clear_error(panel, subbands, rng):
    size = Panel.of(panel)
    plain = noise(rng, 24, subbands, 1, size.ports)
    one_port, halves = plain * (np.arange(size.ports) == 0), plain.copy()
    halves[:8, 1:] = halves[8:, :1] = 0
    real = spoilt(channels.city(panel.removesuffix("-dualpol").replace("1x1", "2x1"), subbands))
    for some in (plain, one_port, halves, real[::8], plain[:1], plain[:0], np.ones_like(plain)):
        batch = replace(Channels.of(some), subbands=subbands, check_ports=check_port_order)
        trial = worthwhile_trial(batch, size)
        assert trial is None or trial.gain > 0.02
        # Noise is of as many places as it has links, given the ports to tell them apart.
        must = some is plain and size.ports > 2
        with suppress(*[] if must else [ChannelError]):
            assert np.isfinite(calibrate(batch, panel).apply(some)).all()


@pytest.mark.parametrize("gaps", ["combs", "allocations", "steps"])
def test_links_with_gaps_of_their_own_all_count(gaps, rng):
    true = channels.city("8x4", 52)[rng.permutation(200)[:64]]
    links = spoilt(true, slope=0.03)
    some, ue, frequency = links.copy(), np.arange(64)[:, None], np.arange(52)
    if gaps == "steps":
        some = np.stack([0 * links, links] * 4, axis=1)
    else:
        some[(frequency % 4 != ue // 16) if gaps == "combs" else (frequency // 26 != (ue > 7))] = 0
    found = calibrate(some, "8x4")
    assert found.trial.links >= 64
    assert score(links, "8x4", found) > score(true, "8x4") - 0.02


def test_a_changed_copy_is_another_calibration_and_dead_ports_have_no_errors():
    errors = {"gains_db": [2, -40], "phases": [0.5, 0], "slopes": [0, 0]}
    first = Calibration(panel="2x1", edges=range(3), **errors)
    assert "errors: 2.0 dB, 29 degrees" in str(first)
    second = first.model_copy(update={"phases": [1, 0]})
    assert second.id == Calibration(panel="2x1", edges=range(3), **errors | {"phases": [1, 0]}).id
