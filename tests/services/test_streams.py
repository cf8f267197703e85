import json
import socket
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits
from websockets import ClientProtocol
from websockets.sync.client import connect
from websockets.uri import parse_uri

from csilink import Decoder, Encoder
from csilink.channel.channels import Channels
from csilink.client import Client, ServiceError
from csilink.errors import OptionError
from csilink.formats import npy
from csilink_cli.processes import service
from tests.moving import PANEL, Chained, moving
from tests.services.calls import serving, total, wait_until

TOKEN, ETYPE2 = "sesame", f"etype2-c1-{PANEL}"
LIMITS = {"MAX_STREAMS": "2", "MAX_STREAM_BYTES": "6000000", "STREAM_IDLE_S": "2", "TOKEN": TOKEN}
LIMITS |= {"MAX_BODY_BYTES": "400000", "MAX_EFFORT": "1"}
OPTIONS = "bits", "rank", "effort", "snr_db", "cqi", "ahead", "ports", "channels", "self", "x"


@pytest.fixture(scope="module")
def steps():
    return moving(12, kmh=30).swapaxes(0, 1)


@pytest.fixture(scope="module")
def guarded():
    """Both ends of a codec with memory, behind a token and small limits."""
    settings = {f"CSILINK_{name}": value for name, value in LIMITS.items()}
    options = "--model", "tests.moving:Chained"
    settings |= serving()[1]
    with (
        service("ue", *options, settings=settings) as ue,
        service("bs", *options, settings=settings) as bs,
    ):
        ue.wait_for()
        bs.wait_for()
        yield ue, bs


@contextmanager
def opened(running, token=TOKEN, **options):
    with Client(running.url, token) as client, client.stream(**options) as stream:
        yield stream


def refused(status, message):
    return pytest.raises(ServiceError, match=f"^{status}: .*{message}")


def drive(sender, receiver, steps):
    rng, results = np.random.default_rng(0), []
    for step, channels in enumerate(steps):
        reports = sender.encode(channels, **({"bits": np.full(8, 120)} if step == 4 else {}))
        lost = rng.random(8) < 0.2
        results.append((list(reports), vars(receiver.read(reports, lost=lost))))
        sender.lost(lost)
        if step == 7:
            sender.restart(lost)
            receiver.restart(lost)
    return results


@pytest.mark.parametrize("model", [None, f"doppler4-c1-{PANEL}", "chained"])
def test_a_stream_through_both_services_is_the_one_in_python(link, guarded, steps, model):
    options = {"bits": 100, "ahead": 0.8, "denoise_snr_db": [20, 30] * 4, "refresh": 5}
    options |= {"rank": "auto", "max_rank": 2, "snr_db": 20, "cqi": "subband"}
    (ue, bs), local = (guarded, Chained()) if model == "chained" else (link, model)
    with opened(ue, model=model, panel=PANEL, **options) as sender, opened(bs) as receiver:
        remote = drive(sender, receiver, steps)
    ends = Encoder.load(local, PANEL).stream(**options), Decoder.load(local).stream()
    with threadpool_limits(1, "blas"):  # as in a service, since more threads round otherwise
        np.testing.assert_equal(remote, drive(*ends, steps))


def test_any_websocket_client_can_speak_json(link, steps):
    ue, bs = (end.url.replace("http", "ws") + "/v1/stream" for end in link)
    with connect(f"{ue}?model={ETYPE2}", proxy=None) as sender, connect(bs, proxy=None) as receiver:
        as_json = json.dumps({"real": steps[0].real.tolist(), "imag": steps[0].imag.tolist()})
        for message in (as_json, npy.dumps(steps[0])):
            sender.send(message)
            receiver.send(sender.recv())
            reply = json.loads(receiver.recv())
            expected = Decoder.load().decode(Encoder.load(ETYPE2).encode(steps[0]))
            np.testing.assert_allclose(reply["real"], expected.real, atol=1e-6)
            assert reply["fresh"] == [True] * 8
        for end in (sender, receiver):
            for junk in (
                *("", "[]", "{", '{"restart": [[1], 2]}', '{"restart": true, "x": 1}', b"\xff\n"),
                *('{"lost": true, "ago": "1"}', '{"real": [1]}', npy.dumps(steps[0])[:-1]),
                *(
                    json.dumps({"options": {name: value}}).encode() + b"\n" + npy.dumps(steps[0])
                    for name in OPTIONS
                    for value in ({"a": 1}, "x", [[1]], -(10**400))
                ),
            ):
                end.send(junk)
                assert json.loads(end.recv())["status"] in (400, 422), junk[:60]


