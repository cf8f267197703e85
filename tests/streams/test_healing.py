"""A stream notices that its two ends have parted, and comes whole again."""

from dataclasses import replace

import numpy as np
import pytest

from csilink import Decoder, Encoder, Reports, sgcs
from tests.channels import macro, noise
from tests.moving import PANEL, Chained, ages, moving

SMALL = {"panel": "2x2-dualpol", "subbands": 4}


def flipped(reports, rng):
    places = rng.integers(reports.bits, size=len(reports))
    texts = [
        f"{r[:at]}{1 - int(r[at])}{r[at + 1 :]}" for r, at in zip(reports, places, strict=True)
    ]
    return replace(reports, bitstrings=texts)


@pytest.mark.parametrize("late", [0, 4, 8])
def test_a_flipped_bit_is_noticed_and_healed(rng, late):
    steps = moving(38, ues=200, **SMALL).swapaxes(0, 1)
    sender = Encoder.load(panel=SMALL["panel"]).stream(bits=36, monitor=True)
    receiver, fresh, whole = Decoder.load().stream(), [], []
    for step, channels in enumerate(steps):
        reports = sender.encode(channels)
        csi = receiver.read(flipped(reports, rng) if step == 6 else reports)
        fresh.append(csi.fresh)
        # The UE's own score is that of the precoder which it takes the BS to have.
        whole.append(abs(csi.quality - sgcs(channels, csi.precoders)[:, 0]) < 0.048)
        if step >= late:
            sender.lost(~fresh[step - late], ago=late)
    noticed = ~np.all(fresh[6:14], axis=0) | whole[13]
    assert np.all(whole[:6])
    assert np.mean(whole[7]) < 0.5
    assert noticed.mean() >= 0.99
    assert np.all(whole[6 + 25 :], axis=0).mean() >= 0.99
    assert whole[-1].all()


@pytest.mark.parametrize("late", range(9))
@pytest.mark.parametrize("fault", ["false NACK", "lost NACK", "new BS"])
def test_a_wrong_idea_of_the_bs_lasts_at_most_12_steps_past_the_nacks_delay(rng, late, fault):
    sender, receiver = Encoder(Chained()).stream(), Decoder(Chained()).stream()
    nacks, fresh = [], []
    for step, channel in enumerate(noise(rng, 45, 13, 1, 32)):
        if (fault, step) == ("new BS", 15):
            receiver = Decoder(Chained()).stream()
        lost = (fault, step) == ("lost NACK", 15)
        fresh.append(receiver.read(sender.encode(channel), lost).fresh[0])
        nacks.append((not fresh[-1] and not lost) or (fault, step) == ("false NACK", 15))
        if step >= late:
            sender.lost(nacks[step - late], ago=late)
    assert not all(fresh)
    assert all(fresh[15 + late + 12 :])


@pytest.mark.parametrize(
    ("options", "nacks", "afresh"),
    [({}, False, [0, 200, 400]), ({}, True, [0]), ({"refresh": 300}, False, [0, 300])],
)
def test_a_ue_that_hears_no_nacks_refreshes_unless_told_otherwise(rng, options, nacks, afresh):
    sender, channel, named = Encoder(Chained()).stream(**options), noise(rng, 13, 1, 32), []
    for step in range(402):
        named += ages(sender.encode(channel))
        if nacks and step == 3:
            sender.lost(False)
    assert np.flatnonzero(np.array(named) == 0).tolist() == afresh


@pytest.mark.parametrize("model", ["universal", "auto"])
def test_the_check_makes_no_budget_too_small(model):
    encoder, steps = Encoder.load(model, PANEL), moving(4).swapaxes(0, 1)
    least = encoder.codec.budget(1).least
    sender, receiver = encoder.stream(bits=least), Decoder.load().stream()
    for channels in steps:
        reports = sender.encode(channels)
        assert set(map(len, reports)) == {least}
        assert sgcs(channels, receiver.decode(reports)).mean() > 0.8


@pytest.mark.parametrize("model", ["universal", f"etype2-c3-{PANEL}"])
@pytest.mark.parametrize("options", [{}, {"rank": 2}, {"rank": "auto", "snr_db": 5}])
def test_the_quality_is_the_reports_own_sgcs_and_lies_inside_its_bits(rng, model, options):
    channels = np.concatenate([macro(), noise(rng, 8, 13, 4, 32)])
    channels[0] = 0
    reports = Encoder.load(model, PANEL).encode(channels, 150, monitor=True, **options)
    csi = Decoder.load().read(Reports.from_bytes(reports.to_bytes(), reports.pairing_id))
    true = np.nanmean(sgcs(channels[1:], csi.precoders[1:]), axis=1)
    assert max(map(len, reports)) <= 150
    assert np.isnan(csi.quality[0])
    assert true.min() < 0.3 < 0.9 < true.max()
    assert (abs(csi.quality[1:] - true) <= 0.047 * (1.01 - true) ** (1 / 3) + 0.001).all()
    assert Decoder.load().read(Encoder.load(model, PANEL).encode(channels)).quality is None


def test_a_precoder_that_is_not_fresh_has_no_quality():
    sender = Encoder.load(panel=PANEL).stream(bits=64, monitor=True, every=2)
    receiver, steps = Decoder.load().stream(), moving(4, ues=2).swapaxes(0, 1)
    found = [receiver.read(sender.encode(h), [False, n == 2]) for n, h in enumerate(steps)]
    known = [(csi.quality > 0.5).tolist() for csi in found]
    assert known == [csi.fresh.tolist() for csi in found] == [[True] * 2] * 2 + [[True, False]] * 2
    assert np.isnan(found[3].quality[1])
