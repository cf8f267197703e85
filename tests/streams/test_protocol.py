import re
import weakref
from dataclasses import replace

import numpy as np
import pytest

from csilink import CsilinkError, Decoder, Encoder, Reports, load_stream, save_stream
from tests.channels import noise
from tests.moving import PANEL, Chained, ages, moving

ETYPE2 = f"etype2-c1-{PANEL}"
FIRST = np.arange(8) == 0


class Wilful(Chained):
    """It passes over the state that it is offered, for a quarter of the channels."""

    def used(self, vectors, ages):
        return ages * (abs(vectors[:, 0, 0]).argmax(axis=1) % 4 > 0)


def ends(model=None, **options):
    model = model or Chained()
    return Encoder.load(model, PANEL).stream(**options), Decoder.load(model).stream()


def alone(channels, model=None, **options):
    model = model or Chained()
    return Decoder.load(model).decode(Encoder.load(model, PANEL).encode(channels, **options))


@pytest.fixture
def steps(rng):
    """Unrelated from step to step, so that a precoder tells which step it is of."""
    return noise(rng, 60, 8, 13, 2, 32)


@pytest.mark.parametrize("late", [0, 1, 3, 8, 12])
@pytest.mark.parametrize("refresh", [None, 7])
@pytest.mark.parametrize("codec", [Chained(), Wilful()])
def test_the_bs_reads_only_against_a_state_that_it_holds(steps, rng, late, refresh, codec):
    sender, receiver = ends(codec, refresh=refresh)
    losses = rng.random(steps.shape[:2]) < 0.15
    losses[40:], last = False, np.zeros((8, 13, 32, 1), complex)
    steps[rng.random(steps.shape[:2]) < 0.1] = 0
    for step, channels in enumerate(steps):
        csi, live = receiver.read(sender.encode(channels), losses[step]), channels.any((1, 2, 3))
        last[csi.fresh], last[~live & ~losses[step]] = alone(channels)[csi.fresh], 0
        np.testing.assert_array_equal(csi.precoders, last)
        assert not (csi.fresh & losses[step]).any()
        # Only a loss whose NACK is still on its way can spoil a report.
        assert csi.fresh[live & ~losses[max(step - late, 0) : step + 1].any(axis=0)].all()
        if step >= late:
            sender.lost(losses[step - late], ago=late)


def test_after_a_nack_the_ue_goes_on_from_what_the_bs_has(steps):
    sender, receiver = ends()
    for step in range(12):
        receiver.read(sender.encode(steps[step]), lost=FIRST & (step == 3))
    sender.lost(FIRST, ago=8)
    reports = sender.encode(steps[12])
    assert ages(reports) == [10] + [1] * 7
    assert receiver.read(reports).fresh.all()


def test_refresh_heals_a_stream_without_nacks(steps):
    sender, receiver = ends(refresh=5)
    sent = [sender.encode(channels) for channels in steps[:7]]
    fresh = [receiver.read(sent[step]).fresh.all() for step in (0, 1, 3, 4, 5, 6)]
    assert fresh == [True, True, False, False, True, True]


def test_a_new_bs_gets_going_once_the_ues_restart(steps):
    sender, receiver = ends()
    sender.encode(steps[0])
    csi = receiver.read(sender.encode(steps[1]))
    assert not csi.fresh.any()
    assert not csi.precoders.any()
    sender.restart(FIRST)
    assert receiver.read(sender.encode(steps[2])).fresh.tolist() == FIRST.tolist()
    receiver.restart(FIRST)
    assert not receiver.decode(sender.encode(steps[3]), lost=True).any()


def test_a_new_ue_never_falls_back_on_the_state_of_the_old_one(steps):
    sender, _ = ends()
    sender.encode(steps[0])
    sender.restart(FIRST)
    sender.encode(steps[1])
    sender.lost(True)
    assert ages(sender.encode(steps[2])) == [0] + [2] * 7


def test_options_may_change_for_one_step(steps):
    sender, receiver = ends(bits=32)
    changes = [{}, {"bits": [40, 32] * 4}, {"rank": [1, 2] * 4}, {"rank": 2, "bits": 50}, {}]
    for channels, options in zip(steps, changes, strict=False):
        reports = sender.encode(channels, **options)
        assert list(map(len, reports)) == np.full(8, options.get("bits", 32)).tolist()
        np.testing.assert_array_equal(receiver.decode(reports), alone(channels, **options))


@pytest.mark.parametrize("model", [None, ETYPE2])
def test_rank_and_cqi_ride_in_a_stream_and_are_held_with_the_precoder(steps, model):
    options = {"bits": 150, "rank": "auto", "snr_db": [-5, 30] * 4, "cqi": "subband"}
    (sender, receiver), decoder = ends(model, **options), Decoder.load(model or Chained())
    for channels in steps[:4]:
        csi = receiver.read(sender.encode(channels))
        # A codec with a memory keeps its rank, where a single report would search.
        own = options if model else options | {"rank": csi.rank}
        single = decoder.read(Encoder.load(model or Chained()).encode(channels, **own))
        assert set(csi.rank) == {1, 2}
        for name in ("precoders", "rank", "cqi", "subband_cqi"):
            np.testing.assert_array_equal(getattr(csi, name), getattr(single, name))
    held = receiver.read(sender.encode(steps[4], rank=1), lost=True)
    np.testing.assert_array_equal(held.precoders, csi.precoders[..., :2])
    assert (held.rank.tolist(), held.cqi.tolist()) == (csi.rank.tolist(), csi.cqi.tolist())


