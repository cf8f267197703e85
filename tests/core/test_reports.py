import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilink import Decoder, Encoder, Reports, save_stream, sgcs
from csilink.errors import OptionError, ReportError
from tests.channels import noise, quick, through

BITS, RANKS = [64, 128, 96, 64, 300], [1, 2, 1, 1, 4]


@pytest.fixture
def mixed(city, rng):
    channels = city[:5] + 0.1 * abs(city[:5]).max() * noise(rng, 5, 13, 4, 32)
    channels[3] = 0
    return channels, Encoder.load("urban-8x4").encode(channels, np.array(BITS), RANKS)


def test_each_report_has_its_own_budget_and_rank(mixed):
    channels, reports = mixed
    csi = Decoder.load().read(reports)
    assert [len(report) for report in reports] == [64, 128, 96, 0, 300]
    assert (csi.rank.tolist(), csi.precoders.shape) == (RANKS, (5, 13, 32, 4))
    for channel, precoder, bits, rank in zip(channels, csi.precoders, BITS, RANKS, strict=True):
        alone = through("urban-8x4", channel, bits=bits, rank=rank)[1][0]
        np.testing.assert_allclose(precoder[..., :rank], alone, atol=1e-4)
        assert not precoder[..., rank:].any()
    assert np.isfinite(sgcs(channels, csi.precoders)).sum(axis=1).tolist() == [1, 2, 1, 0, 4]


def test_options_follow_their_reports_across_chunks(city):
    ranks = [1] * 400 + [2] * 58
    reports, precoders = through("urban-8x4", np.tile(city, (2, 1, 1, 1)), rank=ranks)
    assert reports.bits == [len(report) for report in reports] == [45 * rank for rank in ranks]
    assert precoders.any(axis=(1, 2)).sum(axis=1).tolist() == ranks


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bits": [64, 64]}, "2 values for 3 reports"),
        ({"rank": [1, 2, 5]}, "ranks 1 to 4, not 5"),
        ({"bits": [64, 30, 64], "rank": [1, 2, 1]}, "budget of 30 bits. At rank 2"),
        ({"bits": [64, 64.5, 64]}, "64.5"),
        ({"rank": True}, "True"),
    ],
)
def test_one_bad_value_among_many_is_named(city, options, cause):
    with pytest.raises(OptionError, match=cause):
        Encoder.load("urban-8x4").encode(city[:3], **options)


def test_slices_and_joins_are_reports_again(mixed):
    reports, decoder = mixed[1], Decoder.load()
    assert reports[:2] + reports[2:] == Reports.join([reports[:0], reports]) == reports
    assert (reports[2:4].rank, reports[2:4].bits, reports[-1]) == (1, [96, 64], list(reports)[4])
    for which in (slice(None, None, -2), [4, 0], np.array(RANKS) > 1):
        expected = decoder.decode(reports)[which]
        np.testing.assert_allclose(decoder.decode(reports[which]), expected, atol=1e-5)
    for other in ({"pairing_id": "0"}, {"ports": list(range(32))[::-1]}, {"bits": None}):
        with pytest.raises(ReportError, match="join"):
            reports + replace(reports[:1], **other)


def test_only_the_bits_depend_on_the_channel(city):
    encoder = Encoder.load("etype2-c3-8x4")
    one, other = (encoder.encode(h, rank=2).to_dict() for h in (city[:2], 0 * city[:2]))
    assert one.pop("reports") != other.pop("reports")
    stated = {"panel": "8x4", "subbands": 13, "bits": 211, "rank": 2}
    assert one == other == {"format": 2, "pairing_id": encoder.pairing_id, **stated}