def test_a_refused_call_leaves_the_stream_as_it_was(guarded, steps):
    with opened(guarded[0]) as sender, opened(guarded[1]) as receiver:
        receiver.read(first := sender.encode(steps[0]))
        for call, message in [
            (lambda: sender.encode(steps[1], bits=3), "budget"),
            (lambda: sender.encode(steps[1], effort=2), "at most 1"),
            (lambda: sender.encode(steps[1], denoise_snr_db=np.nan), "denoise_snr_db"),
            (lambda: sender.encode(steps[1, :, :, :2]), "shape"),
            (lambda: sender.encode(steps[1], panel="8x4"), "whole stream"),
            (lambda: sender.lost(True, ago=3), "3 steps old"),
            (lambda: sender.read(first), "This is a UE"),
            (lambda: receiver.encode(steps[1]), "This is a BS"),
            (lambda: receiver.read(first), "repeated"),
        ]:
            with refused(422, message):
                call()
        assert receiver.read(sender.encode(steps[1])).fresh.all()
        with Client(guarded[1].url, TOKEN) as bs, refused(422, "of a stream"):
            bs.decode(first)


@pytest.mark.parametrize("told", [{"ports": "down"}, {"subbands": 5}, {"subband_size": 3}])
def test_what_channels_say_of_their_own_axes_is_not_dropped(link, steps, told):
    channels = Channels.of(steps[0]).told(**told)
    with opened(link[0], panel=PANEL) as sender, pytest.raises(OptionError, match=min(told)):
        sender.encode(channels)
    with opened(link[0], panel=PANEL, **told) as sender:
        found = sender.encode(channels)
    local = Encoder.load(panel=PANEL).stream().encode(channels)
    assert (found.ports, found.subbands) == (local.ports, local.subbands)


def test_a_later_step_cannot_claim_more_layers_than_its_codec_has(link, steps):
    sender = Encoder.load(f"etype2-c7-{PANEL}").stream()
    with opened(link[1]) as receiver:
        receiver.read(sender.encode(steps[0]))
        second = sender.encode(steps[1])
        with refused(422, "ranks 1 to 2"):
            receiver.read(replace(second, stream=second.stream.model_copy(update={"layers": 4})))
        assert receiver.read(second).fresh.all()


def test_a_stream_is_refused_as_it_opens(guarded, link, steps):
    for status, message, options in [
        (401, "token", {"token": None}),
        (401, "token", {"token": "other"}),
        (404, "No model", {"model": "other"}),
        (422, "from 0 to 32", {"ahead": 40}),
        (422, "query is wrong", {"ahaed": 1}),
    ]:
        with refused(status, message), opened(guarded[0], **options):
            pass
    with opened(link[1]) as receiver, refused(409, "pairing ID"):
        receiver.read(Encoder(Chained()).stream().encode(steps[0]))


def test_limits_and_a_dropped_connection_that_frees_all(guarded, http, steps):
    ue = guarded[0]
    wait_until(lambda: not total(http, ue, "csilink_streams"))
    with opened(ue, ahead=1) as one, opened(ue, ahead=1) as other:
        with refused(503, "limit of 2 streams"), opened(ue):
            pass
        with refused(413, "would hold"):
            one.encode(np.concatenate(steps[:2]))
        one.encode(steps[0])
        with refused(503, "limit of 6,000,000 bytes"):
            other.encode(steps[0])
        assert total(http, ue, "csilink_streams") == 2
        assert total(http, ue, "csilink_stream_bytes") > 3_000_000
        one._socket.close_socket()
        wait_until(lambda: not total(http, ue, "csilink_stream_bytes"))
        assert other.encode(steps[0]).stream.step == 0
        with refused(413, "400,000 bytes"):
            other.encode(np.concatenate([*steps] * 8))
        assert other.encode(steps[1]).stream.step == 1
    wait_until(lambda: not total(http, ue, "csilink_streams"))


