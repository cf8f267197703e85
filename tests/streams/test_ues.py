"""A UE is the unit of a stream: it joins, leaves and skips steps on a clock of its own."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csilink import CsilinkError, Decoder, Encoder, Reports, load_stream, save_stream, sgcs
from csilink.codecs.auto import auto
from tests.channels import noise, quick
from tests.moving import PANEL, Chained, ages, moving

ETYPE2, DOPPLER = f"etype2-c1-{PANEL}", f"doppler4-c3-{PANEL}"


def ends(model=None, **options):
    return Encoder.load(model, PANEL).stream(**options), Decoder.load(model).stream()


@pytest.fixture(scope="module")
def walking():
    return moving(40, kmh=10)


@settings(quick, max_examples=12)
@given(
    seed=st.integers(0, 2**32),
    model=st.sampled_from(["universal", "auto", ETYPE2, DOPPLER]),
    fixed=st.sampled_from([{}, {"rank": "auto", "snr_db": 10}, {"denoise_snr_db": 20}]),
)
def test_a_ues_bits_are_the_same_alone_and_in_any_company(walking, seed, model, fixed):
    rng, count, cap = np.random.default_rng(seed), 6, "max_rank" if "rank" in fixed else "rank"
    ids = rng.choice(1000, count, replace=False)
    own = {"bits": rng.choice([260, 330], count), "every": rng.choice([1, 1, 3], count)}
    own["ahead"] = rng.choice([0, 1.5], count)
    company, alone = ends(model, **fixed), [ends(model, **fixed) for _ in ids]
    for step in range(14):
        rows = rng.permutation(count)[: rng.integers(1, count + 1)]
        channels = walking[rows, step] * (rng.random((len(rows), 1, 1, 1)) > 0.1)
        missing, lost = rng.random((2, len(rows))) < 0.15
        options = {name: values[rows] for name, values in own.items()}
        options[cap] = rng.choice([1, 1, 2], len(rows))
        reports = company[0].encode(channels, ues=ids[rows], missing=missing, **options)
        csi = company[1].read(reports, lost)
        company[0].lost(lost)
        for row, (sender, receiver) in enumerate(alone[ue] for ue in rows):
            its = {name: values[row] for name, values in options.items()}
            report = sender.encode(channels[row], missing=missing[row], **its)
            assert report[0] == reports[row]
            its = receiver.read(report, lost[row])
            sender.lost(lost[row])
            assert (its.fresh[0], its.rank[0]) == (csi.fresh[row], csi.rank[row])
            layers = its.precoders.shape[3]
            np.testing.assert_allclose(
                its.precoders[0], csi.precoders[row, ..., :layers], atol=1e-5
            )
        if rng.random() < 0.2:
            company[0].drop([ids[ue := rng.integers(count)]])
            alone[ue][0].drop([0])


def test_a_ue_that_first_asks_for_a_higher_rank_does_as_well_as_a_single_report(walking):
    sender, receiver = ends(bits=64)
    for step in range(12):
        receiver.read(sender.encode(walking[:, step]))
    channels, options = walking[:, 12], {"bits": 80, "rank": 2}
    found = sgcs(channels, receiver.decode(sender.encode(channels, **options)))
    single = Decoder.load().decode(Encoder.load(panel=PANEL).encode(channels, **options))
    assert found.mean() > sgcs(channels, single).mean() - 0.003


def test_a_ue_that_is_not_named_is_not_touched(rng):
    (sender, receiver), channels = ends(Chained()), noise(rng, 2, 13, 2, 32)
    receiver.read(sender.encode(channels, ues=[7, 12]))
    for _ in range(30):
        receiver.read(sender.encode(channels[0], ues=[12]))
    reports = sender.encode(channels, ues=[3, 7])
    assert (ages(reports), reports.stream.steps, reports.stream.joined) == ([0, 1], [0, 1], [31, 0])
    assert receiver.read(reports).fresh.all()


def test_a_nack_names_the_rows_of_its_call_or_a_ues_own_steps(rng):
    channels = noise(rng, 2, 13, 2, 32)
    for nack in ({"mask": [False, True], "ago": 3}, {"mask": True, "ago": 1, "ues": [7]}):
        sender, _ = ends(Chained())
        for ues in ([7, 12], [12, 7], [12, 5], [7, 5], [12, 5]):
            sender.encode(channels, ues=ues)
        sender.lost(**nack)
        assert ages(sender.encode(channels, ues=[7, 12])) == [3, 1]


def test_a_nack_for_a_call_that_is_no_longer_known_asks_for_the_ues(rng):
    (sender, _), channel = ends(Chained()), noise(rng, 13, 2, 32)
    for step in range(1100):
        sender.encode(channel, ues=[step % 2])
    sender.lost([True], ago=1000)
    with pytest.raises(CsilinkError, match="Give `ues`"):
        sender.lost([True], ago=1050)
    assert ages(sender.encode([channel] * 2)) == [1, 0]


def test_a_ue_that_takes_a_dropped_id_gets_nothing_of_the_old_one(rng):
    (sender, receiver), channels = ends(Chained()), noise(rng, 2, 13, 2, 32)
    old = sender.encode(channels)
    receiver.read(old)
    sender.drop([0])
    csi = receiver.read(sender.encode(channels), lost=True)
    assert csi.precoders.any(axis=(1, 2, 3)).tolist() == [False, True]
    sender.lost([True, False], ago=1)
    sender.lost(True, ago=1, ues=[0, 99])
    assert ages(sender.encode(channels)) == [1, 1]
    with pytest.raises(CsilinkError, match="comes after a later one, for UE 0"):
        receiver.read(old[:1])


def test_dropping_frees_what_both_ends_hold(walking):
    sender, receiver = ends(ahead=1)
    step = sender.plan(walking[:, 0])
    expected, arrival = sender.bytes_for(step), receiver.check(sender.send(step))
    held = receiver.bytes_for(arrival)
    receiver.receive(arrival)
    assert (sender.nbytes, receiver.nbytes) == (pytest.approx(expected, abs=2000), held)
    for end in (sender, receiver):
        whole = end.nbytes
        end.drop(range(4))
        assert end.nbytes == pytest.approx(whole / 2, abs=2000)


@pytest.mark.parametrize("model", ["universal", ETYPE2])
def test_every_sends_the_middle_of_its_period_and_nothing_between(walking, model):
    sender, receiver = ends(model, bits=64, every=4, ahead=1)
    twin = Encoder.load(ETYPE2).stream(bits=64, ahead=2.5)
    for step in range(13):
        reports, each = sender.encode(walking[:, step]), twin.encode(walking[:, step])
        csi = receiver.read(reports, lost=bool(step % 4))
        sender.lost(bool(step % 4))
        assert csi.fresh.all()
        if step % 4 == 0:
            if model == ETYPE2:
                assert list(reports) == list(each)
            assert all(reports)
            held = csi.precoders
        else:
            assert not any(reports)
            np.testing.assert_array_equal(csi.precoders, held)


def test_ages_nacks_and_refresh_count_reports(rng):
    (sender, receiver), channel = ends(Chained(), every=5, refresh=6), noise(rng, 13, 2, 32)
    named, fresh = [], []
    for step in range(35):
        reports = sender.encode(channel)
        fresh.append(receiver.read(reports, lost=step == 5).fresh[0])
        named += ages(filter(None, reports))
        if step == 17:
            sender.lost(True, ago=12)
    assert named == [0, 1, 1, 1, 4, 1, 0]
    assert fresh == [True] * 5 + [False] * 15 + [True] * 15


def test_a_doppler_report_shares_its_periods_among_the_steps_until_the_next(walking):
    sender, receiver = ends(DOPPLER, every=8)
    found = [receiver.decode(sender.encode(walking[:, step])) for step in range(32)][24:]
    same = [np.array_equal(one, other) for one, other in pairwise(found)]
    assert same == [True, False] * 3 + [True]
    last = walking[:, 31]
    assert sgcs(last, found[-1]).mean() > sgcs(last, found[0]).mean()


@pytest.mark.parametrize("options", [{}, {"ahead": 1}, {"snr_db": 10}])
def test_a_missing_row_is_not_read_and_its_ue_sends_its_prediction(options):
    fast, ahead = moving(30, kmh=30), options.get("ahead", 0)
    sender, receiver = ends(bits=128, **options)
    for step in range(29):
        gone = step % 7 == 0
        reports = sender.encode(fast[:, step] * (np.nan if gone else 1), missing=gone)
        csi = receiver.read(reports)
        assert (all(reports), csi.fresh.all(), reports.stream.due) == (step > 0,) * 3
    truth, before = fast[:, 28 + ahead], Encoder.load(panel=PANEL).encode(fast[:, 27], 2048)
    assert sgcs(truth, csi.precoders).mean() > sgcs(truth, Decoder.load().decode(before)).mean()
    assert csi.cqi is None or csi.cqi.min() > 8


def test_auto_has_its_models_memory(walking):
    def score(model, bits):
        sender, receiver = ends(model, bits=bits)
        steps = walking[:, :20].swapaxes(0, 1)
        return np.mean([sgcs(step, receiver.decode(sender.encode(step))) for step in steps][10:])

    assert score("auto", 41) == pytest.approx(score("universal", 40), abs=0.004)


def test_a_codebooks_report_leaves_the_state_of_auto_as_it_is(walking):
    class Learned(Chained):
        learned = True

    encoder = Encoder(auto(Learned()))
    sender, receiver = encoder.stream(bits=66), Decoder(encoder.model).stream()
    one_port = np.broadcast_to(np.eye(32, dtype=complex)[5], (1, 13, 1, 32))
    steps = [one_port, one_port, walking[:1, 0, :, :1], walking[:1, 1, :, :1], one_port]
    sent = [sender.encode(channels) for channels in steps]
    assert [encoder.codec.fallbacks(reports) for reports in sent] == [0, 0, 1, 1, 0]
    assert ages(sent[4], start=2) == [3]
    fresh = [receiver.read(reports, step == 2).fresh[0] for step, reports in enumerate(sent)]
    assert fresh == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ues": [1]}, "1 ID for 2 UEs"),
        ({"ues": [4, 4]}, "UE 4 more than once"),
        ({"ues": [1, -1]}, "not -1"),
        ({"ues": [True, False]}, "not True"),
        ({"missing": [0, 1]}, "True or False"),
        ({"every": 0}, "every lies from 1 to 64"),
        ({"every": 1.5}, "every takes a whole number"),
    ],
)
def test_wrong_ues_are_refused_and_nothing_changes(rng, options, message):
    sender, _ = ends(Chained())
    with pytest.raises(CsilinkError, match=message):
        sender.encode(noise(rng, 2, 13, 2, 32), **options)
    assert (sender.steps, sender.nbytes) == (0, 0)


def test_clocks_survive_files_packets_slices_and_joins(rng, tmp_path):
    (sender, receiver), channels = ends(Chained()), noise(rng, 3, 13, 2, 32)
    sent = [sender.encode(channels, ues=[9, step, 5], every=[1, 1, 2]) for step in range(4)]
    save_stream(tmp_path / "stream.json", sent)
    assert load_stream(tmp_path / "stream.json") == sent
    for step in sent:
        assert step[:1] + step[[1, 2]] == step
        assert Reports.from_bytes(step.to_bytes(), step.pairing_id, stream=step.stream) == step
        assert receiver.read(step[1:]).fresh.all()
        assert receiver.read(step[:1]).fresh.all()