@pytest.mark.parametrize(
    ("model", "bits"), [("urban-8x4", 45), ("urban-8x4", 25), ("auto:paper", 75), ("paper", 45)]
)
@pytest.mark.parametrize("change", [lambda r: r + "000", lambda r: r + "00", lambda r: r[:-2]])
def test_a_padded_or_cut_report_is_refused_however_it_travels(city, model, bits, change):
    sent = Encoder.load(model).encode(city[:2], bits)
    damaged = replace(sent, bitstrings=[sent[0], change(sent[1])])
    for received in (
        Reports.from_json(json.dumps(damaged.to_dict())),
        Reports.from_bytes(damaged.to_bytes(), sent.pairing_id),
    ):
        with pytest.raises(ReportError, match="Report 1 has the wrong length"):
            Decoder.load().decode(received)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 4, "stream": 1}, "the format 4"),
        ({"cqi": [1]}, "cqi"),
        ({"format": 1}, "format 1 do not have 'panel'"),
        ({"bits": None}, "must state 'bits'"),
        ({"rank": [1, 2]}, "2 values for 5 reports"),
    ],
)
def test_what_a_format_does_not_have_is_refused(mixed, change, cause):
    with pytest.raises(ReportError, match=cause):
        Reports.from_json(json.dumps(mixed[1].to_dict() | change))


def test_a_file_and_a_feedback_reply_hold_the_same_reports(mixed, tmp_path):
    reports = mixed[1]
    reports.save(tmp_path / "reports.json")
    reply = reports.to_dict() | {"real": [[0.5]], "imag": [[0.5]], "sgcs": [None]}
    assert Reports.load(tmp_path / "reports.json").to_dict() == reports.to_dict()
    assert Reports.from_json(json.dumps(reply)) == reports


@quick
@given(st.lists(st.tuples(st.text("01", max_size=70), st.integers(1, 4), st.integers(1, 2048))))
def test_packets_bring_their_own_rank_and_budget(rows):
    strings, ranks, budgets = ([row[field] for row in rows] for field in range(3))
    reports = Reports("id", ranks, strings, bits=budgets)
    assert Reports.from_bytes(reports.to_bytes(), "id") == reports


def test_a_packet_is_the_length_the_bits_the_format_the_rank_and_the_budget():
    packets = Reports("id", 2, ["101000001", ""], bits=300).to_bytes()
    assert [packet.hex() for packet in packets] == ["0009a0800202012c", "00000202012c"]


@pytest.mark.parametrize(
    ("packet", "told", "cause"),
    [
        ("0009a0", {}, "has 3 bytes for 9 bits"),
        ("0009a0800202012c00", {}, "has 9 bytes for 9 bits"),
        ("0009a0c00202012c", {}, "goes on past its 9 bits"),
        ("0009a08000000000", {"rank": 1, "bits": 9}, "was padded"),
        ("0009a080", {}, "neither its rank nor its budget"),
        ("0009a080", {"rank": 1}, "neither its rank nor its budget"),
        ("0009a0800202012c", {"rank": 1}, "has rank=2"),
    ],
)
def test_a_damaged_or_silent_packet_is_refused(packet, told, cause):
    with pytest.raises(ReportError, match=cause):
        Reports.from_bytes([bytes.fromhex(packet)], "id", **told)


def test_a_bare_packet_is_not_taken_for_a_list_of_them():
    with pytest.raises(ReportError, match="list of packets"):
        Reports.from_bytes(bytes.fromhex("0009a0800202012c"), "id")


@pytest.mark.parametrize("as_array", [False, True])
def test_a_port_order_in_any_form_is_saved_as_a_list(city, tmp_path, as_array):
    sent = Encoder.load(panel="8x4").encode(city[:2], ports="across-top")
    packets, ports = sent.to_bytes(), np.array(sent.ports) if as_array else "across-top"
    Reports.from_bytes(packets, sent.pairing_id, ports=ports, panel="8x4").save(tmp_path / "r")
    assert Reports.load(tmp_path / "r") == sent
    with pytest.raises(ReportError, match="needs the `panel`"):
        Reports.from_bytes(packets, sent.pairing_id, ports="across-top")
    with pytest.raises(ReportError, match="calibration's `id`"):
        replace(sent, calibration=object())
    with pytest.raises(ReportError, match="list of steps"):
        save_stream(tmp_path / "s", sent)