def test_an_idle_stream_is_closed_and_the_next_starts_afresh(guarded, http, steps):
    bs, sender = guarded[1], Encoder(Chained()).stream()
    stale = total(http, bs, "csilink_stale_precoders_total")
    with opened(bs) as receiver:
        receiver.read(sender.encode(steps[0]))
        receiver.read(sender.encode(steps[0]), lost=True)
        wait_until(lambda: not total(http, bs, "csilink_streams"))
        with refused(408, "idle for 2 s"):
            receiver.read(sender.encode(steps[1]))
    assert total(http, bs, "csilink_stale_precoders_total") == stale + 8
    assert total(http, bs, "csilink_requests_total", route="/v1/stream", status="200") >= 2
    with opened(bs) as receiver:
        assert not receiver.read(sender.encode(steps[2])).fresh.any()
        sender.restart()
        assert receiver.read(sender.encode(steps[3])).fresh.all()
    assert "Traceback" not in bs.output() + guarded[0].output()


def test_a_caller_that_answers_no_ping_has_its_whole_idle_time():
    options, settings = serving("hasty")
    with service("bs", *options, settings=settings | {"CSILINK_STREAM_IDLE_S": "1"}) as bs:
        bs.wait_for()
        uri = parse_uri(bs.url.replace("http", "ws") + "/v1/stream")
        protocol = ClientProtocol(uri)
        protocol.send_request(protocol.connect())
        with socket.create_connection((uri.host, uri.port), 60) as connection:
            connection.sendall(b"".join(protocol.data_to_send()))
            while not protocol.close_rcvd and (received := connection.recv(1000)):
                protocol.receive_data(received)
    assert protocol.close_rcvd.code == 4408


def test_ues_come_go_skip_and_monitor_as_they_do_in_python(link, http):
    channels, options = moving(9), {"bits": 64, "every": 2, "monitor": True}
    local = Encoder.load(panel=PANEL).stream(**options), Decoder.load().stream()
    before = total(http, link[1], "csilink_quality_count")
    with Client(link[0].url) as ue, Client(link[1].url) as bs:
        remote = ue.stream(panel=PANEL, **options), bs.stream()
        read = 0
        for step in range(9):
            rows, found = [[0, 1, 2], [2, 5], [5, 0, 1]][step % 3], []
            missing = np.array(rows) == step
            estimates = np.where(missing[:, None, None, None], np.nan, channels[rows, step])
            for sender, receiver in (local, remote):
                reports = sender.encode(estimates, ues=rows, missing=missing)
                found.append((list(reports), receiver.read(reports, lost=step == 3).arrays()))
                sender.lost(step == 3, ues=rows)
                if step == 5:
                    sender.drop([1]), receiver.drop([1])
            np.testing.assert_equal(*found)
            read += np.count_nonzero(found[0][1]["fresh"] & list(map(bool, reports)))
        assert total(http, link[1], "csilink_quality_count") - before == read > 5
        for end, running in zip(remote, link, strict=True):
            held = total(http, running, "csilink_stream_bytes")
            end.drop([0, 1, 2, 5])
            assert total(http, running, "csilink_stream_bytes") < held - 4 * 13_000
            end.close()
        single = ue.feedback(channels[:, 0], panel=PANEL, monitor=True)
        np.testing.assert_allclose(single.csi.quality, single.sgcs, atol=0.05)
        np.testing.assert_array_equal(bs.read(single.reports).quality, single.csi.quality)


def test_a_remote_ue_knows_that_it_hears_nacks_though_none_was_lost(link):
    channels = moving(1, ues=1, panel="2x2", subbands=2)[:, 0]
    local = Encoder.load(panel="2x2").stream(bits=24)
    with Client(link[0].url) as ue, ue.stream(panel="2x2", bits=24) as remote:
        for _ in range(202):
            assert list(remote.encode(channels)) == list(local.encode(channels))
            remote.lost(False), local.lost(False)