def test_the_bits_of_a_lost_report_are_not_read(steps):
    sender, receiver = ends()
    reports = sender.encode(steps[0])
    garbled = replace(reports, bitstrings=["x", *list(reports)[1:]])
    assert receiver.read(garbled, lost=FIRST).fresh.tolist() == (~FIRST).tolist()


def test_a_refused_step_changes_nothing_at_the_bs(steps):
    (sender, receiver), other = ends(), ends()[0]
    sent = [sender.encode(channels) for channels in steps[:3]]
    receiver.read(sent[0])
    receiver.read(sent[1])
    cut = replace(sent[2], bitstrings=[*list(sent[2])[:7], sent[2][7][:-1]])
    for reports, lost, message in [
        (sent[1], None, "Step 1 is repeated"),
        (sent[0], None, "Step 0 comes after a later one, for UE 0"),
        (other.encode(steps[2]), None, "needs a receiver of its own"),
        (Encoder(Chained()).encode(steps[2]), None, "no step of a stream"),
        (sent[2] + sent[2], None, "none of them twice"),
        (cut, None, "Report 7 has the wrong length"),
        (sent[2], [True], "1 values for 8 UEs"),
        (sent[2], [0, 3], "True or False"),
    ]:
        with pytest.raises(CsilinkError, match=message):
            receiver.read(reports, lost)
    assert receiver.read(sent[2]).fresh.all()


def test_a_refused_step_changes_nothing_at_the_ue():
    channels = moving(3).swapaxes(0, 1)
    sender, twin = (ends(ETYPE2, ahead=1)[0] for _ in range(2))
    for step in channels[:2]:
        assert list(sender.encode(step)) == list(twin.encode(step))
    for call, message in [
        (lambda: sender.encode(channels[2, :, :, :2]), "UE 0 have the shape"),
        (lambda: sender.encode(channels[2] * np.nan), "NaN"),
        (lambda: sender.encode(channels[2], bits=3), "budget"),
        (lambda: sender.encode(channels[2], ahead=-1), "ahead lies from 0 to 32, not -1"),
        (lambda: sender.encode(channels[2], ahead=np.nan), "ahead lies from 0 to 32, not nan"),
        (lambda: sender.encode(channels[2], refresh=2), "no option of a step"),
        (lambda: sender.encode(channels[2], ports=list(range(32))[::-1]), "port order"),
        (lambda: sender.lost(FIRST, ago=2), "2 were encoded"),
        (lambda: sender.lost(FIRST, ago=-1), "from 0 up"),
        (lambda: ends(refresh=0), "from 1 up"),
    ]:
        with pytest.raises(CsilinkError, match=message):
            call()
    reports = sender.encode(channels[2])
    assert (reports.stream.step, list(reports)) == (2, list(twin.encode(channels[2])))


def test_a_plain_decoder_refuses_a_step_in_every_form(steps):
    reports, decoder = ends()[0].encode(steps[0]), Decoder(Chained())
    with pytest.raises(CsilinkError, match="step 0 of a stream"):
        decoder.decode(reports)
    packets = reports.to_bytes()
    with pytest.raises(CsilinkError, match="pairing ID"):
        decoder.decode(Reports.from_bytes(packets, reports.pairing_id))
    assert Reports.from_bytes(packets, reports.pairing_id, stream=reports.stream) == reports
    with pytest.raises(CsilinkError, match="pairing ID"):
        decoder.stream().decode(replace(reports, pairing_id="0" * 16))


def test_a_stream_without_memory_is_single_reports_in_the_users_port_order(steps, rng):
    ports = rng.permutation(32).tolist()
    sender, receiver = ends(ETYPE2, ports=ports)
    for channels in steps[:2]:
        expected = alone(channels, ETYPE2, ports=ports)
        np.testing.assert_array_equal(receiver.decode(sender.encode(channels)), expected)


def test_a_whole_stream_goes_through_a_file(steps, tmp_path):
    sender, file = ends(refresh=2)[0], tmp_path / "stream.json"
    sent = [sender.encode(channels) for channels in steps[:3]]
    save_stream(file, sent)
    assert load_stream(file) == sent
    with pytest.raises(CsilinkError, match="a whole stream"):
        Reports.load(file)
    file.write_text(re.sub('"step":1', '"step":-1', file.read_text()))
    with pytest.raises(CsilinkError, match="entry 1 of its steps"):
        load_stream(file)
    sent[0].save(file)
    with pytest.raises(CsilinkError, match="single reports"):
        load_stream(file)


def test_nacking_what_is_not_fresh_recovers_from_a_false_nack():
    sender, receiver = ends("universal", bits=32)
    fresh = []
    for step, channels in enumerate(moving(26).swapaxes(0, 1)):
        fresh.append(receiver.read(sender.encode(channels)).fresh)
        sender.lost(~fresh[-1] | (FIRST & (step == 4)))
    assert not fresh[5][0]
    assert np.all(fresh[24:])


def test_a_sender_does_not_keep_the_channels(steps):
    (sender, _), channels = ends(), steps[0].copy()
    sender.encode(channels)
    kept = weakref.ref(channels)
    del channels
    assert kept() is None
